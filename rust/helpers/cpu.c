// SPDX-License-Identifier: GPL-2.0
/* Locks, the clock and per-CPU data. */

#include <linux/mm.h>
#include <linux/percpu.h>
#include <linux/sched/clock.h>
#include <linux/spinlock.h>
#include <linux/timekeeping.h>
#ifdef CONFIG_X86_TSC
#include <asm/tsc.h>
#endif

#include "helpers.h"

static DEFINE_STATIC_KEY_FALSE(rr_no_tsc);

void rr_lock_init(raw_spinlock_t *lock, unsigned int class)
{
	static const char *const names[RR_LOCK_CLASSES] __maybe_unused = {
		"reftrace_waits", "reftrace_findings", "reftrace_graph", "reftrace_object",
		"reftrace_leaf",
	};
	static struct lock_class_key keys[RR_LOCK_CLASSES] __maybe_unused;

	raw_spin_lock_init(lock);
	lockdep_set_class_and_name(lock, &keys[class], names[class]);
}

unsigned long rr_lock(raw_spinlock_t *lock)
{
	unsigned long flags;

	raw_spin_lock_irqsave(lock, flags);
	return flags;
}

void rr_unlock(raw_spinlock_t *lock, unsigned long flags)
{
	raw_spin_unlock_irqrestore(lock, flags);
}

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

static __always_inline u64 now(void)
{
#ifdef CONFIG_X86_TSC
	if (!static_branch_unlikely(&rr_no_tsc))
		return rdtsc_ordered();
#endif
	return ktime_get_mono_fast_ns();
}

void rr_clock_init(struct rr_clock *clock)
{
	clock->khz = NSEC_PER_MSEC;
#ifdef CONFIG_X86_TSC
	if (tsc_khz && !check_tsc_unstable())
		clock->khz = tsc_khz;
	else
		static_branch_enable(&rr_no_tsc);
#endif
	clock->ticks = now();
	clock->log_ns = local_clock();
}

u64 rr_now(void)
{
	return now();
}

void rr_stamp(struct rr_stamp *stamp)
{
	struct task_struct *task = current;
	unsigned int count = preempt_count();

	stamp->cpu = raw_smp_processor_id();
	stamp->task = task->pid;
	if (unlikely(count & (HARDIRQ_MASK | SOFTIRQ_OFFSET)))
		stamp->task |= (count & HARDIRQ_MASK ? 2 : 1) << 22;
	memcpy(stamp->comm, task->comm, sizeof(stamp->comm));
	stamp->time = now();
}

static_assert(PID_MAX_LIMIT <= 1 << 22);

unsigned int rr_cpu_ids(void)
{
	return nr_cpu_ids;
}

size_t rr_memory_bytes(void)
{
	return totalram_pages() << PAGE_SHIFT;
}

/* Rust has no type for a per-CPU pointer, so it keeps one as a number. */
unsigned long rr_percpu_alloc(size_t counters)
{
	return (unsigned long)__alloc_percpu_gfp(size_mul(counters, sizeof(u64)), __alignof__(u64),
						 GFP_KERNEL | __GFP_NOWARN);
}

void rr_percpu_free(unsigned long counters)
{
	free_percpu((u64 __percpu *)counters);
}

u64 rr_percpu_sum(unsigned long counters, size_t index)
{
	u64 __percpu *counter = (u64 __percpu *)counters + index;
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(*per_cpu_ptr(counter, cpu));
	return sum;
}
