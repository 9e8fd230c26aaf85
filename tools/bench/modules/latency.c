// SPDX-License-Identifier: GPL-2.0
/*
 * How long interrupts stay off. Writing to bench/latency starts a fast timer.
 * Reading stops it, and gives the most nanoseconds by which it was late.
 * Writing N to bench/interrupts_off is a stall of N nanoseconds for it to find.
 */

#include <linux/debugfs.h>
#include <linux/hrtimer.h>

#include "bench.h"

#define PERIOD_NS 3000

static struct hrtimer timer;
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

static int stall(void *data, u64 ns)
{
	u64 end;

	guard(irqsave)();
	end = ktime_get_ns() + min(ns, NSEC_PER_MSEC);
	while (ktime_get_ns() < end)
		barrier();
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(stall_fops, NULL, stall, "%llu\n");

void bench_latency_init(void)
{
	hrtimer_setup(&timer, expired, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	debugfs_create_file_unsafe("latency", 0600, bench_dir, NULL, &latency_fops);
	debugfs_create_file_unsafe("interrupts_off", 0200, bench_dir, NULL, &stall_fops);
}

void bench_latency_exit(void)
{
	hrtimer_cancel(&timer);
}
