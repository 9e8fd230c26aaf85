// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: healthy hold
 *        healthy churn|hoard pd|cq|qp|srq|mr|mw|ah|cm|all COUNT
 *
 * hold makes one object of each kind, with the QP connected to itself. hoard
 * makes COUNT of a kind. Both then say "ready" and wait for a signal. churn
 * makes and destroys an object COUNT times, after one PD and one CQ.
 */

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "verbs.h"

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

static struct rdma_cm_id *make_cm_id(void)
{
	static struct rdma_event_channel *channel;
	struct rdma_cm_id *id;

	channel = channel ?: need(rdma_create_event_channel(), "event channel");
	if (rdma_create_id(channel, &id, NULL, RDMA_PS_TCP))
		err(2, "cannot make the CM id");
	return id;
}

static void connect_to_self(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.ah_attr = own_address(context),
	};

	errno = ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			      IBV_QP_ACCESS_FLAGS);
	attr.qp_state = IBV_QPS_RTR;
	errno = errno ?: ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
				       IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	if (errno)
		err(2, "cannot connect the QP");
}

/* An older Soft-RoCE has none. */
static bool has_windows(void)
{
	struct ibv_device_attr attributes;

	return !ibv_query_device(context, &attributes) &&
	       attributes.device_cap_flags & IBV_DEVICE_MEM_WINDOW;
}

static void make_one_of_each(void)
{
	struct ibv_ah_attr own = own_address(context);
	struct sockaddr_in address = { .sin_family = AF_INET };

	memcpy(&address.sin_addr, &own.grh.dgid.raw[12], sizeof(address.sin_addr));
	if (rdma_bind_addr(make_cm_id(), (struct sockaddr *)&address))
		err(2, "cannot bind the CM id");
	connect_to_self(make_qp(pd, cq, make_srq(pd)));
	make_mr(pd);
	if (has_windows())
		make_mw(pd);
	make_ah(pd);
}

static bool make(const char *kind, bool keep)
{
	bool known = false;

#define KIND(name, create, destroy)					\
	do {								\
		if (!strcmp(kind, name) || !strcmp(kind, "all")) {	\
			void *object = (create);			\
									\
			if (!keep && destroy(object))			\
				errx(2, "cannot destroy a %s", kind);	\
			known = true;					\
		}							\
	} while (0)

	KIND("pd", make_pd(context), ibv_dealloc_pd);
	KIND("cq", make_cq(context), ibv_destroy_cq);
	KIND("qp", make_qp(pd, cq, NULL), ibv_destroy_qp);
	KIND("srq", make_srq(pd), ibv_destroy_srq);
	KIND("mr", make_mr(pd), ibv_dereg_mr);
	if (strcmp(kind, "all") || has_windows())
		KIND("mw", make_mw(pd), ibv_dealloc_mw);
	KIND("ah", make_ah(pd), ibv_destroy_ah);
	KIND("cm", make_cm_id(), rdma_destroy_id);
	return known;
}

int main(int argc, char **argv)
{
	bool holds = argc == 2 && !strcmp(argv[1], "hold");
	bool hoards = argc == 4 && !strcmp(argv[1], "hoard");
	bool churns = argc == 4 && !strcmp(argv[1], "churn");

	if (!holds && !hoards && !churns)
		errx(2, "usage: healthy hold | healthy churn|hoard KIND COUNT");
	context = open_device();
	pd = make_pd(context);
	cq = make_cq(context);
	if (holds)
		make_one_of_each();
	for (long count = holds ? 0 : atol(argv[3]); count > 0; count--)
		if (!make(argv[2], hoards))
			errx(2, "there is no kind %s", argv[2]);
	if (!churns)
		hold();
	return ibv_destroy_cq(cq) || ibv_dealloc_pd(pd) || ibv_close_device(context);
}
