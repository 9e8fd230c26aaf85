// SPDX-License-Identifier: GPL-2.0
/* The firmware: it takes commands from the driver's queue, and can be told to hang or fail. */
#include "model.h"

#include <linux/module.h>

#define ANY_OPCODE	0xffff
#define MIN_MAILBOX	SZ_8K	/* So that no answer has to check for room */

static unsigned int hangs;
module_param(hangs, uint, 0644);
MODULE_PARM_DESC(hangs, "Commands with this opcode, or 0xffff for all, wait until it is changed");

static unsigned int fails;
module_param(fails, uint, 0644);
MODULE_PARM_DESC(fails, "Commands with this opcode fail with an internal error");

static unsigned int held;
module_param(held, uint, 0644);
MODULE_PARM_DESC(held, "The opcode of the last command that was made to hang");

static bool verbose;
module_param(verbose, bool, 0644);
MODULE_PARM_DESC(verbose, "Log every command");

#define KEEP(field) MLX5_SET(qpc, qp->context, field, MLX5_GET(qpc, qpc, field))

static u8 modify_qp(struct command *c)
{
	void *qpc = MLX5_ADDR_OF(rst2init_qp_in, c->in, qpc);
	u32 optional = MLX5_GET(rst2init_qp_in, c->in, opt_param_mask);
	struct object *qp = find(c->a, QP, named_id(c));

	if (!qp)
		return MLX5_CMD_STAT_BAD_RES_ERR;
	if (optional & MLX5_QP_OPTPAR_Q_KEY)
		KEEP(q_key);
	if (optional & MLX5_QP_OPTPAR_RAE)
		KEEP(rae);
	if (c->opcode == OP(RTR2RTS_QP)) {
		KEEP(next_send_psn);
		KEEP(primary_address_path.ack_timeout);
	}
	switch (c->opcode) {
	case OP(RST2INIT_QP):
		/* The driver's QP for UMRs is given its PD only now. */
		if (!qp->parent[OF_PD])
			set_parent(qp, OF_PD, find(c->a, PD, MLX5_GET(qpc, qpc, pd)));
		KEEP(q_key);
		KEEP(primary_address_path.vhca_port_num);
		KEEP(rre);
		KEEP(rwe);
		KEEP(rae);
		fallthrough;
	case OP(INIT2INIT_QP):
		qp->state = MLX5_QPC_STATE_INIT;
		break;
	case OP(INIT2RTR_QP):
		KEEP(mtu);
		KEEP(remote_qpn);
		KEEP(next_rcv_psn);
		memcpy(MLX5_ADDR_OF(qpc, qp->context, primary_address_path),
		       MLX5_ADDR_OF(qpc, qpc, primary_address_path), MLX5_ST_SZ_BYTES(ads));
		qp->state = MLX5_QPC_STATE_RTR;
		break;
	case OP(2ERR_QP):
		fail_qp(c->a, qp);
		break;
	case OP(2RST_QP):
		qp->state = MLX5_QPC_STATE_RST;
		qp->send.next = 0;
		qp->receive.next = 0;
		break;
	default:
		if (qp->state == MLX5_QPC_STATE_ERR)
			return MLX5_CMD_STAT_BAD_QP_STATE_ERR;
		qp->state = MLX5_QPC_STATE_RTS;
	}
	return MLX5_CMD_STAT_OK;
}

static u8 modify_queue(struct command *c, enum object_kind kind)
{
	struct object *queue = find(c->a, kind, named_id(c));

	if (!queue)
		return MLX5_CMD_STAT_BAD_RES_ERR;
	/* An RQ has its state in the same place. */
	queue->state = MLX5_GET(modify_sq_in, c->in, ctx.state);
	if (queue->state == MLX5_SQC_STATE_RST)
		queue->send.next = 0;
	return MLX5_CMD_STAT_OK;
}

