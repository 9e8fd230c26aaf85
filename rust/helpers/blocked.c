// SPDX-License-Identifier: GPL-2.0
/* Blocked threads: those that sleep and take no signal, which ps shows in the state D. */

#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/stacktrace.h>
#ifdef CONFIG_X86_64
#include <asm/unwind.h>
#endif

#include "glue.h"

static bool is_blocked(struct task_struct *task)
{
	return task_state_to_char(task) == 'D';
}

/* Under RCU. */
static struct task_struct *find_blocked(u32 thread)
{
	struct task_struct *task = pid_task(find_pid_ns(thread, &init_pid_ns), PIDTYPE_PID);

	return task && task != current && is_blocked(task) ? task : NULL;
}

static unsigned long switches_of(const struct task_struct *task)
{
	return READ_ONCE(task->nvcsw) + READ_ONCE(task->nivcsw);
}

/* Passes over the first @skip blocked threads, and stores the ids of up to @len. Returns how many. */
size_t rr_blocked_threads(size_t skip, u32 *ids, size_t len)
{
	struct task_struct *process, *thread;
	size_t count = 0;

	rcu_read_lock();
	for_each_process_thread(process, thread) {
		if (!is_blocked(thread))
			continue;
		if (skip)
			skip--;
		else if (count < len)
			ids[count++] = thread->pid;
	}
	rcu_read_unlock();
	return count;
}

/* Returns false unless the thread is blocked. */
bool rr_sleep_of(u32 thread, struct rr_sleep *sleep)
{
	struct task_struct *task;

	rcu_read_lock();
	task = find_blocked(thread);
	if (task) {
		sleep->switches = switches_of(task);
#ifdef CONFIG_X86_64
		sleep->stack_used = READ_ONCE(task->thread.sp);
#else
		sleep->stack_used = thread_saved_sp(task);
#endif
		sleep->stack_end = (unsigned long)task_pt_regs(task);
	}
	rcu_read_unlock();
	return task;
}

#ifdef CONFIG_X86_64

/*
 * Enterprise kernels export no stack_trace_save_tsk(), and that function leaves out the frames
 * which show whether a thread waits for a mutex. A thread cannot die while its pi_lock is held,
 * so its stack stays. The lock is taken anew for each frame, to keep interrupts off only briefly.
 */
static unsigned int walk(struct task_struct *task, unsigned long *entries, unsigned int size)
{
	unsigned long switches = switches_of(task), address = 0;
	struct unwind_state state;
	unsigned int len;

	for (len = 0; len < size; len++) {
		bool has_run;

		raw_spin_lock_irq(&task->pi_lock);
		has_run = !is_blocked(task) || switches_of(task) != switches;
		if (!has_run) {
			if (len)
				unwind_next_frame(&state);
			else
				unwind_start(&state, task, NULL, NULL);
			rr_see_through_kretprobe(&state);
			address = unwind_get_return_address(&state);
		}
		raw_spin_unlock_irq(&task->pi_lock);
		if (has_run)
			return 0;
		if (!address)
			break;
		entries[len] = address;
	}
	return len;
}

#else

/* The stack is empty on a kernel that does not export this function. */
static unsigned int walk(struct task_struct *task, unsigned long *entries, unsigned int size)
{
	typeof(stack_trace_save_tsk) *save = symbol_get(stack_trace_save_tsk);
	unsigned int len;

	if (!save)
		return 0;
	len = save(task, entries, size, 0);
	symbol_put(stack_trace_save_tsk);
	return len;
}

#endif

/* Stores a thread's return addresses, innermost first. There are none unless it is blocked. */
unsigned int rr_stack_of(u32 thread, unsigned long *entries, unsigned int size)
{
	struct task_struct *task;
	unsigned int len, kept = 0;

	rcu_read_lock();
	task = find_blocked(thread);
	len = task ? walk(task, entries, size) : 0;
	rcu_read_unlock();
	for (unsigned int i = 0; i < len; i++)
		if (!rr_is_thunk(entries[i]))
			entries[kept++] = entries[i];
	return kept;
}
