// SPDX-License-Identifier: GPL-2.0
/* The verbs of fake0. */

#include <linux/delay.h>
#include <linux/module.h>
#include <rdma/ib_umem.h>

#include "fake.h"

/* The QP that last went into the error state, and a request of its that has yet to be flushed. */
static struct ib_qp *flushing;
static struct ib_cqe *unflushed;

static int fake_query_device(struct ib_device *dev, struct ib_device_attr *attr,
			     struct ib_udata *udata)
{
	attr->max_cqe = SZ_4K;
	attr->max_send_sge = 2;
	attr->max_recv_sge = 2;
	attr->max_srq_sge = 1;
	attr->max_fast_reg_page_list_len = 1;
#ifdef LACKS_KERNEL_CAP_FLAGS
	attr->device_cap_flags = IB_DEVICE_LOCAL_DMA_LKEY;
#else
	attr->kernel_cap_flags = IBK_LOCAL_DMA_LKEY;
#endif
	return 0;
}

static int fake_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

static int fake_xrcd(struct ib_xrcd *xrcd, struct ib_udata *udata)
{
	return 0;
}

static int fake_create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr)
{
	cq->cqe = attr->cqe;
	return 0;
}

static int fake_destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	return 0;
}

static int fake_create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	static atomic_t last_number = ATOMIC_INIT(1);

	if (attr->qp_type == IB_QPT_SMI || attr->qp_type == IB_QPT_GSI)
		qp->qp_num = attr->qp_type == IB_QPT_GSI;
	else
		qp->qp_num = one_qp_number ? SZ_1M : atomic_inc_return(&last_number);
	ask_firmware("create_qp");
	if (slow_ms)
		msleep(slow_ms);
	return 0;
}

#ifdef LACKS_QP_ALLOCATED_BY_CORE
static struct ib_qp *fake_alloc_qp(struct ib_pd *pd, struct ib_qp_init_attr *attr,
				   struct ib_udata *udata)
{
	struct ib_qp *qp = kzalloc_obj(*qp);

	if (!qp)
		return ERR_PTR(-ENOMEM);
	fake_create_qp(qp, attr, udata);
	return qp;
}
#endif

static int fake_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			  struct ib_udata *udata)
{
	if (mask & IB_QP_STATE && attr->qp_state == IB_QPS_ERR)
		WRITE_ONCE(flushing, qp);
	ask_firmware("modify_qp");
	return 0;
}

static int fake_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	ask_firmware("destroy_qp");
	cmpxchg(&flushing, qp, NULL);
#ifdef LACKS_QP_ALLOCATED_BY_CORE
	kfree(qp);
#endif
	return 0;
}

static int fake_create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *attr, struct ib_udata *udata)
{
	return 0;
}

static int fake_destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

static int fake_create_srq(struct ib_srq *srq, struct ib_srq_init_attr *attr,
			   struct ib_udata *udata)
{
	return 0;
}

static int fake_destroy_srq(struct ib_srq *srq, struct ib_udata *udata)
{
	return 0;
}

static struct ib_wq *fake_create_wq(struct ib_pd *pd, struct ib_wq_init_attr *attr,
				    struct ib_udata *udata)
{
	return kzalloc(sizeof(struct ib_wq), GFP_KERNEL) ?: ERR_PTR(-ENOMEM);
}

static int fake_destroy_wq(struct ib_wq *wq, struct ib_udata *udata)
{
	kfree(wq);
	return 0;
}

struct fake_mr {
	struct ib_mr ib;
	struct ib_umem *umem;
};

static struct ib_mr *fake_dma_mr(struct ib_pd *pd, int access)
{
	struct fake_mr *mr = kzalloc_obj(*mr);

	return mr ? &mr->ib : ERR_PTR(-ENOMEM);
}

static struct ib_mr *fake_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_sg)
{
	return fake_dma_mr(pd, 0);
}

static struct ib_mr *fake_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access)
{
	struct ib_mr *mr = fake_dma_mr(pd, access);
	struct ib_umem *umem;

