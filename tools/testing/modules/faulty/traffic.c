// SPDX-License-Identifier: GPL-2.0
/* Known amounts of work, to be counted. The tests repeat these figures. */

#include "faulty.h"

#define ROUNDS 1000
#define FLUSHED_RECEIVES 3

static int with_qp(struct ib_device *dev, int (*work)(struct ib_qp *qp))
{
	struct ib_pd *pd = make_pd(dev);
	struct ib_cq *cq = make_cq(dev);
	struct ib_qp *qp = make_qp(pd, cq, NULL);
	int err;

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	err = work(qp);
	release_qp(qp);
	release_cq(cq);
	release_pd(pd);
	return err;
}

/* Each round chains a send of 3 MiB + 1 and a write of 100, and posts a receive of 100. */
static int post_rounds(struct ib_qp *qp)
{
	struct ib_sge big[] = { { .length = 3 * SZ_1M }, { .length = 1 } };
	struct ib_sge small = { .length = 100 };
	struct ib_rdma_wr write = {
		.wr = { .opcode = IB_WR_RDMA_WRITE, .sg_list = &small, .num_sge = 1 },
	};
	struct ib_send_wr send = {
		.next = &write.wr, .opcode = IB_WR_SEND, .sg_list = big, .num_sge = ARRAY_SIZE(big),
	};
	struct ib_recv_wr recv = { .sg_list = &small, .num_sge = 1 };
	struct ib_wc wc;
	int err = 0;

	for (int round = 0; round < ROUNDS && !err; round++)
		err = ib_post_send(qp, &send, NULL) ?:
		      ib_post_recv(qp, &recv, NULL) ?:
		      ib_req_notify_cq(qp->send_cq, IB_CQ_NEXT_COMP) ?:
		      ib_poll_cq(qp->send_cq, 1, &wc);
	return err;
}

/* For fake_hca only: the buffers do not exist. */
static int post_work(struct ib_device *dev)
{
	return with_qp(dev, post_rounds);
}

struct message {
	struct ib_cqe cqe;
	struct ib_send_wr wr;
};

/* As if its memory had been freed and used again. */
static void message_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct message *message = container_of(wc->wr_cqe, struct message, cqe);

	memset(message, POISON_FREE, sizeof(*message));
}

static int post_chain_with_bad_end(struct ib_qp *qp)
{
	struct ib_send_wr refused = { .opcode = IB_WR_LSO };
	struct message message = {
		.cqe.done = message_sent,
		.wr = { .next = &refused, .opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED },
	};

	message.wr.wr_cqe = &message.cqe;
	return ib_post_send(qp, &message.wr, NULL) == -EINVAL ? 0 : -EIO;
}

/* For fake_hca only. The first request has completed by the time that the second fails. */
static int post_in_part(struct ib_device *dev)
{
	return with_qp(dev, post_chain_with_bad_end);
}

static int poll_flushed(struct ib_qp *qp)
{
	struct ib_qp_attr init = { .qp_state = IB_QPS_INIT, .port_num = PORT };
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };
	struct ib_recv_wr recv = {};
	struct ib_wc wc;
	int err;

	err = ib_modify_qp(qp, &init,
			   IB_QP_STATE | IB_QP_PORT | IB_QP_PKEY_INDEX | IB_QP_ACCESS_FLAGS) ?:
	      ib_modify_qp(qp, &error, IB_QP_STATE);
	for (int i = 0; i < FLUSHED_RECEIVES && !err; i++) {
		err = ib_post_recv(qp, &recv, NULL);
		while (!err && !ib_poll_cq(qp->recv_cq, 1, &wc))
			schedule_timeout_uninterruptible(1);
	}
	return err;
}

static int flush_receives(struct ib_device *dev)
{
	return with_qp(dev, poll_flushed);
}

/* Makes the writer like a task that was being forked as ftrace started. */
static int lose_return_stack(struct ib_device *dev)
{
	if (current->curr_ret_stack)
		return -EBUSY;
	WRITE_ONCE(current->ret_stack, NULL);
	return 0;
}

const struct scenario traffic_scenarios[] = {
	SCENARIO(lose_return_stack),
	SCENARIO(post_work),
	SCENARIO(post_in_part),
	SCENARIO(flush_receives),
	{}
};
