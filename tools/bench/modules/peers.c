// SPDX-License-Identifier: GPL-2.0
/* A bare refcount_t, which bpftrace also probes, and one with an ftrace event. */

#include <linux/refcount.h>
#include <linux/slab.h>

#include "bench.h"

#define CREATE_TRACE_POINTS
#include "peer_trace.h"

static void *create(unsigned int index)
{
	refcount_t *count = kzalloc_obj(*count);

	if (count)
		refcount_set(count, 1);
	return count;
}

static void destroy(void *count)
{
	kfree(count);
}

static __always_inline void bare_get(refcount_t *count, int site)
{
	refcount_inc(count);
}

static __always_inline void bare_put(refcount_t *count, int site)
{
	if (refcount_dec_and_test(count))
		kfree(count);
}

BENCH_SUBJECT(bare, create, destroy, bare_get, bare_put);

static __always_inline void traced_get(refcount_t *count, int site)
{
	bare_get(count, site);
	trace_bench_reference(count, refcount_read(count), _RET_IP_);
}

static __always_inline void traced_put(refcount_t *count, int site)
{
	trace_bench_reference(count, refcount_read(count), _RET_IP_);
	bare_put(count, site);
}

BENCH_SUBJECT(ftrace_event, create, destroy, traced_get, traced_put);
