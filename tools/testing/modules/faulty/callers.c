// SPDX-License-Identifier: GPL-2.0
/* References of every kind that are lost behind shared helpers. */

#include <rdma/ib_cache.h>

#include "faulty.h"

enum kind { GID, HELD_GID, DEVICE, INLINE_DEVICE, NETDEV, POOLED_CQ, PD };

struct reference {
	enum kind kind;
	void *object;
};

/* What the helpers take, and of what. Scenarios that set these do not run side by side. */
static enum kind kind;
static struct ib_device *device;
static struct net_device *netdev;
static const struct ib_gid_attr *held_gid;

static __always_inline void take_now(struct reference *reference)
{
	void *object = NULL;

	switch (kind) {
	case GID:
		object = (void *)rdma_get_gid_attr(device, PORT, address_gid(device));
		break;
	case HELD_GID:
		rdma_hold_gid_attr(held_gid);
		object = (void *)held_gid;
		break;
	case DEVICE:
		object = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
		break;
	case INLINE_DEVICE:
		object = ib_device_try_get(device) ? device : NULL;
		break;
	case NETDEV:
		object = ib_device_get_netdev(device, PORT);
		break;
	case POOLED_CQ:
		object = ib_cq_pool_get(device, 1, 0, IB_POLL_WORKQUEUE);
		break;
	case PD:
		object = ib_alloc_pd(device, 0);
		break;
	}
	*reference = (struct reference){ kind, object };
}

static __always_inline void drop_now(struct reference *reference)
{
	switch (reference->kind) {
	case GID:
	case HELD_GID:
		rdma_put_gid_attr(reference->object);
		break;
	case DEVICE:
	case INLINE_DEVICE:
		ib_device_put(reference->object);
		break;
	case NETDEV:
		dev_put(reference->object);
		break;
	case POOLED_CQ:
		ib_cq_pool_put(reference->object, 1);
		break;
	case PD:
		ib_dealloc_pd(reference->object);
		break;
	}
}

static void release_reference(void *reference)
{
	drop_now(reference);
	kfree(reference);
}

static void lose(struct reference *reference)
{
	at_rescue(release_reference,
		  kmemdup(reference, sizeof(*reference), GFP_KERNEL | __GFP_NOFAIL));
}

#include "through_helpers.h"

static void release_holders(void *unused)
{
	drop_holders();
	barrier();
}

static int with_kind(struct ib_device *dev, enum kind wanted, bool is_slow)
{
	kind = wanted;
	device = dev;
	held_gid = rdma_get_gid_attr(dev, PORT, address_gid(dev));
	if (IS_ERR(held_gid))
		return PTR_ERR(held_gid);
	netdev = get_netdev();
	if (is_slow) {
		run_callers(125, 125);
	} else {
		/* A netdev's puts cannot be seen, so only a path that is seldom taken stands out. */
		leak_among_callers(wanted == NETDEV ? 1 : 40, wanted == NETDEV ? 20 : 2);
		at_teardown(release_holders, NULL);
	}
	if (netdev)
		dev_put(netdev);
	rdma_put_gid_attr(held_gid);
	return 0;
}

static int helpers_gid(struct ib_device *dev)
{
	return with_kind(dev, GID, false);
}

static int helpers_held_gid(struct ib_device *dev)
{
	return with_kind(dev, HELD_GID, false);
}

static int helpers_device(struct ib_device *dev)
{
	return with_kind(dev, DEVICE, false);
}

static int helpers_inline_device(struct ib_device *dev)
{
	return with_kind(dev, INLINE_DEVICE, false);
}

static int helpers_netdev(struct ib_device *dev)
{
	return with_kind(dev, NETDEV, false);
}

static int helpers_cq(struct ib_device *dev)
{
	return with_kind(dev, POOLED_CQ, false);
}

static int helpers_pd(struct ib_device *dev)
{
	return with_kind(dev, PD, false);
}

/* Each run of these two is 1,000 operations, of which one leaks. */
static int grow_gid(struct ib_device *dev)
{
	return with_kind(dev, GID, true);
}

static int grow_pd(struct ib_device *dev)
{
	return with_kind(dev, PD, true);
}

const struct scenario caller_scenarios[] = {
	SCENARIO(helpers_gid),
	SCENARIO(helpers_held_gid),
	SCENARIO(helpers_device),
	SCENARIO(helpers_inline_device),
	SCENARIO(helpers_netdev),
	SCENARIO(helpers_cq),
	SCENARIO(helpers_pd),
	SCENARIO(grow_gid),
	SCENARIO(grow_pd),
	{}
};