/* All that can be changed in an SRQ is its limit. */
static u8 arm_rmp(struct command *c)
{
	struct object *rmp = find(c->a, RMP, named_id(c));

	if (!rmp)
		return MLX5_CMD_STAT_BAD_RES_ERR;
	MLX5_SET(rmpc, rmp->context, wq.lwm, MLX5_GET(modify_rmp_in, c->in, ctx.wq.lwm));
	return MLX5_CMD_STAT_OK;
}

static u8 query(struct command *c, enum object_kind kind, void *context, size_t size)
{
	struct object *object = find(c->a, kind, named_id(c));

	if (!object)
		return MLX5_CMD_STAT_BAD_RES_ERR;
	memcpy(context, object->context, size);
	if (kind == QP)
		MLX5_SET(qpc, context, state, object->state);
	if (kind == SQ || kind == RQ)
		MLX5_SET(sqc, context, state, object->state);
	return MLX5_CMD_STAT_OK;
}

#define QUERY(kind, type, field) \
	query(c, kind, MLX5_ADDR_OF(type, c->out, field), MLX5_FLD_SZ_BYTES(type, field))

static u8 drain_dct(struct command *c)
{
	struct mlx5_eqe eqe = { .type = MLX5_EVENT_TYPE_DCT_DRAINED };
	struct object *dct = find(c->a, DCT, named_id(c));

	if (!dct)
		return MLX5_CMD_STAT_BAD_RES_ERR;
	dct->state = MLX5_QPC_STATE_ERR;
	eqe.data.dct.dctn = cpu_to_be32(dct->id);
	post_async_event(c->a, &eqe);
	return MLX5_CMD_STAT_OK;
}

static u8 execute(struct command *c)
{
	u16 modifier = MLX5_GET(query_hca_cap_in, c->in, op_mod);
	struct adapter *a = c->a;
	void *out = c->out;
	u8 status;

	if (create_or_destroy(c, &status))
		return status;
	switch (c->opcode) {
	case OP(ENABLE_HCA):
	case OP(TEARDOWN_HCA):
		forget_objects(a);
		break;
	case OP(QUERY_ISSI):
		MLX5_SET(query_issi_out, out, supported_issi_dw0, BIT(1));
		break;
	case OP(QUERY_HCA_CAP):
		fill_caps(a, modifier >> 1, MLX5_ADDR_OF(query_hca_cap_out, out, capability));
		break;
	case OP(QUERY_SPECIAL_CONTEXTS):
		MLX5_SET(query_special_contexts_out, out, resd_lkey, RESERVED_LKEY);
		MLX5_SET(query_special_contexts_out, out, null_mkey, 0x200);
		break;
	case OP(ALLOC_MEMIC):
		MLX5_SET64(alloc_memic_out, out, memic_start_addr,
			   MLX5_GET64(alloc_memic_in, c->in, range_start_addr));
		break;
	case OP(RST2INIT_QP) ... OP(2ERR_QP):
	case OP(2RST_QP):
	case OP(SQD_RTS_QP):
	case OP(INIT2INIT_QP):
		return modify_qp(c);
	case OP(MODIFY_SQ):
		return modify_queue(c, SQ);
	case OP(MODIFY_RQ):
		return modify_queue(c, RQ);
	case OP(MODIFY_RMP):
		return arm_rmp(c);
	case OP(MODIFY_CQ):
		/* Moderation is taken and ignored. There is no resizing. */
		return modifier ? MLX5_CMD_STAT_BAD_OP_ERR : MLX5_CMD_STAT_OK;
	case OP(DRAIN_DCT):
		return drain_dct(c);
	case OP(QUERY_QP):
		return QUERY(QP, query_qp_out, qpc);
	case OP(QUERY_CQ):
		return QUERY(CQ, query_cq_out, cq_context);
	case OP(QUERY_DCT):
		return QUERY(DCT, query_dct_out, dct_context_entry);
	case OP(QUERY_MKEY):
		return QUERY(MKEY, query_mkey_out, memory_key_mkey_entry);
	case OP(QUERY_RMP):
		return QUERY(RMP, query_rmp_out, rmp_context);
	case OP(QUERY_SQ):
		return QUERY(SQ, query_sq_out, sq_context);
	case OP(QUERY_RQ):
		return QUERY(RQ, query_rq_out, rq_context);
	case OP(CREATE_FLOW_TABLE):
	case OP(CREATE_FLOW_GROUP):
	case OP(ALLOC_FLOW_COUNTER):
	case OP(CREATE_PSV):
		MLX5_SET(general_obj_out_cmd_hdr, out, obj_id, ++a->next_handle & 0xffffff);
		break;
	case OP(MAD_IFC):
	case OP(CREATE_XRQ):
		return MLX5_CMD_STAT_BAD_OP_ERR;
	default:
		/* Anything else succeeds, and is answered with zeros. */
		answer_port_query(a, c->opcode, c->in, out);
	}
	return MLX5_CMD_STAT_OK;
}

