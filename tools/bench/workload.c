// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: workload qp_churn|pingpong BATCHES COUNT
 *
 * Prints the nanoseconds that each batch of COUNT operations took. qp_churn
 * creates and destroys a QP. pingpong sends 1 KiB from one QP to another and
 * back, and sleeps for each completion, so that no time goes in polling.
 */

#include <time.h>

#include "verbs.h"

#define MESSAGE 1024

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_qp *ends[2];
static char buffers[2][MESSAGE];

static void check(int error, const char *what)
{
	if (error)
		errx(2, "cannot %s: %s", what, strerror(error < 0 ? errno : error));
}

static void churn_qp(void)
{
	check(ibv_destroy_qp(make_qp(pd, cq, NULL)), "destroy a QP");
}

static void connect_qp(struct ibv_qp *qp, struct ibv_qp *peer)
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

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	bool churns = argc == 4 && !strcmp(argv[1], "qp_churn");
	bool pings = argc == 4 && !strcmp(argv[1], "pingpong");
	void (*operation)(void) = churns ? churn_qp : round_trip;
	struct ibv_comp_channel *channel;

	if (!churns && !pings)
		errx(2, "usage: workload qp_churn|pingpong BATCHES COUNT");
	context = open_device();
	pd = make_pd(context);
	channel = need(ibv_create_comp_channel(context), "completion channel");
	cq = need(ibv_create_cq(context, 4, NULL, channel, 0), "CQ");
	if (pings)
		connect_ends();
	for (long batch = atol(argv[2]); batch > 0; batch--) {
		long long start = now();

		for (long count = atol(argv[3]); count > 0; count--)
			operation();
		printf("%lld\n", now() - start);
	}
	return 0;
}
