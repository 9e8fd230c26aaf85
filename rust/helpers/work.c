// SPDX-License-Identifier: GPL-2.0
/* Our two work items. Rust's can be neither cancelled nor queued from any context. */

#include <linux/irq_work.h>
#include <linux/workqueue.h>

#include "glue.h"

#ifndef HAVE_SYSTEM_DFL_WQ
#define system_dfl_wq system_unbound_wq
#endif

#define WATCHDOG_PERIOD (HZ / RR_WATCHDOG_HZ)

static unsigned long requested;
static bool stopping;

static void upkeep(struct work_struct *work)
{
	xchg(&requested, 0);
	rdma_reftrace_upkeep();
}

static DECLARE_WORK(upkeep_work, upkeep);

static void kick(struct irq_work *work)
{
	if (!READ_ONCE(stopping))
		queue_work(system_dfl_wq, &upkeep_work);
}

static DEFINE_IRQ_WORK(kick_work, kick);

/* Apart from upkeep, which can block in reclaim behind the very teardown that hangs. */
static void watchdog(struct work_struct *work)
{
	rdma_reftrace_watchdog();
	queue_delayed_work(system_dfl_wq, to_delayed_work(work), WATCHDOG_PERIOD);
}

static DECLARE_DELAYED_WORK(watchdog_work, watchdog);

void rr_work_start(void)
{
	queue_delayed_work(system_dfl_wq, &watchdog_work, WATCHDOG_PERIOD);
}

/* Nothing may request upkeep after this. */
void rr_work_stop(void)
{
	cancel_delayed_work_sync(&watchdog_work);
	WRITE_ONCE(stopping, true);
	irq_work_sync(&kick_work);
	cancel_work_sync(&upkeep_work);
	/* The last upkeep may have asked for another. */
	irq_work_sync(&kick_work);
}

/* The caller may hold any lock, the scheduler's and the workqueues' included. */
void rr_work_request(void)
{
	smp_mb(); /* Upkeep that has not cleared the flag yet will see what the caller wants. */
	if (!READ_ONCE(requested) && !xchg(&requested, 1))
		irq_work_queue(&kick_work);
}
