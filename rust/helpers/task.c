// SPDX-License-Identifier: GPL-2.0
/* Who owns an object, and what has become of them. */

#include <linux/cgroup.h>
#include <linux/cred.h>
#include <linux/hash.h>
#include <linux/nsproxy.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/unistd.h>
#include <net/net_namespace.h>
#include <asm/syscall.h>

#include "glue.h"

/* Each function that takes or returns a task is called under RCU. */

static bool is_exiting(const struct task_struct *task)
{
	return READ_ONCE(task->flags) & PF_EXITING;
}

static struct task_struct *find_task(u32 id, enum pid_type type)
{
	return pid_task(find_pid_ns(id, &init_pid_ns), type);
}

/* Any thread of a process that is not exiting, since the first may have left before the rest. */
struct task_struct *rr_live_thread(u32 pid)
{
	struct task_struct *thread, *process = find_task(pid, PIDTYPE_TGID);

	if (process)
		for_each_thread(process, thread)
			if (!is_exiting(thread))
				return thread;
	return NULL;
}

/* @task, or the running one for NULL. If that thread has ended, another of its process. */
struct task_struct *rr_stand_in(struct task_struct *task)
{
	struct task_struct *other;

	if (!task || task == current)
		return current;
	if (!is_exiting(task))
		return task;
	other = rr_live_thread(task->tgid);
	return other && other->signal == task->signal ? other : task;
}

/* The running task, if that is a process whose system call has led here. */
struct task_struct *rr_caller(void)
{
	return in_task() && !(current->flags & PF_KTHREAD) ? current : NULL;
}

struct task_struct *rr_parent(struct task_struct *task)
{
	return task->tgid > 1 && pid_alive(task) ? rcu_dereference(task->real_parent) : NULL;
}

static struct task_struct *leader_of(struct task_struct *task)
{
	return pid_alive(task) ? task->group_leader : task;
}

u32 rr_process_id(struct task_struct *task, u64 *start)
{
	*start = leader_of(task)->start_time;
	return task->tgid;
}

/* The clock of processes' start times. */
u64 rr_process_clock(void)
{
	return ktime_get_ns();
}

/* The deepest of a task's cgroups. Under cgroup v1, jobs are not in the unified hierarchy. */
static __always_inline void find_cgroup(struct task_struct *task, struct rr_process *process)
{
#ifdef CONFIG_CGROUPS
	struct css_set *set = rcu_dereference_raw(task->cgroups);
	struct cgroup *deepest = set->dfl_cgrp;
	u64 hierarchy = 0;

	/* The set has a link for each hierarchy. The unified one is number zero. */
	if (unlikely(READ_ONCE(set->cgrp_links.next) != READ_ONCE(set->cgrp_links.prev))) {
		for (int index = 0; index < CGROUP_SUBSYS_COUNT; index++) {
			struct cgroup *cgroup = READ_ONCE(set->subsys[index]->cgroup);

			if (cgroup->level > deepest->level)
				deepest = cgroup;
		}
		hierarchy = deepest->root->hierarchy_id;
	}
	process->cgroup = (unsigned long)deepest;
	process->cgroup_key = cgroup_id(deepest) + (hierarchy << 32);
#endif
}

/* All but its network namespace. Preemption that is off will do for RCU. */
static __always_inline void describe(struct task_struct *task, struct task_struct *leader,
				     struct rr_process *process)
{
	find_cgroup(task, process);
	process->pid = task->tgid;
	process->start = leader->start_time;
	process->uid = __kuid_val(rcu_dereference_raw(task->real_cred)->uid);
	memcpy(process->comm, leader->comm, RR_COMM_LEN);
}

static __always_inline u64 hash_of(const struct rr_process *process)
{
	u64 comm[2], hash = process->start;

	memcpy(comm, process->comm, sizeof(comm));
	hash = (hash ^ comm[0]) * GOLDEN_RATIO_64;
	hash = (rol64(hash, 32) ^ comm[1]) * GOLDEN_RATIO_64;
	hash = (hash ^ process->cgroup_key) * GOLDEN_RATIO_64;
	return hash ^ process->netns ^ (u64)process->uid << 32;
}

void rr_process(struct task_struct *task, struct rr_process *process)
{
	bool is_other = task != current;

	describe(task, leader_of(task), process);

	/* Another task's namespaces need its lock, which a probe cannot wait for. */
	if (is_other && ((IS_ENABLED(CONFIG_PREEMPT_RT) && !preemptible()) ||
			 !spin_trylock(&task->alloc_lock)))
		goto out;
	if (task->nsproxy)
		process->netns = task->nsproxy->net_ns->ns.inum;
	if (is_other)
		task_unlock(task);
out:
	process->hash = hash_of(process);
}

/*
 * The hash that rr_process() would give for rr_stand_in(@task), or zero if only those two
 * can tell. The caller has preemption off, and holds @task.
 */
u64 rr_process_hash(struct task_struct *task, u32 *pid)
{
	struct nsproxy *namespaces = current->nsproxy;
	struct rr_process process = {};

	task = task ?: current;
	/* The running task holds its own namespaces, so those can be read with no lock. */
	if (unlikely(is_exiting(task) || READ_ONCE(task->nsproxy) != namespaces || !namespaces))
		return 0;
	*pid = task->tgid;
	describe(task, task->group_leader, &process);
	process.netns = namespaces->net_ns->ns.inum;
	return hash_of(&process);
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
	task = find_task(pid, PIDTYPE_TGID);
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
	task = find_task(thread, PIDTYPE_PID);
	/* A module cannot hold another task's stack, which can therefore go while it is read. */
	if (task && !(READ_ONCE(task->flags) & (PF_EXITING | PF_KTHREAD)) &&
	    rr_peek(&regs, (unsigned long)task_pt_regs(task), sizeof(regs)) &&
	    syscall_get_nr(task, &regs) == __NR_futex)
		syscall_get_arguments(task, &regs, arguments);
	rcu_read_unlock();
	return arguments[0];
}

/* As rr_stamp(), for another thread. Returns false if that has ended. */
bool rr_stamp_of(u32 thread, struct rr_stamp *stamp)
{
	struct task_struct *task;

	rcu_read_lock();
	task = find_task(thread, PIDTYPE_PID);
	if (task) {
		*stamp = (struct rr_stamp){
			.time = rr_now(), .task = thread, .process = task->tgid,
			.cpu = task_cpu(task),
		};
		memcpy(stamp->comm, task->comm, RR_COMM_LEN);
	}
	rcu_read_unlock();
	return task;
}
