// SPDX-License-Identifier: GPL-2.0
/* Who owns an object. */

#include <linux/cgroup.h>
#include <linux/nsproxy.h>
#include <net/net_namespace.h>

#include "glue.h"

/*
 * Under RCU. cgroup_path() takes a lock that sleeps on PREEMPT_RT, against renames,
 * which the unified hierarchy does not have. @path has been zeroed.
 */
static void copy_cgroup(struct task_struct *task, char *path, size_t size)
{
#ifdef CONFIG_CGROUPS
	struct cgroup *cgroup = task_dfl_cgroup(task);
	size_t len = 0;

	path[0] = '/';
	for (int level = 1; level <= cgroup->level && len + 1 < size; level++) {
		const char *name = (__force const char *)cgroup_ancestor(cgroup, level)->kn->name;

		path[len++] = '/';
		while (*name && len + 1 < size)
			path[len++] = *name++;
	}
#endif
}

/* @task is one that the caller holds, or NULL for the running one. */
void rr_process(struct task_struct *task, struct rr_process *process, char *cgroup, size_t size)
{
	bool is_other;

	task = task ?: current;
	is_other = task != current;

	rcu_read_lock();
	process->pid = task->tgid;
	memcpy(process->comm, (pid_alive(task) ? task->group_leader : task)->comm, RR_COMM_LEN);
	copy_cgroup(task, cgroup, size);
	rcu_read_unlock();

	/* Another task's namespaces need its lock, which a probe cannot wait for. */
	if (is_other && ((IS_ENABLED(CONFIG_PREEMPT_RT) && !preemptible()) ||
			 !spin_trylock(&task->alloc_lock)))
		return;
	if (task->nsproxy)
		process->netns = task->nsproxy->net_ns->ns.inum;
	if (is_other)
		task_unlock(task);
}
