// SPDX-License-Identifier: GPL-2.0
/*
 * The cgroups of a task. A module has no lock that keeps the hierarchies of cgroup v1 from
 * changing, so all that is read here is read in a way that cannot fault.
 */

#include <linux/cgroup.h>

#include "glue.h"

#ifdef CONFIG_CGROUPS

#define PEEK(to, from) rr_peek(&(to), (unsigned long)&(from), sizeof(to))

/* The kernel's struct cgrp_cset_link, which no header has. rr_cgroup_in() checks each one. */
struct link {
	struct cgroup *cgroup;
	struct css_set *set;
	struct list_head unused, node;
};

/* Under RCU. The cgroup of @task in one of the hierarchies, counted from 0. Zero past the last. */
unsigned long rr_cgroup_in(struct task_struct *task, unsigned int hierarchy)
{
	struct css_set *set = task_css_set(task);
	struct list_head *node = READ_ONCE(set->cgrp_links.next);
	struct link link;

	while (node != &set->cgrp_links && PEEK(link, *container_of(node, struct link, node)) &&
	       link.set == set) {
		if (!hierarchy--)
			return (unsigned long)link.cgroup;
		node = link.node.next;
	}
	return 0;
}

bool rr_cgroup(unsigned long address, struct rr_cgroup *facts)
{
	struct cgroup *cgroup = (struct cgroup *)address;
	struct kernfs_node *folder;
	struct cgroup_root *root;

	BUILD_BUG_ON(offsetof(struct cgroup, self));
	if (!PEEK(folder, cgroup->kn) || !PEEK(root, cgroup->root))
		return false;
	facts->is_unified = root == &cgrp_dfl_root;
	return PEEK(facts->parent, cgroup->self.parent) && PEEK(facts->level, cgroup->level) &&
	       PEEK(facts->name, folder->name) && PEEK(facts->id, folder->id);
}

#else

unsigned long rr_cgroup_in(struct task_struct *task, unsigned int hierarchy)
{
	return 0;
}

bool rr_cgroup(unsigned long address, struct rr_cgroup *facts)
{
	return false;
}

#endif
