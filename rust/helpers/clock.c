// SPDX-License-Identifier: GPL-2.0
/*
 * The clock of events: the TSC for as long as it can be trusted, and from then on the
 * monotonic clock. That is scaled to carry on where the TSC left off.
 */

#include <linux/mutex.h>
#include <linux/sched/clock.h>
#include <linux/suspend.h>

#include "glue.h"
#include "stamp.h"

DEFINE_STATIC_KEY_FALSE(rr_no_tsc);

struct rr_clock rr_clock __read_mostly;
u64 rr_monotonic_offset __read_mostly;

static bool kernel_trusts_tsc(void)
{
#ifdef CONFIG_X86_TSC
	return tsc_khz && !check_tsc_unstable();
#else
	return false;
#endif
}

static void give_up_tsc(void)
{
	static DEFINE_MUTEX(mutex);

	mutex_lock(&mutex);
	if (clock_is_tsc()) {
		/* The TSC is read second, so that time does not step back. */
		u64 before = monotonic_ticks();

		rr_monotonic_offset = tsc() - before;
		static_branch_enable(&rr_no_tsc);
	}
	mutex_unlock(&mutex);
}

/* The TSC can start from zero again when the host wakes. */
static int power_changing(struct notifier_block *block, unsigned long event, void *unused)
{
	give_up_tsc();
	return NOTIFY_DONE;
}

static struct notifier_block power_block = { .notifier_call = power_changing };

void rr_clock_start(void)
{
	rr_clock.khz = NSEC_PER_MSEC;
#ifdef CONFIG_X86_TSC
	if (kernel_trusts_tsc())
		rr_clock.khz = tsc_khz;
	else
		static_branch_enable(&rr_no_tsc);
#endif
	rr_clock.ticks = now();
	rr_clock.log_ns = local_clock();
	register_pm_notifier(&power_block);
}

void rr_clock_stop(void)
{
	unregister_pm_notifier(&power_block);
}

void rr_clock_review(void)
{
	if (clock_is_tsc() && !kernel_trusts_tsc())
		give_up_tsc();
}

u64 rr_now(void)
{
	return now();
}
