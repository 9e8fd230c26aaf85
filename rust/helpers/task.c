// SPDX-License-Identifier: GPL-2.0
/* Who owns an object, and memory that may have gone with its owner. */

#include <linux/cgroup.h>
#include <linux/nsproxy.h>
#include <linux/uaccess.h>
#include <net/net_namespace.h>

#include "helpers.h"

/* @task is one that the caller holds, or NULL for the running one. */
void rr_process(struct task_struct *task, struct rr_process *process, char *cgroup, size_t size)
{
	task = task ?: current;

	guard(rcu)();
	process->pid = task->tgid;
	memcpy(process->comm, (pid_alive(task) ? task->group_leader : task)->comm, TASK_COMM_LEN);
#ifdef CONFIG_CGROUPS
	cgroup_path(task_dfl_cgroup(task), cgroup, size);
#endif
	/* Another task's namespaces need its lock, which a probe cannot wait for. */
	if (task != current && (IS_ENABLED(CONFIG_PREEMPT_RT) || !spin_trylock(&task->alloc_lock)))
		return;
	if (task->nsproxy)
		process->netns = task->nsproxy->net_ns->ns.inum;
	if (task != current)
		task_unlock(task);
}

/* Copies a string that may have gone with its module. Returns its length. */
size_t rr_copy_name(char *to, const char *from, size_t size)
{
	size_t len = 0;

	while (len < size && !copy_from_kernel_nofault(&to[len], &from[len], 1) && to[len])
		len++;
	return len;
}

bool rr_peek(u8 *to, unsigned long from, size_t size)
{
	return !copy_from_kernel_nofault(to, (const void *)from, size);
}
