// SPDX-License-Identifier: GPL-2.0
/*
 * The one loop that times every subject. Reading bench/<subject>/<pattern> in
 * debugfs runs as many pairs as bench/pairs says, and gives the nanoseconds.
 * bench/busy_ns is the workloads' clock: the time for which CPU 0 has not been idle.
 */

#include <linux/debugfs.h>
#include <linux/kernel_stat.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/tick.h>
#include <linux/timekeeping.h>

#include "bench.h"
#include "marks.h"

/* How every second pair differs from the first. */
static const struct pattern {
	const char *name;
	unsigned int site;
	unsigned int object;
	bool overlaps;
} patterns[] = {
	{ "folded" },
	{ "sites", .site = 1 },
	{ "objects", .object = 1 },
	{ "both", .site = 1, .object = 1 },
	{ "overlapped", .site = 1, .overlaps = true },
};

struct bench_run {
	const struct bench_subject *subject;
	struct dentry *dir;
	void *objects[2];
	struct loop {
		struct step {
			void (*call)(void *object);
			void *object;
		} steps[4];
	} loops[ARRAY_SIZE(patterns)];
};

struct dentry *bench_dir;
EXPORT_SYMBOL_GPL(bench_dir);

static u32 pairs;

static noinline u64 time_rounds(const struct step *steps, u32 rounds)
{
	u64 start = ktime_get_ns();

	while (rounds--) {
		steps[0].call(steps[0].object);
		steps[1].call(steps[1].object);
		steps[2].call(steps[2].object);
		steps[3].call(steps[3].object);
	}
	return ktime_get_ns() - start;
}

static int loop_read(void *data, u64 *ns)
{
	struct loop *loop = data;
	u64 clock = min(time_rounds(loop->steps, 0), time_rounds(loop->steps, 0));

	mark(MARK_START);
	*ns = time_rounds(loop->steps, pairs / 2) - clock;
	mark(MARK_STOP);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(loop_fops, loop_read, NULL, "%llu\n");

static int busy_read(void *data, u64 *ns)
{
	u64 idle_us = get_cpu_idle_time_us(0, NULL) + get_cpu_iowait_time_us(0, NULL);

	*ns = ktime_get_ns() - idle_us * NSEC_PER_USEC;
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(busy_fops, busy_read, NULL, "%llu\n");

static void add_loop(struct bench_run *run, struct loop *loop, const struct pattern *pattern)
{
	const struct bench_subject *subject = run->subject;
	void *second = run->objects[pattern->object];

	loop->steps[0] = (struct step){ subject->get[0], run->objects[0] };
	loop->steps[1] = (struct step){ subject->put[0], run->objects[0] };
	loop->steps[2] = (struct step){ subject->get[pattern->site], second };
	loop->steps[3] = (struct step){ subject->put[pattern->site], second };
	if (pattern->overlaps)
		swap(loop->steps[1], loop->steps[2]);
	debugfs_create_file_unsafe(pattern->name, 0400, run->dir, loop, &loop_fops);
}

/* Returns NULL on failure. */
struct bench_run *bench_add(const struct bench_subject *subject)
{
	struct bench_run *run = kzalloc_obj(*run);

	if (!run)
		return NULL;
	run->subject = subject;
	for (int i = 0; i < ARRAY_SIZE(run->objects); i++) {
		run->objects[i] = subject->create(i);
		if (!run->objects[i]) {
			bench_remove(run);
			return NULL;
		}
	}
	run->dir = debugfs_create_dir(subject->name, bench_dir);
	for (int i = 0; i < ARRAY_SIZE(patterns); i++)
		add_loop(run, &run->loops[i], &patterns[i]);
	return run;
}
EXPORT_SYMBOL_GPL(bench_add);

/* Accepts NULL. */
void bench_remove(struct bench_run *run)
{
	if (!run)
		return;
	debugfs_remove(run->dir);
	for (int i = 0; i < ARRAY_SIZE(run->objects); i++)
		if (run->objects[i])
			run->subject->destroy(run->objects[i]);
	kfree(run);
}
EXPORT_SYMBOL_GPL(bench_remove);

static const struct bench_subject *const subjects[] = {
	&bench_bare, &bench_ftrace_event, &bench_gid,
#ifdef HAS_REF_TRACKER
	&bench_ref_tracker,
#endif
};

static struct bench_run *runs[ARRAY_SIZE(subjects)];

static void base_exit(void)
{
	for (int i = 0; i < ARRAY_SIZE(runs); i++)
		bench_remove(runs[i]);
	debugfs_remove(bench_dir);
	bench_latency_exit();
}
module_exit(base_exit);

static int __init base_init(void)
{
	bench_dir = debugfs_create_dir("bench", NULL);
	debugfs_create_u32("pairs", 0600, bench_dir, &pairs);
	debugfs_create_file_unsafe("busy_ns", 0400, bench_dir, NULL, &busy_fops);
	bench_client_init();
	bench_latency_init();
	for (int i = 0; i < ARRAY_SIZE(runs); i++) {
		runs[i] = bench_add(subjects[i]);
		if (!runs[i]) {
			base_exit();
			return -ENODEV;
		}
	}
	return 0;
}
module_init(base_init);

MODULE_DESCRIPTION("Benchmark loop for rdma_reftrace, and its peers");
MODULE_LICENSE("GPL");
