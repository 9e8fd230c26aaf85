// SPDX-License-Identifier: GPL-2.0
/*
 * How long interrupts stay off. Writing to bench/latency starts a fast timer.
 * Reading stops it, and gives the most nanoseconds by which it was late.
 * Writing N to bench/interrupts_off is a stall of N nanoseconds for it to find.
 *
 * bench/wakeup_latency and bench/preemption_off do the same for preemption, with
 * a real-time thread in place of the timer.
 */

#include <linux/debugfs.h>
#include <linux/hrtimer.h>
#include <linux/kthread.h>

#include "bench.h"

#define PERIOD_NS 3000

/* The thread takes thousands of instructions to go to sleep, and has to leave time for others. */
#define SLEEP_NS 6000

static struct hrtimer timer;
static struct task_struct *sleeper;
static s64 worst;

static enum hrtimer_restart expired(struct hrtimer *timer)
{
	ktime_t now = ktime_get();

	worst = max(worst, ktime_sub(now, hrtimer_get_expires(timer)));
	hrtimer_set_expires(timer, ktime_add_ns(now, PERIOD_NS));
	return HRTIMER_RESTART;
}

static int latency_start(void *data, u64 unused)
{
	hrtimer_cancel(&timer);
	worst = 0;
	hrtimer_start(&timer, PERIOD_NS, HRTIMER_MODE_REL_HARD);
	return 0;
}

static int latency_stop(void *data, u64 *ns)
{
	hrtimer_cancel(&timer);
	*ns = worst;
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(latency_fops, latency_stop, latency_start, "%llu\n");

static int sleep_and_wake(void *unused)
{
	sched_set_fifo(current);
	while (!kthread_should_stop()) {
		ktime_t start = ktime_get(), due = ktime_add_ns(start, SLEEP_NS);

		set_current_state(TASK_UNINTERRUPTIBLE);
		schedule_hrtimeout(&due, HRTIMER_MODE_ABS_HARD);
		/* A stretch without preemption may have begun as soon as we slept. */
		worst = max(worst, ktime_sub(ktime_get(), start));
	}
	return 0;
}

static int wakeups_stop(void *data, u64 *ns)
{
	if (sleeper)
		kthread_stop(sleeper);
	sleeper = NULL;
	*ns = worst;
	return 0;
}

static int wakeups_start(void *data, u64 unused)
{
	struct task_struct *thread;

	wakeups_stop(data, &unused);
	worst = 0;
	thread = kthread_run(sleep_and_wake, NULL, "bench_sleeper");
	if (!IS_ERR(thread))
		sleeper = thread;
	return PTR_ERR_OR_ZERO(thread);
}
DEFINE_DEBUGFS_ATTRIBUTE(wakeups_fops, wakeups_stop, wakeups_start, "%llu\n");

static void spin(u64 ns)
{
	u64 end = ktime_get_ns() + min(ns, NSEC_PER_MSEC);

	while (ktime_get_ns() < end)
		barrier();
}

static int stall(void *data, u64 ns)
{
	guard(irqsave)();
	spin(ns);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(stall_fops, NULL, stall, "%llu\n");

static int hog(void *data, u64 ns)
{
	guard(preempt)();
	spin(ns);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(hog_fops, NULL, hog, "%llu\n");

void bench_latency_init(void)
{
	hrtimer_setup(&timer, expired, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	debugfs_create_file_unsafe("latency", 0600, bench_dir, NULL, &latency_fops);
	debugfs_create_file_unsafe("interrupts_off", 0200, bench_dir, NULL, &stall_fops);
	debugfs_create_file_unsafe("wakeup_latency", 0600, bench_dir, NULL, &wakeups_fops);
	debugfs_create_file_unsafe("preemption_off", 0200, bench_dir, NULL, &hog_fops);
}

void bench_latency_exit(void)
{
	u64 unused;

	wakeups_stop(NULL, &unused);
	hrtimer_cancel(&timer);
}
