// SPDX-License-Identifier: GPL-2.0
/* The firmware's objects: how each kind is made, what it holds, and when it may be destroyed. */
#include "model.h"

/* Fields that only DEVX uses, which older kernels' headers leave out: offsets in bytes. */
#define CREATE_CQ_UMEM_OFFSET	0x50
#define CREATE_CQ_UMEM_ID	0x58
#define CREATE_MKEY_UMEM_ID	0x64
#define CREATE_MKEY_UMEM_OFFSET	0x68
#define CREATE_QP_UMEM_OFFSET	0x100
#define CREATE_QP_UMEM_ID	0x108
#define CQC_RECORD_UMEM_ID	0x04
#define QPC_RECORD_UMEM_ID	0xe4
#define WQ_RECORD_UMEM_ID	0x28
#define WQ_UMEM_ID		0x2c
#define WQ_UMEM_OFFSET		0x30

void set_parent(struct object *object, enum parent role, struct object *parent)
{
	if (object->parent[role])
		object->parent[role]->users--;
	object->parent[role] = parent;
	if (parent)
		parent->users++;
}

static bool hold(struct command *c, struct object *object, enum parent role, enum object_kind kind, u32 id)
{
	set_parent(object, role, find(c->a, kind, id));
	return object->parent[role];
}

/* Takes the list of pages that ends the command. `offset` is in 64ths of a page. */
static bool take_pages(struct command *c, struct object *object, void *list, u32 log_size,
		       u32 offset)
{
	struct buffer *buffer = &object->buffer;
	size_t skipped = list - c->in;

	buffer->shift = MLX5_ADAPTER_PAGE_SHIFT + log_size;
	buffer->offset = (u64)offset << (buffer->shift - 6);
	buffer->count = c->in_size > skipped ? (c->in_size - skipped) / sizeof(u64) : 0;
	buffer->pages = kvcalloc(buffer->count + 1, sizeof(u64), GFP_KERNEL);
	for (u32 i = 0; buffer->pages && i < buffer->count; i++)
		buffer->pages[i] = be64_to_cpup(list + i * sizeof(u64)) & ~0xffull;
	return buffer->pages;
}

static bool take_umem(struct command *c, struct object *object, u32 id, u64 offset)
{
	if (!hold(c, object, OF_UMEM, UMEM, id))
		return false;
	object->buffer = object->parent[OF_UMEM]->buffer;
	object->buffer.offset += offset;
	return true;
}

static bool take_record(struct command *c, struct object *object, u64 address, bool in_umem, u32 id)
{
	struct buffer *umem;

	object->record = address;
	if (!in_umem)
		return true;
	if (!hold(c, object, OF_RECORD_UMEM, UMEM, id))
		return false;
	umem = &object->parent[OF_RECORD_UMEM]->buffer;
	address += umem->offset;
	if (address >> umem->shift >= umem->count)
		return false;
	object->record = umem->pages[address >> umem->shift] + address % BIT_ULL(umem->shift);
	return true;
}

static bool make_eq(struct command *c, struct object *eq)
{
	void *eqc = MLX5_ADDR_OF(create_eq_in, c->in, eq_context_entry);

	memcpy(eq->context, eqc, MLX5_ST_SZ_BYTES(eqc));
	eq->event_mask = MLX5_GET64(create_eq_in, c->in, event_bitmask[0]);
	eq->send = (struct ring){ .log_size = MLX5_GET(eqc, eqc, log_eq_size), .log_stride = 6 };
	return take_pages(c, eq, MLX5_ADDR_OF(create_eq_in, c->in, pas),
			  MLX5_GET(eqc, eqc, log_page_size), 0);
}

static bool make_cq(struct command *c, struct object *cq)
{
	void *cqc = MLX5_ADDR_OF(create_cq_in, c->in, cq_context);
	__be32 unarmed = cpu_to_be32(2 << 28);

	memcpy(cq->context, cqc, MLX5_ST_SZ_BYTES(cqc));
	cq->send.log_size = MLX5_GET(cqc, cqc, log_cq_size);
	cq->send.log_stride = MLX5_GET(cqc, cqc, cqe_sz) ? 7 : 6;
	if (!take_record(c, cq, MLX5_GET64(cqc, cqc, dbr_addr), MLX5_GET(cqc, cqc, dbr_umem_valid),
			 word(cqc, CQC_RECORD_UMEM_ID)))
		return false;
	/* We cannot see the doorbell, and a record of zero would read as the first arming. */
	host_io(cq->record + 4, &unarmed, sizeof(unarmed), true);
	if (cq->parent[OF_RECORD_UMEM])
		return take_umem(c, cq, word(c->in, CREATE_CQ_UMEM_ID),
				 be64_to_cpup(c->in + CREATE_CQ_UMEM_OFFSET));
	return take_pages(c, cq, MLX5_ADDR_OF(create_cq_in, c->in, pas),
			  MLX5_GET(cqc, cqc, log_page_size), MLX5_GET(cqc, cqc, page_offset));
}

