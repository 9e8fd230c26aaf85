// SPDX-License-Identifier: GPL-2.0
/* Locks, the clock, memory and per-CPU data. */

#include <linux/kmemleak.h>
#include <linux/mm.h>
#include <linux/percpu.h>
#include <linux/sched/clock.h>
#include <linux/spinlock.h>

#include "helpers.h"
#include "stamp.h"

DEFINE_STATIC_KEY_FALSE(rr_no_tsc);

void rr_lock_init(raw_spinlock_t *lock, unsigned int class)
{
	static const char *const names[RR_LOCK_CLASSES] __maybe_unused = {
		"reftrace_waits", "reftrace_findings", "reftrace_graph", "reftrace_leaf",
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

#ifdef CONFIG_DEBUG_LOCK_ALLOC
void rr_note_object_lock(bool taken)
{
	static struct lock_class_key key;
	static struct lockdep_map map = {
		.name = "reftrace_object",
		.key = &key,
		.wait_type_inner = LD_WAIT_SPIN,
	};

	if (taken)
		spin_acquire(&map, 0, 0, _RET_IP_);
	else
		spin_release(&map, _RET_IP_);
}
#endif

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
	stamp->cpu = raw_smp_processor_id();
	stamp->task = current->pid | interrupt_bits();
	memcpy(stamp->comm, current->comm, sizeof(stamp->comm));
	stamp->time = now();
}

unsigned int rr_cpu_ids(void)
{
	return nr_cpu_ids;
}

size_t rr_memory_bytes(void)
{
	return totalram_pages() << PAGE_SHIFT;
}

void rr_leak_on_purpose(const void *allocation)
{
	kmemleak_ignore(allocation);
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
