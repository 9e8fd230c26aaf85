// SPDX-License-Identifier: GPL-2.0
/* Lost references on GID entries, devices and netdevs. */

#include <linux/rtnetlink.h>
#include <rdma/ib_cache.h>

#include "faulty.h"

static void release_gid(void *gid)
{
	rdma_put_gid_attr(gid);
}

static void release_device(void *dev)
{
	ib_device_put(dev);
}

static void release_netdev(void *netdev)
{
	dev_put(netdev);
}

/* A request holds a GID entry, which its work drops. */
struct lookup {
	struct delayed_work work;
	const struct ib_gid_attr *gid;
};

static noinline void request_finish(struct work_struct *work)
{
	struct lookup *request = container_of(work, struct lookup, work.work);

	rdma_put_gid_attr(request->gid);
	request->gid = NULL;
}

static noinline int request_start(struct lookup *request, struct ib_device *dev,
				  unsigned long delay)
{
	request->gid = rdma_get_gid_attr(dev, PORT, address_gid(dev));
	if (IS_ERR(request->gid))
		return PTR_ERR(request->gid);
	schedule_delayed_work(&request->work, delay);
	return 0;
}

static int run_request(struct ib_device *dev, bool cancel)
{
	struct lookup request;
	int err;

	INIT_DELAYED_WORK_ONSTACK(&request.work, request_finish);
	err = request_start(&request, dev, cancel ? 3600 * HZ : 0);
	if (!cancel)
		flush_delayed_work(&request.work);
	else if (cancel_delayed_work_sync(&request.work) && fixed)
		request_finish(&request.work.work);
	destroy_delayed_work_on_stack(&request.work);
	return err;
}

static int complete_request(struct ib_device *dev)
{
	return run_request(dev, false);
}

/* The fault: cancelled work never runs, so nothing drops its reference. */
static int cancel_request(struct ib_device *dev)
{
	return run_request(dev, true);
}

/* The fault: a reference taken on an entry that is already held is never dropped. */
static noinline int copy_route(struct ib_device *dev)
{
	const struct ib_gid_attr *gid = rdma_get_gid_attr(dev, PORT, address_gid(dev));

	if (IS_ERR(gid))
		return PTR_ERR(gid);
	rdma_hold_gid_attr(gid);
	at_teardown_if_fixed(release_gid, (void *)gid);
	rdma_put_gid_attr(gid);
	return 0;
}

/* The fault: the return for a bad MTU skips the put. */
static noinline int link_configure(struct net_device *netdev, unsigned int mtu)
{
	struct ib_device *dev = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
	int err = 0;

	if (!dev)
		return -ENODEV;
	if (mtu > READ_ONCE(netdev->mtu)) {
		err = -ERANGE;
		if (!fixed) {
			at_rescue(release_device, dev);
			return err;
		}
	}
	ib_device_put(dev);
	return err;
}

static int configure(unsigned int mtu, int expected)
{
	struct net_device *netdev = get_netdev();
	int err;

	if (!netdev)
		return -ENODEV;
	err = link_configure(netdev, mtu);
	dev_put(netdev);
	return err == expected ? 0 : -EIO;
}

static int configure_well(struct ib_device *dev)
{
	return configure(ETH_MIN_MTU, 0);
}

static int configure_badly(struct ib_device *dev)
{
	return configure(UINT_MAX, -ERANGE);
}

/* The fault: the netdev is not put. */
static noinline int read_port_mtu(struct ib_device *dev)
{
	struct net_device *netdev = ib_device_get_netdev(dev, PORT);

	if (!netdev)
		return -ENODEV;
	if (fixed)
		dev_put(netdev);
	else
		at_rescue(release_netdev, netdev);
	return 0;
}

/* The fault: something that has nothing to do with RDMA keeps the netdev, as a neighbour can. */
static int pin_netdev(struct ib_device *dev)
{
	struct net_device *netdev = get_netdev();

	if (!netdev)
		return -ENODEV;
	release_now_if_fixed(release_netdev, netdev);
	return 0;
}

/* An innocent holder of the GID entry and the device, from now until teardown. */
struct session {
	const struct ib_gid_attr *gid;
	struct ib_device *dev;
};

static void close_session(void *data)
{
	struct session *session = data;

	rdma_put_gid_attr(session->gid);
	ib_device_put(session->dev);
	kfree(session);
}

static noinline int open_session(struct ib_device *dev)
{
	struct session *session = kzalloc(sizeof(*session), GFP_KERNEL | __GFP_NOFAIL);
	struct net_device *netdev = get_netdev();

	session->gid = rdma_get_gid_attr(dev, PORT, address_gid(dev));
	session->dev = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
	dev_put(netdev);
	if (IS_ERR(session->gid) || !session->dev)
		return -ENODEV;
	at_teardown(close_session, session);
	return 0;
}

static noinline void drop_routes(const struct ib_gid_attr *gid, unsigned int routes)
{
	while (routes--) {
		rdma_put_gid_attr(gid);
		/* Otherwise the compiler gives the second put a call of its own. */
		OPTIMIZER_HIDE_VAR(routes);
	}
}

/*
 * The fault: after many good rounds, the same call path drops one reference too many. That is
 * the GID table's own, so the kernel frees the entry and clears its place in the table.
 */
static noinline int miscount_routes(struct ib_device *dev)
{
	for (unsigned int left = 100; left--;) {
		const struct ib_gid_attr *gid = rdma_get_gid_attr(dev, PORT, address_gid(dev));

		if (IS_ERR(gid))
			return PTR_ERR(gid);
		/* Likewise for the last round. */
		OPTIMIZER_HIDE_VAR(left);
		drop_routes(gid, 1 + (!left & !fixed));
	}
	return 0;
}

static int hold_rtnl(struct ib_device *dev)
{
	rtnl_lock();
	block_unless_fixed();
	rtnl_unlock();
	return 0;
}

const struct scenario reference_scenarios[] = {
	SCENARIO(complete_request),
	SCENARIO(cancel_request),
	SCENARIO(copy_route),
	SCENARIO(miscount_routes),
	SCENARIO(configure_well),
	SCENARIO(configure_badly),
	SCENARIO(read_port_mtu),
	SCENARIO(pin_netdev),
	SCENARIO(open_session),
	{ "hold_rtnl", hold_rtnl, .deviceless = true },
	{}
};