static bool make_qp(struct command *c, struct object *qp)
{
	void *qpc = MLX5_ADDR_OF(create_qp_in, c->in, qpc);
	u32 receives = MLX5_GET(qpc, qpc, rq_type);

	memcpy(qp->context, qpc, MLX5_ST_SZ_BYTES(qpc));
	qp->user_index = MLX5_GET(qpc, qpc, user_index);
	if (receives == MLX5_NON_ZERO_RQ) {
		qp->receive.log_size = MLX5_GET(qpc, qpc, log_rq_size);
		qp->receive.log_stride = MLX5_GET(qpc, qpc, log_rq_stride) + 4;
		qp->send.start = BIT_ULL(qp->receive.log_size + qp->receive.log_stride);
	}
	if (!MLX5_GET(qpc, qpc, no_sq)) {
		qp->send.log_size = MLX5_GET(qpc, qpc, log_sq_size);
		qp->send.log_stride = 6;
	}
	hold(c, qp, OF_PD, PD, MLX5_GET(qpc, qpc, pd));
	hold(c, qp, OF_SEND_CQ, CQ, MLX5_GET(qpc, qpc, cqn_snd));
	hold(c, qp, OF_RECV_CQ, CQ, MLX5_GET(qpc, qpc, cqn_rcv));
	if (receives == MLX5_SRQ_RQ)
		hold(c, qp, OF_SRQ, RMP, MLX5_GET(qpc, qpc, srqn_rmpn_xrqn));
	if (!take_record(c, qp, MLX5_GET64(qpc, qpc, dbr_addr), MLX5_GET(qpc, qpc, dbr_umem_valid),
			 word(qpc, QPC_RECORD_UMEM_ID)))
		return false;
	if (MLX5_GET(create_qp_in, c->in, wq_umem_valid))
		return take_umem(c, qp, word(c->in, CREATE_QP_UMEM_ID),
				 be64_to_cpup(c->in + CREATE_QP_UMEM_OFFSET));
	return take_pages(c, qp, MLX5_ADDR_OF(create_qp_in, c->in, pas),
			  MLX5_GET(qpc, qpc, log_page_size), MLX5_GET(qpc, qpc, page_offset));
}

static bool make_dct(struct command *c, struct object *dct)
{
	void *dctc = MLX5_ADDR_OF(create_dct_in, c->in, dct_context_entry);

	memcpy(dct->context, dctc, MLX5_ST_SZ_BYTES(dctc));
	dct->user_index = MLX5_GET(dctc, dctc, user_index);
	dct->state = MLX5_QPC_STATE_RTR;
	return hold(c, dct, OF_PD, PD, MLX5_GET(dctc, dctc, pd)) &&
	       hold(c, dct, OF_RECV_CQ, CQ, MLX5_GET(dctc, dctc, cqn)) &&
	       hold(c, dct, OF_SRQ, RMP, MLX5_GET(dctc, dctc, srqn_xrqn));
}

static bool take_queue(struct command *c, struct object *object, struct ring *ring, void *wq)
{
	ring->log_size = MLX5_GET(wq, wq, log_wq_sz);
	ring->log_stride = MLX5_GET(wq, wq, log_wq_stride);
	hold(c, object, OF_PD, PD, MLX5_GET(wq, wq, pd));
	if (!take_record(c, object, MLX5_GET64(wq, wq, dbr_addr), MLX5_GET(wq, wq, dbr_umem_valid),
			 word(wq, WQ_RECORD_UMEM_ID)))
		return false;
	if (MLX5_GET(wq, wq, wq_umem_valid))
		return take_umem(c, object, word(wq, WQ_UMEM_ID), be64_to_cpup(wq + WQ_UMEM_OFFSET));
	return take_pages(c, object, MLX5_ADDR_OF(wq, wq, pas), MLX5_GET(wq, wq, log_wq_pg_sz),
			  MLX5_GET(wq, wq, page_offset));
}

