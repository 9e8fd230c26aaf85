/* SPDX-License-Identifier: GPL-2.0 */
/* The parts of an event's stamp, inline for the sake of gets and puts. */
#ifndef _REFTRACE_STAMP_H
#define _REFTRACE_STAMP_H

#include <linux/jump_label.h>
#include <linux/math64.h>
#include <linux/preempt.h>
#include <linux/sched.h>
#include <linux/threads.h>
#include <linux/timekeeping.h>
#ifdef CONFIG_X86_TSC
#include <asm/tsc.h>
#endif

#include "glue.h"

#define PID_BITS 22

static_assert(PID_MAX_LIMIT <= 1 << PID_BITS);

DECLARE_STATIC_KEY_FALSE(rr_no_tsc);
extern u64 rr_monotonic_offset;
extern unsigned int rr_skew_secs;

static __always_inline bool clock_is_tsc(void)
{
	return IS_ENABLED(CONFIG_X86_TSC) && !static_branch_unlikely(&rr_no_tsc);
}

static __always_inline u64 skew_secs(void)
{
	return IS_BUILTIN(CONFIG_KUNIT) ? READ_ONCE(rr_skew_secs) : 0;
}

static __always_inline u64 monotonic_ticks(void)
{
	u64 ns = ktime_get_mono_fast_ns() + skew_secs() * NSEC_PER_SEC;

	if (!IS_ENABLED(CONFIG_X86_TSC))
		return ns;
	return mul_u64_u32_div(ns, rr_clock.khz, NSEC_PER_MSEC) + rr_monotonic_offset;
}

static __always_inline u64 tsc(void)
{
#ifdef CONFIG_X86_TSC
	return rdtsc_ordered() + skew_secs() * tsc_khz * MSEC_PER_SEC;
#else
	return 0;
#endif
}

static __always_inline u64 now(void)
{
	return clock_is_tsc() ? tsc() : monotonic_ticks();
}

/* PREEMPT_RT counts softirqs in the task, and irq_count() knows where. */
static __always_inline bool in_some_interrupt(void)
{
	return irq_count() & (NMI_MASK | HARDIRQ_MASK | SOFTIRQ_OFFSET);
}

/*
 * What goes above the pid in an event. Nothing is recorded in a true NMI, so what looks like one
 * is a trap of traps.c. Its event belongs to the code that has run into the trap.
 */
static __always_inline u32 interrupt_bits(void)
{
	unsigned long count = irq_count();

	if (likely(!in_some_interrupt()))
		return 0;
	if (count & NMI_MASK)
		count -= NMI_OFFSET + HARDIRQ_OFFSET;
	return (count & HARDIRQ_MASK ? 2 : count & SOFTIRQ_OFFSET ? 1 : 0) << PID_BITS;
}

#endif /* _REFTRACE_STAMP_H */
