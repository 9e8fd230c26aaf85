// SPDX-License-Identifier: GPL-2.0
/* Who owns an object, and what has become of them. */

#include <linux/cgroup.h>
#include <linux/nsproxy.h>
#include <linux/sched/task_stack.h>
#include <linux/unistd.h>
#include <net/net_namespace.h>
#include <asm/syscall.h>

#include "glue.h"

/*
 * Under RCU. cgroup_path() takes a lock that sleeps on PREEMPT_RT, against renames,
 * which the unified hierarchy does not have. @path has been zeroed.
 */
static void copy_cgroup(struct task_struct *task, u64 *id, char *path, size_t size)
{
#ifdef CONFIG_CGROUPS
	struct cgroup *cgroup = task_dfl_cgroup(task);
	size_t len = 0;

	*id = cgroup_id(cgroup);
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
	struct task_struct *leader;
	bool is_other;

	task = task ?: current;
	is_other = task != current;

	rcu_read_lock();
	process->pid = task->tgid;
	leader = pid_alive(task) ? task->group_leader : task;
	process->start = leader->start_time;
	memcpy(process->comm, leader->comm, RR_COMM_LEN);
	copy_cgroup(task, &process->cgroup_id, cgroup, size);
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

/* The running process, its parent, and so on up to init. */
void rr_ancestors(u32 *pids, size_t len)
{
	struct task_struct *task = current;

	rcu_read_lock();
	for (; len && task->tgid && pid_alive(task); len--) {
		*pids++ = task->tgid;
		task = rcu_dereference(task->real_parent);
	}
	rcu_read_unlock();
}

u32 rr_thread_id(void)
{
	return current->pid;
}

/* Whether the running code was called by this process, and has not merely interrupted it. */
bool rr_runs_for(u32 pid)
{
	return in_task() && current->tgid == pid;
}

bool rr_has_ended(u32 pid, u64 start)
{
	struct task_struct *task;
	bool ended;

	rcu_read_lock();
	task = pid_task(find_pid_ns(pid, &init_pid_ns), PIDTYPE_TGID);
	ended = !task || task->start_time != start || !atomic_read(&task->signal->live);
	rcu_read_unlock();
	return ended;
}

/* The address that a thread's present system call is about, if that is futex(). Otherwise zero. */
unsigned long rr_futex_of(u32 thread)
{
	unsigned long arguments[6] = {};
	struct task_struct *task;
	struct pt_regs regs;

	rcu_read_lock();
	task = pid_task(find_pid_ns(thread, &init_pid_ns), PIDTYPE_PID);
	/* A module cannot hold another task's stack, which can therefore go while it is read. */
	if (task && !(READ_ONCE(task->flags) & (PF_EXITING | PF_KTHREAD)) &&
	    rr_peek(&regs, (unsigned long)task_pt_regs(task), sizeof(regs)) &&
	    syscall_get_nr(task, &regs) == __NR_futex)
		syscall_get_arguments(task, &regs, arguments);
	rcu_read_unlock();
	return arguments[0];
}
