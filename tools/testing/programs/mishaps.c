// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: mishaps group|stale-key|reg-mr|create-cq|modify-qp|reject [--fixed] [--hold]
 *
 * Each does one thing that fails, and exits with 1 if it did. --fixed runs the
 * corrected twin. --hold stays alive afterwards.
 */

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "verbs.h"

#define WRITABLE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

static bool fixed;

static bool destroy_member(struct ibv_pd *pd)
{
	union ibv_gid group = { .raw = { 0xff, 0x0e, [10] = 0xff, 0xff, 239, 1, 2, 3 } };
	struct ibv_cq *cq = make_cq(pd->context);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_UD,
	};
	struct ibv_qp *qp = need(ibv_create_qp(pd, &attr), "QP");

	if (ibv_attach_mcast(qp, &group, 0xc001)) /* attach */
		errx(2, "cannot attach");
	if (fixed)
		ibv_detach_mcast(qp, &group, 0xc001);
	return ibv_destroy_qp(qp);
}

static void connect_to(struct ibv_qp *qp, struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qp_access_flags = WRITABLE,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.ah_attr = own_address(qp->context),
		.timeout = 18,
		.retry_cnt = 7,
	};
	int failed = ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				   IBV_QP_ACCESS_FLAGS);

	attr.qp_state = IBV_QPS_RTR;
	failed |= ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
				IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				IBV_QP_MIN_RNR_TIMER);
	attr.qp_state = IBV_QPS_RTS;
	failed |= ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
	if (failed)
		errx(2, "cannot connect the QP");
}

/* Prints the key, as the log of a real program would. */
static bool write_with_stale_key(struct ibv_pd *pd)
{
	static char window[64];
	struct ibv_mr *source = make_mr(pd);
	struct ibv_mr *target = ibv_reg_mr(pd, window, sizeof(window), WRITABLE); /* window */
	struct ibv_cq *cq = make_cq(pd->context);
	struct ibv_qp *writer = make_qp(pd, cq, NULL), *reader = make_qp(pd, cq, NULL);
	struct ibv_sge data = { (uintptr_t)source->addr, 8, source->lkey };
	struct ibv_send_wr *bad, request = {
		.sg_list = &data,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)window, target->rkey },
	};
	struct ibv_wc completion;

	fprintf(stderr, "rkey=%#x\n", target->rkey);
	connect_to(writer, reader);
	connect_to(reader, writer);
	if (!fixed)
		ibv_dereg_mr(target);
	if (ibv_post_send(writer, &request, &bad))
		errx(2, "cannot post");
	while (!ibv_poll_cq(cq, 1, &completion))
		usleep(10000);
	return completion.status != IBV_WC_SUCCESS;
}

static bool register_unmapped_memory(struct ibv_pd *pd)
{
	static char mapped[64];

	return !ibv_reg_mr(pd, fixed ? mapped : (void *)4096, 64, IBV_ACCESS_LOCAL_WRITE);
}

static bool create_huge_cq(struct ibv_pd *pd)
{
	return !ibv_create_cq(pd->context, fixed ? 4 : 1 << 30, NULL, NULL, 0);
}

static bool skip_a_state(struct ibv_pd *pd)
{
	struct ibv_qp *qp = make_qp(pd, make_cq(pd->context), NULL);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };

	if (!fixed)
		return ibv_modify_qp(qp, &attr, IBV_QP_STATE);
	connect_to(qp, qp);
	return false;
}

static struct rdma_cm_event next_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event, copy;

	if (rdma_get_cm_event(channel, &event))
		err(2, "no CM event");
	copy = *event;
	rdma_ack_cm_event(event);
	return copy;
}

static void give_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	if (rdma_create_qp(id, NULL, &attr))
		err(2, "cannot make the QP");
}

static bool connect_to_unwilling_server(struct ibv_pd *unused)
{
	struct rdma_event_channel *ours = need(rdma_create_event_channel(), "channel");
	struct rdma_event_channel *theirs = need(rdma_create_event_channel(), "channel");
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct rdma_cm_id *listener, *client, *server;

	inet_pton(AF_INET, getenv("ADDRESS") ?: "192.0.2.1", &address.sin_addr);
	if (rdma_create_id(theirs, &listener, NULL, RDMA_PS_TCP) || /* listener */
	    rdma_bind_addr(listener, (struct sockaddr *)&address) || rdma_listen(listener, 1) ||
	    rdma_create_id(ours, &client, NULL, RDMA_PS_TCP) || /* client */
	    rdma_resolve_addr(client, NULL, rdma_get_local_addr(listener), 2000))
		err(2, "cannot listen");
	next_event(ours);
	rdma_resolve_route(client, 2000);
	next_event(ours);
	give_qp(client);
	if (rdma_connect(client, NULL))
		err(2, "cannot connect");
	server = next_event(theirs).id;
	give_qp(server);
	if (fixed ? rdma_accept(server, NULL) : rdma_reject(server, NULL, 0)) /* server */
		err(2, "cannot answer");
	return next_event(ours).event != RDMA_CM_EVENT_ESTABLISHED;
}

static const struct {
	const char *name;
	bool (*fails)(struct ibv_pd *pd);
} modes[] = {
	{ "group", destroy_member },
	{ "stale-key", write_with_stale_key },
	{ "reg-mr", register_unmapped_memory },
	{ "create-cq", create_huge_cq },
	{ "modify-qp", skip_a_state },
	{ "reject", connect_to_unwilling_server },
	{}
};

int main(int argc, char **argv)
{
	bool stays = false, failed;
	int mode = 0;

	for (int i = 2; i < argc; i++) {
		fixed |= !strcmp(argv[i], "--fixed");
		stays |= !strcmp(argv[i], "--hold");
	}
	while (modes[mode].name && strcmp(modes[mode].name, argv[1] ?: ""))
		mode++;
	if (!modes[mode].name)
		errx(2, "no such mode");
	failed = modes[mode].fails(make_pd(open_device()));
	if (stays)
		hold();
	return failed;
}