/* A message has 16 bytes in its slot, and the rest in a chain of blocks. */
static void chain_io(u64 block, u8 *data, size_t size, bool write)
{
	for (size_t done = 16; done < size; done += MLX5_CMD_DATA_BLOCK_SIZE) {
		size_t part = min_t(size_t, size - done, MLX5_CMD_DATA_BLOCK_SIZE);
		__be64 next = 0;

		host_io(block, data + done, part, write);
		host_io(block + offsetof(struct mlx5_cmd_prot_block, next), &next, 8, false);
		block = be64_to_cpu(next);
	}
}

static bool run_slot(struct adapter *a, int index, struct mlx5_cmd_layout *slot)
{
	struct command c = { .a = a, .in_size = be32_to_cpu(slot->inlen) };
	struct mlx5_eqe done = { .type = MLX5_EVENT_TYPE_CMD };
	size_t out_size = be32_to_cpu(slot->outlen);
	/* The driver polls for the command that makes this EQ. */
	bool announce = eq_for(a, MLX5_EVENT_TYPE_CMD);
	u8 status = MLX5_CMD_STAT_INT_ERR;

	c.opcode = be32_to_cpu(slot->in[0]) >> 16;
	if (hangs == c.opcode || hangs == ANY_OPCODE) {
		held = c.opcode;
		return false;
	}
	c.in = kvzalloc(max_t(size_t, c.in_size, MIN_MAILBOX), GFP_KERNEL);
	c.out = kvzalloc(max_t(size_t, out_size, MIN_MAILBOX), GFP_KERNEL);
	if (!c.in || !c.out) {
		kvfree(c.in);
		kvfree(c.out);
		return false;
	}
	clear_bit(index, &a->rung);
	memcpy(c.in, slot->in, sizeof(slot->in));
	chain_io(be64_to_cpu(slot->in_ptr), c.in, c.in_size, false);

	if (fails == c.opcode)
		abandon(&c);
	else
		status = execute(&c);
	if (verbose)
		pr_info("adapter %d: command %#x on %#x: status %#x, %#x\n", a->index, c.opcode,
			named_id(&c), status, word(c.out, 8));

	MLX5_SET(general_obj_out_cmd_hdr, c.out, status, status);
	chain_io(be64_to_cpu(slot->out_ptr), c.out, out_size, true);
	memcpy(slot->out, c.out, sizeof(slot->out));
	/* The driver may reuse the slot as soon as it sees this. */
	smp_store_release(&slot->status_own, 0);
	kvfree(c.in);
	kvfree(c.out);

	done.data.cmd.vector = cpu_to_be32(BIT(index));
	if (announce)
		post_async_event(a, &done);
	return true;
}

bool run_commands(struct adapter *a)
{
	unsigned long rung = READ_ONCE(a->rung);
	bool worked = false;
	u64 queue;
	int index;

	if (!rung)
		return false;
	queue = (u64)be32_to_cpu(__raw_readl(&a->segment->cmdq_addr_h)) << 32 |
		(be32_to_cpu(__raw_readl(&a->segment->cmdq_addr_l_sz)) & ~0xfff);
	for_each_set_bit(index, &rung, COMMAND_SLOTS)
		worked |= run_slot(a, index, (struct mlx5_cmd_layout *)phys_to_virt(queue) + index);
	return worked;
}
