// SPDX-License-Identifier: GPL-2.0
/* An unchanged driver's use of the first two GID entries of the device on d0. */

#include <rdma/ib_cache.h>

#include "bench.h"

#define PORT 1

struct object {
	struct ib_device *device;
	unsigned int index;
	const struct ib_gid_attr *held[2];
};

static void destroy(void *data)
{
	struct object *object = data;

	if (object->device)
		ib_device_put(object->device);
	kfree(object);
}

static void *create(unsigned int index)
{
	struct object *object = kzalloc_obj(*object);
	union ib_gid gid;

	if (!object)
		return NULL;
	object->device = bench_get_device();
	if (!object->device || rdma_query_gid(object->device, PORT, index, &gid)) {
		destroy(object);
		return NULL;
	}
	object->index = index;
	return object;
}

static __always_inline void get(struct object *object, int site)
{
	object->held[site] = rdma_get_gid_attr(object->device, PORT, object->index);
}

/* The last store prevents a tail call, which would give both sites one return address. */
static __always_inline void put(struct object *object, int site)
{
	if (!IS_ERR(object->held[site]))
		rdma_put_gid_attr(object->held[site]);
	object->held[site] = NULL;
}

BENCH_SUBJECT(gid, create, destroy, get, put);
