// SPDX-License-Identifier: GPL-2.0
/* Verbs objects that are leaked, destroyed too early, or miscounted. */

#include <linux/kprobes.h>
#include <rdma/ib_cache.h>

#include "faulty.h"

noinline struct ib_pd *make_pd(struct ib_device *dev)
{
	return NO_TAIL_CALL(ib_alloc_pd(dev, 0));
}

noinline struct ib_cq *make_cq(struct ib_device *dev)
{
	return NO_TAIL_CALL(ib_alloc_cq(dev, NULL, 16, 0, IB_POLL_DIRECT));
}

__always_inline struct ib_qp *make_qp_of_type(struct ib_pd *pd, struct ib_cq *cq,
					      struct ib_srq *srq, enum ib_qp_type type)
{
	struct ib_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 2, .max_recv_sge = 2 },
		.qp_type = type,
		.port_num = type == IB_QPT_SMI || type == IB_QPT_GSI ? PORT : 0,
	};

	if (IS_ERR(pd) || IS_ERR(cq) || IS_ERR(srq))
		return ERR_PTR(-ENOMEM);
	return NO_TAIL_CALL(ib_create_qp(pd, &attr));
}

noinline struct ib_qp *make_qp(struct ib_pd *pd, struct ib_cq *cq, struct ib_srq *srq)
{
	return make_qp_of_type(pd, cq, srq, IB_QPT_RC);
}

static noinline struct ib_srq *make_srq(struct ib_pd *pd, struct ib_cq *cq, struct ib_xrcd *xrcd)
{
	struct ib_srq_init_attr attr = {
		.attr = { .max_wr = 4, .max_sge = 1 },
		.srq_type = xrcd ? IB_SRQT_XRC : IB_SRQT_BASIC,
		.ext = { .cq = cq, .xrc.xrcd = xrcd },
	};

	if (IS_ERR(pd) || IS_ERR(cq) || IS_ERR(xrcd))
		return ERR_PTR(-ENOMEM);
	return NO_TAIL_CALL(ib_create_srq(pd, &attr));
}

noinline struct ib_mr *make_mr(struct ib_pd *pd)
{
	return IS_ERR(pd) ? ERR_CAST(pd) : NO_TAIL_CALL(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 1));
}

static noinline struct ib_ah *make_ah(struct ib_pd *pd)
{
	struct rdma_ah_attr attr = { .port_num = PORT };
	union ib_gid gid;

	if (IS_ERR(pd) || rdma_query_gid(pd->device, PORT, address_gid(pd->device), &gid))
		return ERR_PTR(-ENODEV);
	attr.type = rdma_ah_find_type(pd->device, PORT);
	rdma_ah_set_grh(&attr, &gid, 0, address_gid(pd->device), 1, 0);
	return NO_TAIL_CALL(rdma_create_ah(pd, &attr, RDMA_CREATE_AH_SLEEPABLE));
}

static noinline struct ib_xrcd *make_xrcd(struct ib_device *dev)
{
	return NO_TAIL_CALL(ib_alloc_xrcd_user(dev, NULL, NULL));
}

static noinline struct ib_wq *make_wq(struct ib_pd *pd, struct ib_cq *cq)
{
	struct ib_wq_init_attr attr = { .wq_type = IB_WQT_RQ, .max_wr = 4, .max_sge = 1, .cq = cq };

	if (IS_ERR(pd) || IS_ERR(cq))
		return ERR_PTR(-ENOMEM);
	return NO_TAIL_CALL(ib_create_wq(pd, &attr));
}

void release_pd(void *pd)
{
	ib_dealloc_pd(pd);
}

void release_cq(void *cq)
{
	ib_free_cq(cq);
}

void release_qp(void *qp)
{
	ib_destroy_qp(qp);
}

static void release_srq(void *srq)
{
	ib_destroy_srq(srq);
}

void release_mr(void *mr)
{
	ib_dereg_mr(mr);
}

static void release_ah(void *ah)
{
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
}

static void release_xrcd(void *xrcd)
{
	ib_dealloc_xrcd_user(xrcd, NULL);
}

static void release_wq(void *wq)
{
	ib_destroy_wq_user(wq, NULL);
}

/* The fault: teardown forgets the object, and so cannot free its parents either. */
static void *forget(release_fn release, void *object)
{
	if (!IS_ERR(object))
		at_teardown_if_fixed(release, object);
	return object;
}

#define FORGET(kind, ...) forget(release_##kind, make_##kind(__VA_ARGS__))

static int leak_pd(struct ib_device *dev)
{
	return PTR_ERR_OR_ZERO(FORGET(pd, dev));
}

static int leak_cq(struct ib_device *dev)
{
	return PTR_ERR_OR_ZERO(FORGET(cq, dev));
}

static int leak_qp(struct ib_device *dev)
{
	return PTR_ERR_OR_ZERO(FORGET(qp, FORGET(pd, dev), FORGET(cq, dev), NULL));
}

static noinline int leak_special_qps(struct ib_device *dev)
{
	struct ib_pd *pd = FORGET(pd, dev);
	struct ib_cq *cq = FORGET(cq, dev);

	return PTR_ERR_OR_ZERO(forget(release_qp, make_qp_of_type(pd, cq, NULL, IB_QPT_SMI))) ?:
	       PTR_ERR_OR_ZERO(forget(release_qp, make_qp_of_type(pd, cq, NULL, IB_QPT_GSI)));
}

