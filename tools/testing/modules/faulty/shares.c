// SPDX-License-Identifier: GPL-2.0
/* Objects that several users share: a pool of MRs, a PD, and a multicast group. */

#include <rdma/mr_pool.h>

#include "faulty.h"

static noinline struct ib_mr *borrow(struct ib_qp *qp)
{
	return NO_TAIL_CALL(ib_mr_pool_get(qp, &qp->rdma_mrs));
}

static noinline void finish_io(struct ib_qp *qp)
{
	ib_mr_pool_put(qp, &qp->rdma_mrs, borrow(qp));
	barrier();
}

/* The fault: a request that is cancelled keeps its MR. */
static noinline void cancel_io(struct ib_qp *qp)
{
	struct ib_mr *mr = borrow(qp);

	if (fixed)
		ib_mr_pool_put(qp, &qp->rdma_mrs, mr);
	barrier();
}

static noinline int keep_borrowed_mr(struct ib_device *dev)
{
	struct ib_pd *pd = make_pd(dev);
	struct ib_cq *cq = make_cq(dev);
	struct ib_qp *qp = make_qp(pd, cq, NULL);
	int err = PTR_ERR_OR_ZERO(qp);

	err = err ?: ib_mr_pool_init(qp, &qp->rdma_mrs, 8, IB_MR_TYPE_MEM_REG, 1, 0);
	if (err)
		return err;
	for (int i = 0; i < 50; i++) {
		if (i == 25)
			cancel_io(qp);
		finish_io(qp);
	}
	ib_mr_pool_destroy(qp, &qp->rdma_mrs);
	release_qp(qp);
	release_cq(cq);
	release_pd(pd);
	return 0;
}

struct shared_pd {
	struct ib_pd *pd;
	int users;
};

static noinline void put_share(struct shared_pd *shared)
{
	if (!--shared->users)
		ib_dealloc_pd(shared->pd);
	barrier();
}

/* The fault: a connection that failed before it took its share gives one back. */
static noinline void close_connection(struct shared_pd *shared, bool has_share)
{
	if (has_share || !fixed)
		put_share(shared);
	barrier();
}

static noinline int free_without_share(struct ib_device *dev)
{
	struct shared_pd shared = { make_pd(dev), 1 };
	struct ib_cq *cq = make_cq(dev);
	struct ib_qp *qp = make_qp(shared.pd, cq, NULL);

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	close_connection(&shared, false);
	/* A QP whose PD has gone cannot be touched again. */
	if (fixed) {
		release_qp(qp);
		release_cq(cq);
		close_connection(&shared, true);
	}
	return 0;
}

static union ib_gid group = { .raw = { 0xff, 0x0e, [15] = 0x42 } };

/* InfiniBand wants a multicast LID too. */
#define GROUP_LID 0xc001

static noinline int join_group(struct ib_qp *qp)
{
	return NO_TAIL_CALL(ib_attach_mcast(qp, &group, GROUP_LID));
}

/* The fault: the QP is destroyed before it has left its group. */
static noinline int stay_in_group(struct ib_device *dev)
{
	struct ib_pd *pd = make_pd(dev);
	struct ib_cq *cq = make_cq(dev);
	struct ib_qp *qp = make_qp_of_type(pd, cq, NULL, IB_QPT_UD);
	int err = PTR_ERR_OR_ZERO(qp) ?: join_group(qp);

	if (err)
		return err;
	if (!fixed)
		release_qp(qp);
	ib_detach_mcast(qp, &group, GROUP_LID);
	release_qp(qp);
	release_cq(cq);
	release_pd(pd);
	return 0;
}

const struct scenario share_scenarios[] = {
	SCENARIO(keep_borrowed_mr),
	SCENARIO(free_without_share),
	SCENARIO(stay_in_group),
	{}
};
