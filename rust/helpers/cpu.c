// SPDX-License-Identifier: GPL-2.0
/* The running CPU. */

#include <linux/delay.h>
#include <linux/sched.h>

#include "glue.h"
#include "stamp.h"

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

void rr_stamp(struct rr_stamp *stamp)
{
	stamp->cpu = raw_smp_processor_id();
	stamp->task = rr_task();
	stamp->process = current->tgid;
	memcpy(stamp->comm, current->comm, sizeof(stamp->comm));
	stamp->time = now();
}

static __always_inline unsigned long irq_save_and_stamp(struct rr_moment *moment, bool by_tsc)
{
	unsigned long flags;

	local_irq_save(flags);
	moment->time = by_tsc ? tsc() : monotonic_ticks();
	moment->actor = actor() | interrupt_bits();
	moment->comm = current->comm;
	moment->cpu = raw_smp_processor_id();
	return flags;
}

/* Apart, so that with the TSC no register has to be saved for a call. */
static noinline unsigned long irq_save_and_stamp_slowly(struct rr_moment *moment)
{
	return irq_save_and_stamp(moment, false);
}

unsigned long rr_irq_save_and_stamp(struct rr_moment *moment)
{
	if (clock_is_tsc())
		return irq_save_and_stamp(moment, true);
	return irq_save_and_stamp_slowly(moment);
}

unsigned int rr_cpu_ids(void)
{
	return nr_cpu_ids;
}
