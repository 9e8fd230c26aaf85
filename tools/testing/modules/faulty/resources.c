// SPDX-License-Identifier: GPL-2.0
/* An rdma_rw context that outlives its QP, and objects that are used after their destroy. */

#include <rdma/rw.h>

#include "faulty.h"

#define PIECES 4

/* Like a real target's, it is used for one I/O after another. */
static struct rdma_rw_ctx reply;
static struct scatterlist *data;

static noinline int start_reply(struct ib_qp *qp)
{
	data = sgl_alloc(PIECES * PAGE_SIZE, GFP_KERNEL | __GFP_NOFAIL, NULL);
	return min(rdma_rw_ctx_init(&reply, qp, PORT, data, PIECES, 0, 0, 1, DMA_TO_DEVICE), 0);
}

static void finish_reply(struct ib_qp *qp)
{
	rdma_rw_ctx_destroy(&reply, qp, PORT, data, PIECES, DMA_TO_DEVICE);
	sgl_free(data);
}

static int serve_queue(struct ib_device *dev, bool is_cut_short)
{
	struct ib_pd *pd = make_pd(dev);
	struct ib_cq *cq = make_cq(dev);
	struct ib_qp *qp = make_qp(pd, cq, NULL);
	int err = PTR_ERR_OR_ZERO(qp);

	for (int left = 20; left && !err; left--) {
		err = start_reply(qp);
		if (!err && (left > 1 || !is_cut_short || fixed))
			finish_reply(qp);
	}
	if (err)
		return err;
	release_qp(qp);
	release_cq(cq);
	release_pd(pd);
	return 0;
}

/* The fault: one of three queues is closed while a reply is in flight. */
static int close_mid_reply(struct ib_device *dev)
{
	return serve_queue(dev, false) ?: serve_queue(dev, true) ?: serve_queue(dev, false);
}

/* Takes an object's freed memory as zeroes for good, so that a late call on it is survivable. */
static int take_freed_memory(void *object, size_t size)
{
	for (int tries = 0; tries < 10000; tries++)
		if (kzalloc(size, GFP_KERNEL) == object)
			return 0;
	return -EAGAIN;
}

static noinline void drop_listener(struct endpoint *endpoint)
{
	rdma_destroy_id(endpoint->id);
	if (fixed)
		endpoint->id = NULL;
	barrier();
}

/* The fault: shutdown disconnects an id that an error path has destroyed. */
static noinline int use_dead_id(struct ib_device *dev)
{
	struct endpoint *endpoint = make_endpoint();
	size_t size;
	int err = 0;

	if (IS_ERR(endpoint))
		return PTR_ERR(endpoint);
	size = ksize(endpoint->id);
	drop_listener(endpoint);
	if (endpoint->id)
		err = take_freed_memory(endpoint->id, size) ?: !rdma_disconnect(endpoint->id);
	kfree(endpoint);
	return err;
}

static noinline void drop_cq(struct ib_cq *cq)
{
	release_cq(cq);
	barrier();
}

/* The fault: a CQ is destroyed twice. The kernel does not survive that. */
static noinline int destroy_cq_twice(struct ib_device *dev)
{
	struct ib_cq *cq = make_cq(dev);
	size_t size;

	if (IS_ERR(cq))
		return PTR_ERR(cq);
	size = ksize(cq);
	drop_cq(cq);
	if (fixed)
		return 0;
	if (take_freed_memory(cq, size))
		return -EAGAIN;
	ib_free_cq(cq);
	return 0;
}

const struct scenario resource_scenarios[] = {
	SCENARIO(close_mid_reply),
	SCENARIO(use_dead_id),
	SCENARIO(destroy_cq_twice),
	{}
};
