// SPDX-License-Identifier: GPL-2.0
/*
 * Sees the inline gets of a device, through a hardware watchpoint on its count.
 *
 * A hit is like an NMI, where no lock may be taken. So it is queued, and recorded
 * as soon as this CPU takes interrupts. On arm64 a watchpoint fires before the
 * access, and fires again for ever unless it is a debugger's.
 */

#include <linux/hw_breakpoint.h>
#include <linux/irq_work.h>
#include <linux/module.h>

#include "glue.h"

#if defined(CONFIG_X86_64) && defined(CONFIG_HAVE_HW_BREAKPOINT)

#define QUEUED 8

struct hit {
	unsigned long count;
	int before;
	unsigned int len;
	unsigned long entries[RR_HIT_FRAMES];
};

/* Only its own CPU uses it. */
struct queue {
	struct hit hits[QUEUED];
	unsigned int head, tail;
	bool overflowed;
	struct irq_work work;
};

/* It keeps adding and removing apart. */
static DEFINE_MUTEX(mutex);
static struct queue __percpu *queues;
static unsigned int watchpoints;
static struct module *core;

static void record_hits(struct irq_work *work)
{
	struct queue *queue = container_of(work, struct queue, work);

	preempt_disable();
	for (unsigned int tail = queue->tail; tail != READ_ONCE(queue->head);) {
		struct hit *hit = &queue->hits[tail % QUEUED];

		barrier();
		rdma_reftrace_watched(hit->count, hit->before, hit->entries, hit->len);
		WRITE_ONCE(queue->tail, ++tail);
	}
	if (xchg(&queue->overflowed, false))
		rdma_reftrace_watched(0, 0, queue->hits[0].entries, 0);
	preempt_enable();
}

/*
 * Outside the core, the only inline write is the compare and exchange of a get. If that
 * has worked, the zero flag is set and the accumulator has the old value.
 */
static void written(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	struct rr_frame frame = { regs->ip, regs->sp, regs->bp };
	struct queue *queue = this_cpu_ptr(queues);
	struct hit *hit = &queue->hits[queue->head % QUEUED];

	if (regs->ip < MODULES_VADDR || (core && within_module(regs->ip, core)) ||
	    !(regs->flags & X86_EFLAGS_ZF))
		return;
	if (queue->head - READ_ONCE(queue->tail) == QUEUED) {
		queue->overflowed = true;
	} else {
		hit->count = event->attr.bp_addr;
		hit->before = regs->ax;
		hit->len = rr_stack_from(&frame, hit->entries, RR_HIT_FRAMES);
		WRITE_ONCE(queue->head, queue->head + 1);
	}
	irq_work_queue(&queue->work);
}

static void put_queues(void)
{
	int cpu;

	if (--watchpoints)
		return;
	for_each_possible_cpu(cpu)
		irq_work_sync(&per_cpu_ptr(queues, cpu)->work);
	free_percpu(queues);
}

static int add(unsigned long *watchpoint, unsigned long count)
{
	struct perf_event_attr attr;
	int cpu;

	if (!watchpoints) {
		queues = alloc_percpu(struct queue);
		if (!queues)
			return -ENOMEM;
		for_each_possible_cpu(cpu)
			init_irq_work(&per_cpu_ptr(queues, cpu)->work, record_hits);
		/* We depend on it, so it stays without a reference. */
		core = rr_module_get("ib_core");
		module_put(core);
	}
	watchpoints++;

	hw_breakpoint_init(&attr);
	attr.bp_addr = count;
	attr.bp_len = HW_BREAKPOINT_LEN_4;
	attr.bp_type = HW_BREAKPOINT_W;
	*watchpoint = (unsigned long)register_wide_hw_breakpoint(&attr, written, NULL);
	if (!IS_ERR_VALUE(*watchpoint))
		return 0;
	put_queues();
	return *watchpoint;
}

int rr_watchpoint_add(unsigned long *watchpoint, unsigned long count)
{
	int error;

	mutex_lock(&mutex);
	error = add(watchpoint, count);
	mutex_unlock(&mutex);
	return error;
}

void rr_watchpoint_remove(unsigned long watchpoint)
{
	mutex_lock(&mutex);
	unregister_wide_hw_breakpoint((struct perf_event * __percpu *)watchpoint);
	put_queues();
	mutex_unlock(&mutex);
}

#else

int rr_watchpoint_add(unsigned long *watchpoint, unsigned long count)
{
	return -EOPNOTSUPP;
}

void rr_watchpoint_remove(unsigned long watchpoint)
{
}

#endif
