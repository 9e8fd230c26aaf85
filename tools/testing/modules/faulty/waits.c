// SPDX-License-Identifier: GPL-2.0
/* Teardowns that wait until the test writes to "rescue". Their twins return at once. */

#include <linux/delay.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_mad.h>

#include "faulty.h"

#define LISTEN_PORT 7471

static void release_restrack(void *entry)
{
	rdma_restrack_put(entry);
}

static int hang_restrack(struct ib_device *dev)
{
	struct ib_pd *pd = make_pd(dev);

	if (IS_ERR(pd) || !rdma_restrack_get(&pd->res))
		return -ENOMEM;
	release_now_if_fixed(release_restrack, &pd->res);
	ib_dealloc_pd(pd);
	return 0;
}

static void release_driver_mr(void *data)
{
	struct ib_mr *mr = data;

	mr->device->ops.dereg_mr(mr, NULL);
}

/* An MR that the core never sees holds the driver's own reference on the PD. */
static noinline int hang_rxe(struct ib_device *dev)
{
	struct ib_pd *pd = make_pd(dev);
	struct ib_mr *mr;

	if (IS_ERR(pd))
		return PTR_ERR(pd);
	mr = dev->ops.get_dma_mr(pd, IB_ACCESS_LOCAL_WRITE);
	if (IS_ERR(mr))
		return PTR_ERR(mr);
	mr->device = dev;
	mr->pd = pd;
	release_now_if_fixed(release_driver_mr, mr);
	ib_dealloc_pd(pd);
	return 0;
}

static void release_mad(void *mad)
{
	ib_free_send_mad(mad);
}

static void mad_sent(struct ib_mad_agent *agent, struct ib_mad_send_wc *wc)
{
}

static noinline struct ib_mad_send_buf *prepare_mad(struct ib_mad_agent *agent)
{
	return NO_TAIL_CALL(ib_create_send_mad(agent, 1, 0, 0, IB_MGMT_MAD_HDR, IB_MGMT_MAD_DATA,
					       GFP_KERNEL, IB_MGMT_BASE_VERSION));
}

static noinline int hang_mad_agent(struct ib_device *dev)
{
	struct ib_mad_send_buf *mad;
	struct ib_mad_agent *agent;

	agent = ib_register_mad_agent(dev, PORT, IB_QPT_GSI, NULL, 0, mad_sent, NULL, NULL, 0);
	if (IS_ERR(agent))
		return PTR_ERR(agent);
	mad = prepare_mad(agent);
	if (IS_ERR(mad))
		return PTR_ERR(mad);
	release_now_if_fixed(release_mad, mad);
	ib_unregister_mad_agent(agent);
	return 0;
}

/* One id's handler blocks rdma_cm's ordered queue, on which work holds a second id. */
static int hang_rdma_cm_id(struct ib_device *dev)
{
	struct endpoint *blocker = make_endpoint();
	struct endpoint *victim = make_endpoint();
	int err;

	if (IS_ERR(blocker))
		return PTR_ERR(blocker);
	blocker->blocks = true;
	err = endpoint_resolve_addr(victim, dev, LISTEN_PORT) ?:
	      endpoint_resolve(blocker, dev, LISTEN_PORT) ?:
	      rdma_resolve_route(victim->id, CM_TIMEOUT_MS);
	if (err)
		return err;
	release_endpoint(victim);
	release_endpoint(blocker);
	return 0;
}

static DECLARE_COMPLETION(request_arrived);

static int listener_event(struct ib_cm_id *id, const struct ib_cm_event *event)
{
	complete(&request_arrived);
	block_unless_fixed();
	return -ECONNREFUSED;
}

/* A request holds its listener for as long as the handler runs. */
static int hang_ib_cm_id(struct ib_device *dev)
{
	struct ib_cm_id *listener = ib_create_cm_id(dev, listener_event, NULL);
	struct rdma_conn_param param = { .qp_num = 100 };
	struct endpoint *peer = make_endpoint();
	int err;

	if (IS_ERR(listener))
		return PTR_ERR(listener);
	err = ib_cm_listen(listener, cpu_to_be64((RDMA_PS_TCP << 16) + LISTEN_PORT)) ?:
	      endpoint_resolve(peer, dev, LISTEN_PORT) ?:
	      rdma_connect(peer->id, &param);
	if (err)
		return err;
	wait_for_completion(&request_arrived);
	ib_destroy_cm_id(listener);
	release_endpoint(peer);
	return 0;
}

/* This one returns. The id ignores the device's removal, and that is what waits. */
static int keep_bound_cm_id(struct ib_device *dev)
{
	struct endpoint *endpoint = make_endpoint();
	int err = endpoint_resolve_addr(endpoint, dev, LISTEN_PORT);

	if (!err)
		at_teardown_if_fixed(release_endpoint, endpoint);
	return err;
}

static DECLARE_COMPLETION(removal_began);
static struct ib_device *slow_device;

static int slow_add(struct ib_device *dev)
{
	return dev == slow_device ? 0 : -ENODEV;
}

static void slow_remove(struct ib_device *dev, void *data)
{
	complete(&removal_began);
	block_unless_fixed();
}

/* Waits for the test to remove the device, then unregisters a client that is still removing. */
static int hang_client(struct ib_device *dev)
{
	struct ib_client client = { .name = "slow", .add = slow_add, .remove = slow_remove };
	int err;

	slow_device = dev;
	err = ib_register_client(&client);
	if (err)
		return err;
	pr_info("faulty_ulp: waiting for %s to go\n", dev_name(&dev->dev));
	wait_for_completion(&removal_began);
	ib_unregister_client(&client);
	return 0;
}

static void wait_until_fixed(void *unused)
{
	while (!READ_ONCE(fixed))
		msleep(20);
}

/* This one returns. What hangs is this module's own remove, when "rescue" may have gone already. */
static noinline int block_own_remove(struct ib_device *dev)
{
	int err = PTR_ERR_OR_ZERO(KEEP(pd, dev));

	at_teardown(wait_until_fixed, NULL);
	return err;
}

static void block_queue(struct work_struct *work)
{
	block_unless_fixed();
}

static void flush_blocker(void *work)
{
	if (fixed)
		flush_work(work);
}

/* This one returns. Removing a device flushes the core's queue, on which this work blocks. */
static int block_core_queue(struct ib_device *dev)
{
	static DECLARE_WORK(work, block_queue);

	queue_work(ib_wq, &work);
	at_teardown(flush_blocker, &work);
	return 0;
}

const struct scenario wait_scenarios[] = {
	SCENARIO(hang_restrack),
	SCENARIO(hang_rxe),
	SCENARIO(hang_mad_agent),
	SCENARIO(hang_rdma_cm_id),
	SCENARIO(hang_ib_cm_id),
	SCENARIO(keep_bound_cm_id),
	SCENARIO(hang_client),
	SCENARIO(block_own_remove),
	SCENARIO(block_core_queue),
	{}
};
