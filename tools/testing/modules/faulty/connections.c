// SPDX-License-Identifier: GPL-2.0
/* What connections leave behind. */

#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>

#include "faulty.h"

#define CLOSED_PORT 9
#define POOLED_CQES 8

static int endpoint_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct endpoint *endpoint = id->context;

	endpoint->event = event->event;
	complete(&endpoint->changed);
	if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED && endpoint->blocks)
		block_unless_fixed();
	return 0;
}

noinline struct endpoint *make_endpoint(void)
{
	struct endpoint *endpoint = kzalloc(sizeof(*endpoint), GFP_KERNEL | __GFP_NOFAIL);

	init_completion(&endpoint->changed);
	endpoint->id = rdma_create_id(&init_net, endpoint_event, endpoint, RDMA_PS_TCP, IB_QPT_RC);
	return IS_ERR(endpoint->id) ? ERR_CAST(endpoint->id) : endpoint;
}

void release_endpoint(void *data)
{
	struct endpoint *endpoint = data;

	rdma_destroy_id(endpoint->id);
	kfree(endpoint);
}

int endpoint_wait(struct endpoint *endpoint, enum rdma_cm_event_type event)
{
	wait_for_completion(&endpoint->changed);
	return endpoint->event == event ? 0 : -EPROTO;
}

/* Aims at a port of the device's own address, which binds the id to the device. */
int endpoint_resolve_addr(struct endpoint *endpoint, struct ib_device *dev, u16 port)
{
	struct sockaddr_in6 address = {};
	union ib_gid gid;

	if (IS_ERR(endpoint) || rdma_query_gid(dev, PORT, address_gid(dev), &gid))
		return -ENODEV;
	rdma_gid2ip((struct sockaddr *)&address, &gid);
	/* Both families have their port in the same place. */
	address.sin6_port = htons(port);
	return rdma_resolve_addr(endpoint->id, NULL, (struct sockaddr *)&address, CM_TIMEOUT_MS) ?:
	       endpoint_wait(endpoint, RDMA_CM_EVENT_ADDR_RESOLVED);
}

int endpoint_resolve(struct endpoint *endpoint, struct ib_device *dev, u16 port)
{
	return endpoint_resolve_addr(endpoint, dev, port) ?:
	       rdma_resolve_route(endpoint->id, CM_TIMEOUT_MS) ?:
	       endpoint_wait(endpoint, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static void release_pooled_cq(void *cq)
{
	ib_cq_pool_put(cq, POOLED_CQES);
}

/* The fault: teardown destroys the CM id alone. ib_core made the CQ, and rdma_cm the QP. */
static noinline int open_connection(struct ib_device *dev)
{
	struct ib_qp_init_attr attr = {
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IB_QPT_RC,
	};
	struct endpoint *endpoint = make_endpoint();
	struct ib_pd *pd = make_pd(dev);
	struct ib_cq *cq;
	int err;

	cq = ib_cq_pool_get(dev, POOLED_CQES, 0, IB_POLL_WORKQUEUE);
	attr.send_cq = cq;
	attr.recv_cq = cq;
	err = PTR_ERR_OR_ZERO(pd) ?: PTR_ERR_OR_ZERO(cq) ?:
	      endpoint_resolve(endpoint, dev, CLOSED_PORT) ?:
	      rdma_create_qp(endpoint->id, pd, &attr);
	/* The twin has to be correct when the firmware fails a command, too. */
	if (!IS_ERR(pd))
		at_teardown_if_fixed(release_pd, pd);
	if (!IS_ERR(cq))
		at_teardown_if_fixed(release_pooled_cq, cq);
	if (!err)
		at_teardown_if_fixed(release_qp, endpoint->id->qp);
	if (!IS_ERR(endpoint))
		at_teardown(release_endpoint, endpoint);
	return err;
}

/* The fault: a rejected connect does not free the queue that was made for it. */
static noinline int connect_rejected(struct ib_device *dev)
{
	struct endpoint *endpoint = make_endpoint();
	struct rdma_conn_param param = {};
	struct ib_pd *pd = make_pd(dev);
	struct ib_cq *cq = make_cq(dev);
	struct ib_qp *qp = make_qp(pd, cq, NULL);
	int err;

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	param.qp_num = qp->qp_num;
	err = endpoint_resolve(endpoint, dev, CLOSED_PORT) ?:
	      rdma_connect(endpoint->id, &param) ?:
	      endpoint_wait(endpoint, RDMA_CM_EVENT_REJECTED);
	if (err)
		return err;
	release_endpoint(endpoint);
	if (fixed) {
		release_qp(qp);
		release_cq(cq);
		release_pd(pd);
	} else {
		at_rescue(release_pd, pd);
		at_rescue(release_cq, cq);
		at_rescue(release_qp, qp);
	}
	return 0;
}

/* The fault: a CM id that was never bound is forgotten. */
static int leak_cm(struct ib_device *dev)
{
	struct endpoint *endpoint = make_endpoint();

	if (IS_ERR(endpoint))
		return PTR_ERR(endpoint);
	at_teardown_if_fixed(release_endpoint, endpoint);
	return 0;
}

const struct scenario connection_scenarios[] = {
	SCENARIO(open_connection),
	SCENARIO(connect_rejected),
	SCENARIO(leak_cm),
	{}
};
