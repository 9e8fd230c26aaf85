// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: unacked cq|async|cm|idle [--fixed]
 *
 * Takes events and does not acknowledge them all, so that a second thread hangs
 * in the library's destroy. Says "ready" before that. With --fixed the destroy
 * returns, and the program stays. idle only waits for events of each kind.
 */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>

#include "verbs.h"

static bool fixed;
static struct ibv_cq *doomed_cq;
static struct rdma_cm_id *doomed_id;

static void *destroy(void *unused)
{
	pthread_setname_np(pthread_self(), "closer");
	if (doomed_cq)
		ibv_destroy_cq(doomed_cq);
	if (doomed_id)
		rdma_destroy_id(doomed_id);
	return NULL;
}

static void move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state, .port_num = PORT };
	int rest = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;

	if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | (state == IBV_QPS_INIT ? rest : 0)))
		errx(2, "cannot modify the QP");
}

/* A receive that is flushed completes without a peer. */
static void complete_once(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp *qp = make_qp(pd, cq, NULL);
	struct ibv_recv_wr request = {}, *bad;
	struct ibv_wc completion;
	void *unused;

	move_to(qp, IBV_QPS_INIT);
	if (ibv_req_notify_cq(cq, 0) || ibv_post_recv(qp, &request, &bad))
		errx(2, "cannot post");
	move_to(qp, IBV_QPS_ERR);
	if (ibv_get_cq_event(cq->channel, &cq, &unused))
		err(2, "no completion event");
	ibv_poll_cq(cq, 1, &completion);
	ibv_destroy_qp(qp);
}

static void acknowledge_on_wrong_cq(struct ibv_pd *pd)
{
	struct ibv_comp_channel *channel = need(ibv_create_comp_channel(pd->context), "channel");
	struct ibv_cq *sends = need(ibv_create_cq(pd->context, 4, NULL, channel, 0), "CQ");

	doomed_cq = need(ibv_create_cq(pd->context, 4, NULL, channel, 0), "CQ"); /* cq */
	for (int i = 0; i < 3; i++) {
		complete_once(pd, doomed_cq);
		ibv_ack_cq_events(fixed || i == 0 ? doomed_cq : sends, 1);
	}
}

/* A CQ that overflows raises an asynchronous event. */
static void keep_async_event(struct ibv_pd *pd)
{
	struct ibv_cq *cq = need(ibv_create_cq(pd->context, 1, NULL, NULL, 0), "CQ"); /* async */
	struct ibv_recv_wr request = {}, *bad;
	struct ibv_async_event event;

	for (int i = 0; i <= cq->cqe; i++) {
		struct ibv_qp *qp = make_qp(pd, cq, NULL);

		move_to(qp, IBV_QPS_INIT);
		ibv_post_recv(qp, &request, &bad);
		move_to(qp, IBV_QPS_ERR);
		usleep(200000);
		ibv_destroy_qp(qp);
	}
	if (ibv_get_async_event(pd->context, &event) || event.event_type != IBV_EVENT_CQ_ERR)
		errx(2, "the CQ did not overflow");
	if (fixed)
		ibv_ack_async_event(&event);
	doomed_cq = cq;
}

static void keep_cm_event(void)
{
	struct rdma_event_channel *channel = need(rdma_create_event_channel(), "channel");
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct rdma_cm_event *event;

	inet_pton(AF_INET, getenv("ADDRESS") ?: "192.0.2.1", &address.sin_addr);
	if (rdma_create_id(channel, &doomed_id, NULL, RDMA_PS_TCP) || /* cm */
	    rdma_resolve_addr(doomed_id, NULL, (struct sockaddr *)&address, 2000) ||
	    rdma_get_cm_event(channel, &event))
		err(2, "cannot resolve the address");
	if (fixed)
		rdma_ack_cm_event(event);
}

static void *await_completion(void *context)
{
	struct ibv_comp_channel *channel = need(ibv_create_comp_channel(context), "channel");
	struct ibv_cq *cq = need(ibv_create_cq(context, 4, NULL, channel, 0), "CQ");

	/* This event stays unacknowledged, which is allowed until the destroy. */
	complete_once(make_pd(context), cq);
	ibv_destroy_cq(make_cq(context));
	ibv_get_cq_event(channel, &cq, &context);
	return NULL;
}

static void *await_async_event(void *context)
{
	struct ibv_async_event event;

	ibv_get_async_event(context, &event);
	return NULL;
}

static void *await_cm_event(void *unused)
{
	struct rdma_cm_event *event;

	rdma_get_cm_event(need(rdma_create_event_channel(), "channel"), &event);
	return NULL;
}

/* Sleeps on a condition, as a destroy does, right after a destroy that had events. */
static void *await_work(void *context)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
	struct ibv_comp_channel *channel = need(ibv_create_comp_channel(context), "channel");
	struct ibv_cq *cq = need(ibv_create_cq(context, 4, NULL, channel, 0), "CQ");

	complete_once(make_pd(context), cq);
	ibv_ack_cq_events(cq, 1);
	pthread_mutex_lock(&lock);
	ibv_destroy_cq(cq);
	pthread_cond_wait(&work, &lock);
	return NULL;
}

static pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, function, argument))
		errx(2, "cannot make a thread");
	return thread;
}

int main(int argc, char **argv)
{
	struct ibv_context *context = open_device();
	const char *mode = argv[1] ?: "";
	pthread_t closer;

	fixed = argc > 2 && !strcmp(argv[2], "--fixed");
	if (!strcmp(mode, "cq")) {
		acknowledge_on_wrong_cq(make_pd(context));
	} else if (!strcmp(mode, "async")) {
		keep_async_event(make_pd(context));
	} else if (!strcmp(mode, "cm")) {
		keep_cm_event();
	} else if (!strcmp(mode, "idle")) {
		start(await_completion, context);
		start(await_async_event, context);
		start(await_cm_event, NULL);
		start(await_work, context);
	} else {
		errx(2, "no such mode");
	}
	closer = start(destroy, NULL);
	if (fixed)
		pthread_join(closer, NULL);
	hold();
}
