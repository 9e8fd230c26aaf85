// SPDX-License-Identifier: GPL-2.0
/* Work that moves data or makes connections. It sleeps for what it awaits, and never polls. */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>

#include "workload.h"

#define MESSAGE 1024
#define BLOCK 4096

static struct ibv_mr *mr;
static struct ibv_qp *ends[2];
static char buffers[2][MESSAGE];
static struct rdma_event_channel *events;
static struct rdma_cm_id *listener;
static int disk;

void connect_qp(struct ibv_qp *qp, struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.ah_attr = own_address(context),
		.timeout = 14,
	};

	check(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			    IBV_QP_ACCESS_FLAGS), "initialise a QP");
	attr.qp_state = IBV_QPS_RTR;
	check(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
			    IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
			    IBV_QP_MIN_RNR_TIMER), "connect a QP");
	attr.qp_state = IBV_QPS_RTS;
	check(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
			    IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC),
	      "start a QP");
}

static void connect_ends(void)
{
	mr = need(ibv_reg_mr(pd, buffers, sizeof(buffers), IBV_ACCESS_LOCAL_WRITE), "MR");
	ends[0] = make_qp(pd, cq, NULL);
	ends[1] = make_qp(pd, cq, NULL);
	connect_qp(ends[0], ends[1]);
	connect_qp(ends[1], ends[0]);
	check(ibv_req_notify_cq(cq, 0), "arm the CQ");
}

static void complete_one(void)
{
	struct ibv_wc done;
	void *unused;

	while (ibv_poll_cq(cq, 1, &done) != 1) {
		check(ibv_get_cq_event(cq->channel, &cq, &unused), "wait for the CQ");
		ibv_ack_cq_events(cq, 1);
		check(ibv_req_notify_cq(cq, 0), "arm the CQ");
	}
	if (done.status)
		errx(2, "a transfer failed: %s", ibv_wc_status_str(done.status));
	if (done.opcode == IBV_WC_RECV && done.byte_len != MESSAGE)
		errx(2, "received %u bytes", done.byte_len);
}

static void transfer(int from, int to)
{
	struct ibv_sge source = { (uintptr_t)buffers[from], MESSAGE, mr->lkey };
	struct ibv_sge target = { (uintptr_t)buffers[to], MESSAGE, mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &target, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr *bad_send, send = {
		.sg_list = &source,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
	};

	check(ibv_post_recv(ends[to], &receive, &bad_receive), "post a receive");
	check(ibv_post_send(ends[from], &send, &bad_send), "post a send");
	complete_one();
	complete_one();
}

static void round_trip(void)
{
	transfer(0, 1);
	transfer(1, 0);
}

static struct rdma_cm_id *bound_id(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct rdma_cm_id *id;

	inet_pton(AF_INET, getenv("ADDRESS") ?: "192.0.2.1", &address.sin_addr);
	check(rdma_create_id(events, &id, NULL, RDMA_PS_TCP) ?:
	      rdma_bind_addr(id, (struct sockaddr *)&address), "bind an id");
	return id;
}

static void churn_id(void)
{
	check(rdma_destroy_id(bound_id()), "destroy an id");
}

static void start_listening(void)
{
	events = need(rdma_create_event_channel(), "event channel");
	listener = bound_id();
	check(rdma_listen(listener, 1), "listen");
	pd = make_pd(listener->verbs);
	cq = make_cq(listener->verbs);
}

static struct rdma_cm_id *await_event(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	check(rdma_get_cm_event(events, &event), "wait for an event");
	if (event->event != type)
		errx(2, "%s in place of %s", rdma_event_str(event->event), rdma_event_str(type));
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void give_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_RC,
	};

	check(rdma_create_qp(id, pd, &attr), "give an id a QP");
}

static void connect_ids(void)
{
	struct rdma_cm_id *ids[2];

	check(rdma_create_id(events, &ids[0], NULL, RDMA_PS_TCP) ?:
	      rdma_resolve_addr(ids[0], NULL, rdma_get_local_addr(listener), 2000), "resolve");
	await_event(RDMA_CM_EVENT_ADDR_RESOLVED);
	check(rdma_resolve_route(ids[0], 2000), "find a route");
	await_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
	give_qp(ids[0]);
	check(rdma_connect(ids[0], NULL), "connect");
	ids[1] = await_event(RDMA_CM_EVENT_CONNECT_REQUEST);
	give_qp(ids[1]);
	check(rdma_accept(ids[1], NULL), "accept");
	await_event(RDMA_CM_EVENT_ESTABLISHED);
	await_event(RDMA_CM_EVENT_ESTABLISHED);

	for (int end = 0; end < 2; end++) {
		check(rdma_disconnect(ids[end]), "disconnect");
		await_event(RDMA_CM_EVENT_DISCONNECTED);
	}
	for (int end = 0; end < 2; end++) {
		rdma_destroy_qp(ids[end]);
		check(rdma_destroy_id(ids[end]), "destroy an id");
	}
}

static void open_disk(void)
{
	disk = open(argument ?: "", O_RDONLY | O_DIRECT);
	check(disk < 0 ? -1 : 0, "open the disk");
}

static void read_block(void)
{
	static _Alignas(BLOCK) char block[BLOCK];

	check(pread(disk, block, BLOCK, 0) == BLOCK ? 0 : -1, "read");
}

static void open_ends(void)
{
	open_verbs();
	connect_ends();
}

const struct work traffic[] = {
	/* Sends 1 KiB from one QP to another and back. */
	{ "pingpong", open_ends, round_trip },
	/* Connects two CM ids with QPs, and takes them down again. */
	{ "cm_connect", start_listening, connect_ids },
	/* Binds a CM id to an address, and destroys it. */
	{ "cm_id_life", start_listening, churn_id },
	/* Reads 4 KiB past the page cache, from the disk that the argument names. */
	{ "disk_read", open_disk, read_block },
	{}
};