static bool make_rmp(struct command *c, struct object *rmp)
{
	void *rmpc = MLX5_ADDR_OF(create_rmp_in, c->in, ctx);

	memcpy(rmp->context, rmpc, MLX5_ST_SZ_BYTES(rmpc));
	rmp->cyclic = MLX5_GET(rmpc, rmpc, wq.wq_type) == MLX5_WQ_TYPE_CYCLIC;
	rmp->linked = !rmp->cyclic || !MLX5_GET(rmpc, rmpc, basic_cyclic_rcv_wqe);
	return take_queue(c, rmp, &rmp->receive, MLX5_ADDR_OF(rmpc, rmpc, wq));
}

static bool make_xrc_srq(struct command *c, struct object *srq)
{
	void *context = MLX5_ADDR_OF(create_xrc_srq_in, c->in, xrc_srq_context_entry);

	memcpy(srq->context, context, MLX5_ST_SZ_BYTES(xrc_srqc));
	srq->user_index = MLX5_GET(xrc_srqc, context, user_index);
	srq->linked = true;
	srq->receive.log_size = MLX5_GET(xrc_srqc, context, log_xrc_srq_size);
	srq->receive.log_stride = MLX5_GET(xrc_srqc, context, log_rq_stride) + 4;
	srq->record = be64_to_cpup(MLX5_ADDR_OF(xrc_srqc, context, db_record_addr_h));
	hold(c, srq, OF_PD, PD, MLX5_GET(xrc_srqc, context, pd));
	hold(c, srq, OF_RECV_CQ, CQ, MLX5_GET(xrc_srqc, context, cqn));
	return take_pages(c, srq, MLX5_ADDR_OF(create_xrc_srq_in, c->in, pas),
			  MLX5_GET(xrc_srqc, context, log_page_size),
			  MLX5_GET(xrc_srqc, context, page_offset));
}

static bool make_sq(struct command *c, struct object *sq)
{
	void *sqc = MLX5_ADDR_OF(create_sq_in, c->in, ctx);

	sq->user_index = MLX5_GET(sqc, sqc, user_index);
	sq->state = MLX5_GET(sqc, sqc, state);
	/* The driver's test of write combining passes if its first NOP has a completion. */
	sq->signals_next = !MLX5_GET(sqc, sqc, tis_lst_sz);
	return hold(c, sq, OF_SEND_CQ, CQ, MLX5_GET(sqc, sqc, cqn)) &&
	       take_queue(c, sq, &sq->send, MLX5_ADDR_OF(sqc, sqc, wq));
}

static bool make_rq(struct command *c, struct object *rq)
{
	void *rqc = MLX5_ADDR_OF(create_rq_in, c->in, ctx);

	hold(c, rq, OF_RECV_CQ, CQ, MLX5_GET(rqc, rqc, cqn));
	return take_queue(c, rq, &rq->receive, MLX5_ADDR_OF(rqc, rqc, wq));
}

static bool make_mkey(struct command *c, struct object *mkey)
{
	void *mkc = MLX5_ADDR_OF(create_mkey_in, c->in, memory_key_mkey_entry);
	size_t list = MLX5_ST_SZ_BYTES(create_mkey_in);

	memcpy(mkey->context, mkc, MLX5_ST_SZ_BYTES(mkc));
	hold(c, mkey, OF_PD, PD, MLX5_GET(mkc, mkc, pd));
	if (word(c->in, CREATE_MKEY_UMEM_ID))
		return take_umem(c, mkey, word(c->in, CREATE_MKEY_UMEM_ID),
				 be64_to_cpup(c->in + CREATE_MKEY_UMEM_OFFSET));
	return c->in_size <= list || set_translations(mkey, 0, c->in + list, c->in_size - list);
}

static bool make_umem(struct command *c, struct object *umem)
{
	void *context = MLX5_ADDR_OF(create_umem_in, c->in, umem);
	bool taken = take_pages(c, umem, MLX5_ADDR_OF(umem, context, mtt),
				MLX5_GET(umem, context, log_page_size), 0);

	umem->buffer.offset = MLX5_GET(umem, context, page_offset);
	return taken;
}

#define CREATED(name) #name, OP(CREATE_##name), OP(DESTROY_##name)
#define ALLOCATED(name) #name, OP(ALLOC_##name), OP(DEALLOC_##name)