static int leak_srq(struct ib_device *dev)
{
	return PTR_ERR_OR_ZERO(FORGET(srq, FORGET(pd, dev), NULL, NULL));
}

static int leak_mr(struct ib_device *dev)
{
	return PTR_ERR_OR_ZERO(FORGET(mr, FORGET(pd, dev)));
}

static int leak_ah(struct ib_device *dev)
{
	return PTR_ERR_OR_ZERO(FORGET(ah, FORGET(pd, dev)));
}

static int leak_xrcd(struct ib_device *dev)
{
	return PTR_ERR_OR_ZERO(FORGET(xrcd, dev));
}

static int leak_wq(struct ib_device *dev)
{
	return PTR_ERR_OR_ZERO(FORGET(wq, FORGET(pd, dev), FORGET(cq, dev)));
}

/* The fault: the parent is destroyed first, which the kernel refuses. */
static int destroy_pair(release_fn release_parent, void *parent,
			release_fn release_child, void *child)
{
	if (IS_ERR(child))
		return PTR_ERR(child);
	if (!fixed)
		release_parent(parent);
	release_child(child);
	release_parent(parent);
	return 0;
}

void *keep(release_fn release, void *object)
{
	if (!IS_ERR(object))
		at_teardown(release, object);
	return object;
}

static int busy_cq(struct ib_device *dev)
{
	struct ib_cq *cq = make_cq(dev);

	return destroy_pair(release_cq, cq, release_qp, make_qp(KEEP(pd, dev), cq, NULL));
}

static int busy_cq_by_wq(struct ib_device *dev)
{
	struct ib_cq *cq = make_cq(dev);

	return destroy_pair(release_cq, cq, release_wq, make_wq(KEEP(pd, dev), cq));
}

static int busy_srq(struct ib_device *dev)
{
	struct ib_pd *pd = KEEP(pd, dev);
	struct ib_srq *srq = make_srq(pd, NULL, NULL);

	return destroy_pair(release_srq, srq, release_qp, make_qp(pd, KEEP(cq, dev), srq));
}

static int busy_xrcd(struct ib_device *dev)
{
	struct ib_xrcd *xrcd = make_xrcd(dev);

	return destroy_pair(release_xrcd, xrcd,
			    release_srq, make_srq(KEEP(pd, dev), KEEP(cq, dev), xrcd));
}

/* The fault: the PD goes while its MR lives. Nothing can touch that MR again. */
static noinline int free_pd_in_use(struct ib_device *dev)
{
	struct ib_pd *pd = make_pd(dev);
	struct ib_mr *mr = make_mr(pd);

	if (IS_ERR(mr))
		return PTR_ERR(mr);
	if (fixed)
		ib_dereg_mr(mr);
	ib_dealloc_pd(pd);
	return 0;
}

/* The fault: a count is raised by hand, and not lowered. */
static int miscount(release_fn release, void *object, atomic_t *usecnt)
{
	if (IS_ERR(object))
		return PTR_ERR(object);
	atomic_add(2, usecnt);
	if (fixed)
		atomic_sub(2, usecnt);
	release(object);
	return 0;
}

static int miscount_pd(struct ib_device *dev)
{
	struct ib_pd *pd = make_pd(dev);

	return miscount(release_pd, pd, &pd->usecnt);
}

static int miscount_cq(struct ib_device *dev)
{
	struct ib_cq *cq = make_cq(dev);

	return miscount(release_cq, cq, &cq->usecnt);
}

#ifdef CONFIG_KPROBES
static struct ib_ah *hidden_ah;

static int destroy_in_handler(struct kprobe *probe, struct pt_regs *regs)
{
	struct ib_ah *ah = xchg(&hidden_ah, NULL);

	if (ah)
		rdma_destroy_ah(ah, 0);
	return 0;
}

/* No fault. No kretprobe fires within a kprobe's handler, so one on the destroy misses it. */
static int destroy_ah_unseen(struct ib_device *dev)
{
	struct kprobe probe = { .addr = (void *)make_pd, .pre_handler = destroy_in_handler };
	struct ib_ah *ah = make_ah(KEEP(pd, dev));
	int err = IS_ERR(ah) ? PTR_ERR(ah) : register_kprobe(&probe);

	if (err)
		return err;
	WRITE_ONCE(hidden_ah, ah);
	KEEP(pd, dev);
	unregister_kprobe(&probe);
	return 0;
}
#endif

const struct scenario object_scenarios[] = {
	SCENARIO(leak_pd),
	SCENARIO(leak_cq),
	SCENARIO(leak_qp),
	SCENARIO(leak_special_qps),
	SCENARIO(leak_srq),
	SCENARIO(leak_mr),
	SCENARIO(leak_ah),
	SCENARIO(leak_xrcd),
	SCENARIO(leak_wq),
	SCENARIO(busy_cq),
	SCENARIO(busy_cq_by_wq),
	SCENARIO(busy_srq),
	SCENARIO(busy_xrcd),
	SCENARIO(free_pd_in_use),
	SCENARIO(miscount_pd),
	SCENARIO(miscount_cq),
#ifdef CONFIG_KPROBES
	SCENARIO(destroy_ah_unseen),
#endif
	{}
};