	if (IS_ERR(mr) || !gpu_memory)
		return mr;
#ifndef LACKS_PEER_MEMORY
	umem = ib_umem_get_peer(pd->device, start, length, access, 0);
#elif defined(LACKS_UMEM_GET_VA)
	umem = ib_umem_get(pd->device, start, length, access);
#else
	umem = ib_umem_get_va(pd->device, start, length, access);
#endif
	/* The adapter refuses a large region only after its memory has been pinned. */
	if (!IS_ERR(umem) && length > SZ_4M) {
		if (!forgets("umem"))
			ib_umem_release(umem);
		kfree(mr);
		return ERR_PTR(-ENOMEM);
	}
	if (!IS_ERR(umem))
		container_of(mr, struct fake_mr, ib)->umem = umem;
	return mr;
}

static int fake_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	ask_firmware("dereg_mr");
	if (slow_ms)
		msleep(slow_ms);
	ib_umem_release(container_of(mr, struct fake_mr, ib)->umem);
	kfree(mr);
	return 0;
}

/* A signalled request completes before the next is looked at. LSO and datagrams are refused. */
static int fake_post_send(struct ib_qp *qp, const struct ib_send_wr *wr,
			  const struct ib_send_wr **bad)
{
	for (const struct ib_send_wr *next; wr; wr = next) {
		struct ib_wc wc = { .wr_cqe = wr->wr_cqe, .qp = qp };

		next = wr->next;
		if (wr->opcode == IB_WR_LSO || qp->qp_type != IB_QPT_RC) {
			*bad = wr;
			return -EINVAL;
		}
		if (qp == READ_ONCE(flushing))
			WRITE_ONCE(unflushed, wr->wr_cqe);
		else if (wr->send_flags & IB_SEND_SIGNALED)
			wr->wr_cqe->done(qp->send_cq, &wc);
	}
	return 0;
}

static int fake_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad)
{
	return 0;
}

static int fake_post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr,
			      const struct ib_recv_wr **bad)
{
	return 0;
}

static int fake_poll_cq(struct ib_cq *cq, int entries, struct ib_wc *wc)
{
	if (!READ_ONCE(unflushed))
		return 0;
	*wc = (struct ib_wc){
		.wr_cqe = xchg(&unflushed, NULL), .qp = flushing, .status = IB_WC_WR_FLUSH_ERR,
	};
	return 1;
}

static int fake_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	return 0;
}

const struct ib_device_ops fake_verbs = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,

	.alloc_mr = fake_alloc_mr,
	.alloc_pd = fake_pd,
	.alloc_ucontext = fake_alloc_context,
	.alloc_xrcd = fake_xrcd,
	.create_ah = fake_create_ah,
	.create_cq = ANY_KERNEL(fake_create_cq),
	.create_srq = fake_create_srq,
	.create_wq = fake_create_wq,
	.dealloc_pd = fake_pd,
	.dealloc_ucontext = fake_dealloc_context,
	.dealloc_xrcd = fake_xrcd,
	.dereg_mr = fake_dereg_mr,
	.destroy_ah = fake_destroy_ah,
	.destroy_cq = fake_destroy_cq,
	.destroy_qp = fake_destroy_qp,
	.destroy_srq = fake_destroy_srq,
	.destroy_wq = fake_destroy_wq,
	.get_dma_mr = fake_dma_mr,
	.mmap = fake_mmap,
	.mmap_free = fake_free_mapping,
	.modify_qp = fake_modify_qp,
	.poll_cq = fake_poll_cq,
	.post_recv = fake_post_recv,
	.post_send = fake_post_send,
	.post_srq_recv = fake_post_srq_recv,
	.query_device = fake_query_device,
	.reg_user_mr = ANY_KERNEL(fake_user_mr),
	.req_notify_cq = fake_notify_cq,

	.size_ib_ah = sizeof(struct ib_ah),
	.size_ib_cq = sizeof(struct ib_cq),
	.size_ib_pd = sizeof(struct ib_pd),
	.size_ib_srq = sizeof(struct ib_srq),
	.size_ib_ucontext = sizeof(struct fake_context),
	.size_ib_xrcd = sizeof(struct ib_xrcd),

#ifdef LACKS_QP_ALLOCATED_BY_CORE
	.create_qp = fake_alloc_qp,
#else
	.create_qp = fake_create_qp,
	.size_ib_qp = sizeof(struct ib_qp),
#endif
};