/* QPs, DCTs, RQs and SQs share the driver's tables, so their numbers are kept apart. */
static const struct {
	const char *name;
	u16 create, destroy;
	u32 first, last;
	bool (*make)(struct command *c, struct object *object);
} kinds[KINDS] = {
	[UAR]		= { ALLOCATED(UAR), BAR_FIRST_UAR, BAR_MEMIC / PAGE_SIZE - 1 },
	[EQ]		= { CREATED(EQ), 4, 0xff, make_eq },
	[PD]		= { ALLOCATED(PD), 0x10, 0x7fffff },
	[XRCD]		= { ALLOCATED(XRCD), 1, 0xffffff },
	[TD]		= { ALLOCATED(TRANSPORT_DOMAIN), 1, 0xffff },
	[CQ]		= { CREATED(CQ), 0x400, 0xffffff, make_cq },
	[QP]		= { CREATED(QP), 0x100, 0xfffff, make_qp },
	[DCT]		= { CREATED(DCT), 0x100000, 0x1fffff, make_dct },
	[RMP]		= { CREATED(RMP), 0x40, 0xfffff, make_rmp },
	[XRC_SRQ]	= { CREATED(XRC_SRQ), 0x100000, 0x1fffff, make_xrc_srq },
	[MKEY]		= { CREATED(MKEY), 0x1000, 0xffffff, make_mkey },
	[SQ]		= { CREATED(SQ), 0x200000, 0x2fffff, make_sq },
	[RQ]		= { CREATED(RQ), 0xc00000, 0xcfffff, make_rq },
	[RQT]		= { CREATED(RQT), 1, 0xffff },
	[TIR]		= { CREATED(TIR), 1, 0xffff },
	[TIS]		= { CREATED(TIS), 1, 0xffff },
	[Q_COUNTER]	= { ALLOCATED(Q_COUNTER), 1, 0xff },
	[UCTX]		= { CREATED(UCTX), 1, 0xfffe },
	[UMEM]		= { CREATED(UMEM), 1, 0xffffff, make_umem },
	[GENERAL]	= { CREATED(GENERAL_OBJECT), 1, 0xffffff },
};

static void free_object(struct object *object)
{
	/* Otherwise the list is its UMEM's. */
	if (!object->parent[OF_UMEM])
		kvfree(object->buffer.pages);
	kvfree(object->list);
	kfree(object);
}

static void release(struct adapter *a, struct object *object)
{
	if (object->parent[OF_UMEM])
		object->buffer.pages = NULL;
	for (int role = 0; role < PARENTS; role++)
		set_parent(object, role, NULL);
	xa_erase(&a->objects[object->kind], object->id);
	free_object(object);
}

void forget_objects(struct adapter *a)
{
	for (int kind = 0; kind < KINDS; kind++) {
		struct object *object;
		unsigned long id, left = 0;

		xa_for_each(&a->objects[kind], id, object) {
			free_object(object);
			left++;
		}
		xa_destroy(&a->objects[kind]);
		if (left && !a->dead)
			pr_notice("adapter %d: the driver left %lu of %s\n", a->index, left,
				  kinds[kind].name);
	}
}

static u8 create(struct command *c, enum object_kind kind)
{
	struct object *object = kzalloc(sizeof(*object), GFP_KERNEL);

	if (!object || xa_alloc_cyclic(&c->a->objects[kind], &object->id, object,
				       XA_LIMIT(kinds[kind].first, kinds[kind].last),
				       &c->a->next_id[kind], GFP_KERNEL) < 0) {
		kfree(object);
		return MLX5_CMD_STAT_LIM_ERR;
	}
	object->kind = kind;
	if (kinds[kind].make && !kinds[kind].make(c, object)) {
		release(c->a, object);
		return MLX5_CMD_STAT_BAD_PARAM_ERR;
	}
	MLX5_SET(general_obj_out_cmd_hdr, c->out, obj_id, object->id);
	return MLX5_CMD_STAT_OK;
}

static u8 destroy(struct command *c, enum object_kind kind)
{
	struct object *object = find(c->a, kind, named_id(c));

	if (!object)
		return MLX5_CMD_STAT_BAD_RES_ERR;
	if (object->users)
		return MLX5_CMD_STAT_BAD_RES_STATE_ERR;
	release(c->a, object);
	return MLX5_CMD_STAT_OK;
}

/* Runs a command that makes or destroys an object. Returns false for any other command. */
bool create_or_destroy(struct command *c, u8 *status)
{
	for (int kind = 0; kind < KINDS; kind++) {
		if (c->opcode == kinds[kind].create)
			*status = create(c, kind);
		else if (c->opcode == kinds[kind].destroy)
			*status = destroy(c, kind);
		else
			continue;
		return true;
	}
	return false;
}

/*
 * A command has been made to fail. If it was a destroy, the driver may free the object's memory
 * all the same. Hardware would wait for a doorbell, but we poll, and would run what we found there.
 */
void abandon(struct command *c)
{
	for (int kind = 0; kind < KINDS; kind++) {
		struct object *object = find(c->a, kind, named_id(c));

		if (object && c->opcode == kinds[kind].destroy)
			object->abandoned = true;
	}
}
