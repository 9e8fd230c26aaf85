// SPDX-License-Identifier: GPL-2.0
/* The running CPU. */

#include <linux/delay.h>
#include <linux/sched.h>

#include "glue.h"
#include "stamp.h"
#include "trace.h"

static_assert(TASK_COMM_LEN >= RR_COMM_LEN);

unsigned long rr_irq_save(void)
{
	unsigned long flags;

	local_irq_save(flags);
	return flags;
}

void rr_irq_restore(unsigned long flags)
{
	local_irq_restore(flags);
}

bool rr_in_nmi(void)
{
	return in_nmi();
}

void rr_relax(void)
{
	cond_resched();
}

void rr_sleep(unsigned int millis)
{
	fsleep(millis * USEC_PER_MSEC);
}

u32 rr_task(void)
{
	return current->pid | interrupt_bits();
}

static __always_inline void describe(struct rr_stamp *stamp, u64 time, u32 interrupt)
{
	const struct task_struct *task = current;
	/* The compiler can copy the two at once, if it has read both first. */
	u32 thread = task->pid, process = task->tgid;

	stamp->task = thread | interrupt;
	stamp->process = process;
	stamp->time = time;
	memcpy(stamp->comm, task->comm, sizeof(stamp->comm));
	stamp->cpu = raw_smp_processor_id();
}

void rr_stamp(struct rr_stamp *stamp)
{
	describe(stamp, now(), interrupt_bits());
}

/* Apart, so that the usual way makes no call, and saves no register for one. */
static noinline bool stamp_unusually(struct rr_stamp *stamp)
{
	rr_stamp(stamp);
	return !in_nmi() && !trace_reftrace_event_enabled();
}

bool rr_irq_save_and_stamp(struct rr_moment *moment)
{
	local_irq_save(moment->flags);
	if (!clock_is_tsc() || trace_reftrace_event_enabled() || unlikely(in_some_interrupt()))
		return stamp_unusually(&moment->stamp);
	describe(&moment->stamp, tsc(), 0);
	return true;
}

unsigned int rr_cpu_ids(void)
{
	return nr_cpu_ids;
}
