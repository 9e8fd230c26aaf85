// SPDX-License-Identifier: GPL-2.0
/*
 * The RDMA device fake0, whose verbs succeed and do nothing. Unlike Soft-RoCE
 * it has XRCDs and WQs, frees a PD that is in use, and posts any length at once.
 */

#include <linux/module.h>
#include <rdma/ib_verbs.h>

struct fake_hca {
	struct ib_device ib;
};

static struct fake_hca *hca;

static bool disassociates;
module_param(disassociates, bool, 0444);
MODULE_PARM_DESC(disassociates, "Cut processes off at removal, as a move between namespaces needs");

/* For a verb whose prototype differs between kernels, only in arguments that it does not use. */
#define ANY_KERNEL(verb) ((void *)(verb))

static int fake_query_device(struct ib_device *dev, struct ib_device_attr *attr,
			     struct ib_udata *udata)
{
	attr->max_cqe = SZ_4K;
	attr->max_send_sge = 2;
	attr->max_recv_sge = 2;
#ifdef LACKS_KERNEL_CAP_FLAGS
	attr->device_cap_flags = IB_DEVICE_LOCAL_DMA_LKEY;
#else
	attr->kernel_cap_flags = IBK_LOCAL_DMA_LKEY;
#endif
	return 0;
}

static int fake_query_port(struct ib_device *dev, u32 port, struct ib_port_attr *attr)
{
	attr->state = IB_PORT_ACTIVE;
	attr->gid_tbl_len = 2;
	return 0;
}

static int fake_port_immutable(struct ib_device *dev, u32 port, struct ib_port_immutable *info)
{
	info->gid_tbl_len = 2;
	return 0;
}

static int fake_query_gid(struct ib_device *dev, u32 port, int index, union ib_gid *gid)
{
	*gid = (union ib_gid){ .raw = { 0xfe, 0x80, [15] = index + 1 } };
	return 0;
}

static int fake_alloc_context(struct ib_ucontext *context, struct ib_udata *udata)
{
	return 0;
}

static void fake_dealloc_context(struct ib_ucontext *context)
{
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

	qp->qp_num = atomic_inc_return(&last_number);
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
	return 0;
}

static int fake_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
#ifdef LACKS_QP_ALLOCATED_BY_CORE
	kfree(qp);
#endif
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

static struct ib_mr *fake_dma_mr(struct ib_pd *pd, int access)
{
	return kzalloc(sizeof(struct ib_mr), GFP_KERNEL) ?: ERR_PTR(-ENOMEM);
}

static struct ib_mr *fake_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_sg)
{
	return fake_dma_mr(pd, 0);
}

static struct ib_mr *fake_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access)
{
	return fake_dma_mr(pd, access);
}

static int fake_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	kfree(mr);
	return 0;
}

/* A signalled request completes before the next is looked at. An LSO request is refused. */
static int fake_post_send(struct ib_qp *qp, const struct ib_send_wr *wr,
			  const struct ib_send_wr **bad)
{
	for (const struct ib_send_wr *next; wr; wr = next) {
		struct ib_wc wc = { .wr_cqe = wr->wr_cqe, .qp = qp };

		next = wr->next;
		if (wr->opcode == IB_WR_LSO) {
			*bad = wr;
			return -EINVAL;
		}
		if (wr->send_flags & IB_SEND_SIGNALED)
			wr->wr_cqe->done(qp->send_cq, &wc);
	}
	return 0;
}

static int fake_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad)
{
	return 0;
}

static int fake_poll_cq(struct ib_cq *cq, int entries, struct ib_wc *wc)
{
	return 0;
}

static int fake_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	return 0;
}

static const struct ib_device_ops fake_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,

	.alloc_mr = fake_alloc_mr,
	.alloc_pd = fake_pd,
	.alloc_ucontext = fake_alloc_context,
	.alloc_xrcd = fake_xrcd,
	.create_cq = ANY_KERNEL(fake_create_cq),
	.create_srq = fake_create_srq,
	.create_wq = fake_create_wq,
	.dealloc_pd = fake_pd,
	.dealloc_ucontext = fake_dealloc_context,
	.dealloc_xrcd = fake_xrcd,
	.dereg_mr = fake_dereg_mr,
	.destroy_cq = fake_destroy_cq,
	.destroy_qp = fake_destroy_qp,
	.destroy_srq = fake_destroy_srq,
	.destroy_wq = fake_destroy_wq,
	.get_dma_mr = fake_dma_mr,
	.get_port_immutable = ANY_KERNEL(fake_port_immutable),
	.modify_qp = fake_modify_qp,
	.poll_cq = fake_poll_cq,
	.post_recv = fake_post_recv,
	.post_send = fake_post_send,
	.query_device = fake_query_device,
	.query_gid = ANY_KERNEL(fake_query_gid),
	.query_port = ANY_KERNEL(fake_query_port),
	.reg_user_mr = ANY_KERNEL(fake_user_mr),
	.req_notify_cq = fake_notify_cq,

	.size_ib_cq = sizeof(struct ib_cq),
	.size_ib_pd = sizeof(struct ib_pd),
	.size_ib_srq = sizeof(struct ib_srq),
	.size_ib_ucontext = sizeof(struct ib_ucontext),
	.size_ib_xrcd = sizeof(struct ib_xrcd),

#ifdef LACKS_QP_ALLOCATED_BY_CORE
	.create_qp = fake_alloc_qp,
#else
	.create_qp = fake_create_qp,
	.size_ib_qp = sizeof(struct ib_qp),
#endif
};

static int __init fake_init(void)
{
	int err;

	hca = ib_alloc_device(fake_hca, ib);
	if (!hca)
		return -ENOMEM;
	hca->ib.node_type = RDMA_NODE_UNSPECIFIED;
	hca->ib.phys_port_cnt = 1;
	hca->ib.num_comp_vectors = 1;
#ifdef LACKS_UVERBS_DEFAULT_MASK
	hca->ib.uverbs_cmd_mask = ~0ULL;
	hca->ib.uverbs_ex_cmd_mask = ~0ULL;
#endif
	ib_set_device_ops(&hca->ib, &fake_ops);
	if (disassociates)
		hca->ib.ops.disassociate_ucontext = fake_dealloc_context;
	err = ib_register_device(&hca->ib, "fake0", NULL);
	if (err)
		ib_dealloc_device(&hca->ib);
	return err;
}
module_init(fake_init);

static void __exit fake_exit(void)
{
	ib_unregister_device(&hca->ib);
	ib_dealloc_device(&hca->ib);
}
module_exit(fake_exit);

MODULE_DESCRIPTION("An RDMA device that does nothing");
MODULE_LICENSE("GPL");
