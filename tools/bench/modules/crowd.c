// SPDX-License-Identifier: GPL-2.0
/*
 * Many live objects. Writing N to bench/crowd/size makes them up to N. Reading
 * bench/crowd/sweep times one pair on each of 1,000, evenly spread among them.
 * Reading bench/crowd/scatter does the same, but reaches each pair by one of 64
 * call paths, picked at random.
 */

#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/prandom.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>
#include <rdma/reftrace.h>

#include "bench.h"
#include "marks.h"

#define SWEEP 1000
#define BURST 256
#define SCATTER_BURST 50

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

/* Each function is a frame of its own. The count after the call prevents a tail call. */
static unsigned int turns[4] __used;

#define TURN(way)									\
	static noinline void turn##way(struct member *member, u32 route, int depth)	\
	{										\
		follow(member, route, depth);						\
		turns[way]++;								\
	}

static __always_inline void follow(struct member *member, u32 route, int depth);
TURN(0)
TURN(1)
TURN(2)
TURN(3)

/* Calls use() from `depth` frames down. Two bits of `route` pick each frame. */
static __always_inline void follow(struct member *member, u32 route, int depth)
{
	static void (*const ways[])(struct member *, u32, int) = { turn0, turn1, turn2, turn3 };

	if (depth)
		ways[route % 4](member, route / 4, depth - 1);
	else
		use(member);
}

static struct rnd_state routes;

static int scatter(void *data, u64 *ns)
{
	if (size < SWEEP)
		return -ERANGE;
	*ns = 0;
	mark(MARK_START);
	for (unsigned int first = 0; first < SWEEP; first += SCATTER_BURST) {
		u64 start = ktime_get_ns();

		for (unsigned int i = first; i < first + SCATTER_BURST; i++)
			follow(&members[i], prandom_u32_state(&routes), 3);
		*ns += ktime_get_ns() - start;
		/* As in grow(), since an object with more paths needs a larger block. */
		fsleep(USEC_PER_MSEC);
	}
	mark(MARK_STOP);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(scatter_fops, scatter, NULL, "%llu\n");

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
	debugfs_create_file_unsafe("scatter", 0400, dir, NULL, &scatter_fops);
	prandom_seed_state(&routes, 1);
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
