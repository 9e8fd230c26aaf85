// SPDX-License-Identifier: GPL-2.0
/* The kernel's lib/ref_tracker.c, which the stock kernel leaves out, built from its source. */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "bench.h"

/* Its debugfs files need initcalls, and play no part in a get or a put. */
#undef CONFIG_DEBUG_FS
#undef pr_fmt
#define CONFIG_REF_TRACKER 1
#include <ref_tracker.c>

/* As many as a netdev keeps. */
#define QUARANTINE 128

struct object {
	refcount_t count;
	struct ref_tracker_dir dir;
	struct ref_tracker *trackers[2];
};

static void *create(unsigned int index)
{
	struct object *object = kzalloc_obj(*object);

	if (!object)
		return NULL;
	refcount_set(&object->count, 1);
	ref_tracker_dir_init(&object->dir, QUARANTINE, "bench");

	/* A tracker that cannot save its stack would look cheap. */
	ref_tracker_alloc(&object->dir, &object->trackers[0], GFP_KERNEL);
	if (!object->trackers[0]->alloc_stack_handle) {
		ref_tracker_dir_exit(&object->dir);
		kfree(object);
		return NULL;
	}
	ref_tracker_free(&object->dir, &object->trackers[0]);
	return object;
}

static void destroy(void *data)
{
	struct object *object = data;

	ref_tracker_dir_exit(&object->dir);
	kfree(object);
}

static __always_inline void get(struct object *object, int site)
{
	refcount_inc(&object->count);
	ref_tracker_alloc(&object->dir, &object->trackers[site], GFP_ATOMIC);
}

static __always_inline void put(struct object *object, int site)
{
	ref_tracker_free(&object->dir, &object->trackers[site]);
	if (refcount_dec_and_test(&object->count))
		destroy(object);
}

BENCH_SUBJECT(ref_tracker, create, destroy, get, put);
