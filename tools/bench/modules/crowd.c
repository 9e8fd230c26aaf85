// SPDX-License-Identifier: GPL-2.0
/*
 * Many live objects. Writing N to bench/crowd/size makes them up to N. Reading
 * bench/crowd/sweep times one pair on each of 1,000, evenly spread among them.
 */

#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>
#include <rdma/reftrace.h>

#include "bench.h"

#define SWEEP 1000
#define BURST 256

static unsigned int capacity;
module_param(capacity, uint, 0444);
MODULE_PARM_DESC(capacity, "How many objects to allocate at load, for the crowd");

/* Allocated at load, so that what memory a bigger crowd takes is the recorder's. */
static struct member {
	refcount_t count;
} ____cacheline_aligned *members;

static unsigned int size;
static struct dentry *dir;

static noinline void use(struct member *member)
{
	reftrace_refcount_inc(&member->count, "use");
	reftrace_refcount_dec(&member->count, "use");
}

static int grow(void *data, u64 wanted)
{
	if (wanted < size || wanted > capacity)
		return -ERANGE;
	while (size < wanted) {
		reftrace_refcount_init(&members[size].count, 1, "member", "life");
		use(&members[size]);
		/* There is one CPU, and the worker that refills the pools needs it. */
		if (++size % BURST == 0)
			fsleep(USEC_PER_MSEC);
	}
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(size_fops, NULL, grow, "%llu\n");

static int sweep(void *data, u64 *ns)
{
	unsigned int stride = size / SWEEP;
	u64 start = ktime_get_ns();

	if (!stride)
		return -ERANGE;
	for (unsigned int i = 0; i < SWEEP; i++)
		use(&members[i * stride]);
	*ns = ktime_get_ns() - start;
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(sweep_fops, sweep, NULL, "%llu\n");

int bench_crowd_init(void)
{
	if (!capacity)
		return 0;
	members = vmalloc_array(capacity, sizeof(*members));
	if (!members)
		return -ENOMEM;
	dir = debugfs_create_dir("crowd", bench_dir);
	debugfs_create_file_unsafe("size", 0200, dir, NULL, &size_fops);
	debugfs_create_file_unsafe("sweep", 0400, dir, NULL, &sweep_fops);
	return 0;
}

void bench_crowd_exit(void)
{
	debugfs_remove(dir);
	while (size) {
		reftrace_discard(&members[--size].count);
		cond_resched();
	}
	vfree(members);
}
