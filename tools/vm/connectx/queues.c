// SPDX-License-Identifier: GPL-2.0
/*
 * Runs work requests. It polls each queue's doorbell record in host memory, and never reads
 * the doorbells in the BAR. Every message goes to a QP of the same adapter, whatever its address.
 */
#include "model.h"

#include <linux/mlx5/cq.h>
#include <linux/module.h>
#include <linux/udp.h>
#include <net/ip.h>
#include <net/ipv6.h>

#define MAX_WQE		1024
#define MAX_MESSAGE	SZ_64M
#define GRH_SIZE	40
#define PATIENCE	(2 * HZ)	/* For a peer that is not ready */
#define BATCH		64

/* Outcomes other than a CQE's syndrome. */
#define DONE	0
#define AGAIN	(-1)

static bool stalls;
module_param(stalls, bool, 0644);
MODULE_PARM_DESC(stalls, "No work request of a QP completes, not even a UMR or a drain");

struct message {
	u8 *data;
	u32 size;
	u8 opcode;
	__be32 immediate;
	u32 source;		/* A CQE's flags_rqpn */
	struct object *srq;	/* The SRQ that an XRC sender names */
};

/* Moves bytes to or from the data segments of @queue's WQE. Returns how many; -1 for a bad key. */
static long list_io(struct adapter *a, struct object *queue, void *segment, void *end, u8 *data,
		    u32 size, bool write)
{
	u32 done = 0;

	while (segment < end && done < size) {
		struct mlx5_wqe_data_seg *entry = segment;
		u32 length = be32_to_cpu(entry->byte_count), key = be32_to_cpu(entry->lkey), part;

		if (length & MLX5_INLINE_SEG && !write) {
			length &= MLX5_WQE_INLINE_SEG_BYTE_COUNT_MASK;
			part = min3(length, size - done, (u32)(end - segment - 4));
			if (data)
				memcpy(data + done, segment + 4, part);
			segment += ALIGN(length + 4, 16);
		} else {
			part = min(length & ~MLX5_INLINE_SEG, size - done);
			if (data && part &&
			    !(key_allows(a, key, queue, write ? LOCAL_WRITE : LOCAL_READ) &&
			      key_io(a, key, be64_to_cpu(entry->addr), data + done, part, write)))
				return -1;
			segment += sizeof(*entry);
		}
		done += part;
	}
	return done;
}

/* What a message's receive and its remote key belong to. */
static struct object *target(struct object *qp, struct message *message)
{
	return message->srq ?: qp;
}

static u16 posted_receives(struct object *qp)
{
	struct object *queue = qp->parent[OF_SRQ] ?: qp;

	if (qp->abandoned || queue->abandoned || !queue->receive.log_stride)
		return 0;
	return read_record(queue, MLX5_RCV_DBR) - queue->receive.next;
}

static void check_limit(struct adapter *a, struct object *rmp)
{
	struct mlx5_eqe eqe = { .type = MLX5_EVENT_TYPE_SRQ_RQ_LIMIT };

	if (posted_receives(rmp) >= MLX5_GET(rmpc, rmp->context, wq.lwm))
		return;
	MLX5_SET(rmpc, rmp->context, wq.lwm, 0);
	eqe.data.qp_srq.qp_srq_n = cpu_to_be32(rmp->id);
	post_async_event(a, &eqe);
}

static int receive(struct adapter *a, struct object *qp, struct message *message)
{
	struct object *srq = message->srq ?: qp->parent[OF_SRQ], *queue = srq ?: qp;
	u32 index = srq ? srq->head : qp->receive.next;
	size_t stride = min_t(size_t, BIT(queue->receive.log_stride), 512);
	u8 wqe[512] __aligned(8) = {}, *first = wqe, syndrome = 0;
	struct mlx5_cqe64 cqe = {};

	buffer_io(&queue->buffer, entry_at(&queue->receive, index), wqe, stride, false);
	queue->receive.next++;
	if (srq) {
		struct mlx5_wqe_srq_next_seg *link = (void *)wqe;

		srq->head = srq->cyclic ? srq->head + 1 : be16_to_cpu(link->next_wqe_index);
		if (srq->linked)
			first += sizeof(*link);
		if (srq->kind == RMP)
			check_limit(a, srq);
	}
	if (message->opcode != MLX5_CQE_RESP_WR_IMM) {
		long moved = list_io(a, queue, first, wqe + stride, message->data, message->size,
				     true);

		if (moved != message->size)
			syndrome = moved < 0 ? MLX5_CQE_SYNDROME_LOCAL_PROT_ERR :
					       MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
	}
	cqe.op_own = (syndrome ? MLX5_CQE_RESP_ERR : message->opcode) << 4;
	cqe.wqe_counter = cpu_to_be16(index);
	cqe.byte_cnt = cpu_to_be32(message->size);
	cqe.immediate = message->immediate;
	cqe.flags_rqpn = cpu_to_be32(message->source);
	cqe.slid = cpu_to_be16(PORT_LID);
	complete_on(target(qp, message)->parent[OF_RECV_CQ], target(qp, message), &cqe, syndrome);
	if (!syndrome)
		return DONE;
	fail_qp(a, qp);
	return syndrome == MLX5_CQE_SYNDROME_LOCAL_PROT_ERR ? MLX5_CQE_SYNDROME_REMOTE_OP_ERR :
							      MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
}

#define CHANGE(bit, field)								\
	do {										\
		if (mask & MLX5_MKEY_MASK_##bit)					\
			MLX5_SET(mkc, mkey->context, field, MLX5_GET(mkc, mkc, field));	\
	} while (0)

static int change_key(struct adapter *a, struct object *qp, struct mlx5_wqe_ctrl_seg *control,
		      void *end)
{
	struct object *mkey = find(a, MKEY, be32_to_cpu(control->umr_mkey) >> 8);
	struct mlx5_wqe_umr_ctrl_seg *umr = (void *)(control + 1);
	void *mkc = umr + 1, *list = mkc + MLX5_ST_SZ_BYTES(mkc);
	size_t size = be16_to_cpu(umr->xlt_octowords) * 16, offset = 0;
	u64 mask = be64_to_cpu(umr->mkey_mask);
	bool good = true;

	if (!mkey || list > end)
		return MLX5_CQE_SYNDROME_MW_BIND_ERR;
	if (umr->flags & MLX5_UMR_TRANSLATION_OFFSET_EN)
		offset = ((u64)be32_to_cpu(umr->xlt_offset_47_16) << 16 |
			  be16_to_cpu(umr->xlt_offset)) * 16;
	if (umr->flags & MLX5_UMR_INLINE) {
		good = set_translations(mkey, offset, list, min_t(size_t, size, end - list));
	} else if (size) {
		u8 *copy = kvzalloc(size, GFP_KERNEL);

		good = copy && list_io(a, qp, list, end, copy, size, false) >= 0 &&
		       set_translations(mkey, offset, copy, size);
		kvfree(copy);
	}
	CHANGE(FREE, free);
	CHANGE(KEY, mkey_7_0);
	CHANGE(PAGE_SIZE, log_page_size);
	CHANGE(LEN, length64);
	CHANGE(LW, lw);
	CHANGE(RR, rr);
	CHANGE(RW, rw);
	CHANGE(A, a);
	CHANGE(PD, pd);
	if (mask & MLX5_MKEY_MASK_PD)
		set_parent(mkey, OF_PD, find(a, PD, MLX5_GET(mkc, mkc, pd)));
	if (mask & MLX5_MKEY_MASK_LEN)
		MLX5_SET64(mkc, mkey->context, len, MLX5_GET64(mkc, mkc, len));
	if (mask & MLX5_MKEY_MASK_START_ADDR)
		MLX5_SET64(mkc, mkey->context, start_addr, MLX5_GET64(mkc, mkc, start_addr));
	return good ? DONE : MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
}

/* Fills in the header that a datagram is received with, and returns a CQE's flags for it. */
static u32 fill_grh(struct adapter *a, struct mlx5_av *av, u8 *grh, u32 size)
{
	void *source = a->gids[be32_to_cpu(av->grh_gid_fl) >> 20 & 0xff];
	struct in6_addr *from = MLX5_ADDR_OF(roce_addr_layout, source, source_l3_address);
	bool routable = MLX5_GET(roce_addr_layout, source, roce_version) == MLX5_ROCE_VERSION_2;
	struct iphdr *v4 = (void *)grh + GRH_SIZE - sizeof(*v4);
	struct ipv6hdr *v6 = (void *)grh;

	if (!a->ethernet && !(be32_to_cpu(av->grh_gid_fl) & BIT(30)))
		return 0;
	if (routable && ipv6_addr_v4mapped(from)) {
		*v4 = (struct iphdr){ .version = 4, .ihl = 5, .ttl = 64, .protocol = IPPROTO_UDP };
		v4->tot_len = htons(size);
		v4->saddr = from->s6_addr32[3];
		memcpy(&v4->daddr, av->rgid + 12, sizeof(v4->daddr));
		ip_send_check(v4);
		return BIT(28) | MLX5_CQE_ROCE_L3_HEADER_TYPE_IPV4 << 24;
	}
	*v6 = (struct ipv6hdr){ .version = 6, .hop_limit = 64, .payload_len = htons(size) };
	v6->nexthdr = routable ? IPPROTO_UDP : 0x1b;
	memcpy(&v6->saddr, a->ethernet ? (void *)from : av->rgid, sizeof(v6->saddr));
	memcpy(&v6->daddr, av->rgid, sizeof(v6->daddr));
	return BIT(28) | (routable ? MLX5_CQE_ROCE_L3_HEADER_TYPE_IPV6 << 24 : 0);
}

static u32 service(struct object *qp)
{
	return MLX5_GET(qpc, qp->context, st);
}

static struct object *find_gsi(struct adapter *a)
{
	struct object *qp;
	unsigned long id;

	xa_for_each(&a->objects[QP], id, qp)
		if (service(qp) == MLX5_QPC_ST_QP1)
			return qp;
	return NULL;
}

static bool is_ready(struct object *qp)
{
	return qp && (qp->state == MLX5_QPC_STATE_RTR || qp->state == MLX5_QPC_STATE_RTS);
}

/* Steps over a WQE's address, if it has one. */
static struct object *find_peer(struct adapter *a, struct object *qp, void **segment,
				struct message *message)
{
	u32 number = be32_to_cpu(((struct mlx5_av *)*segment)->dqp_dct);

	switch (service(qp)) {
	case MLX5_QPC_ST_XRC:
		message->srq = find(a, XRC_SRQ, word(*segment, 0) & 0xffffff);
		*segment += sizeof(struct mlx5_wqe_xrc_seg);
		fallthrough;
	case MLX5_QPC_ST_RC:
	case MLX5_QPC_ST_UC:
		return find(a, QP, MLX5_GET(qpc, qp->context, remote_qpn));
	case MLX5_QPC_ST_UD:
	case MLX5_QPC_ST_QP1:
	case MLX5_QPC_ST_DCI:
		*segment += number & MLX5_EXTENDED_UD_AV ? sizeof(struct mlx5_av) :
							   sizeof(struct mlx5_base_av);
		number &= 0xffffff;
		if (service(qp) == MLX5_QPC_ST_DCI)
			return find(a, DCT, number);
		return number == 1 ? find_gsi(a) : find(a, QP, number);
	default:
		return NULL;
	}
}

static int send_datagram(struct adapter *a, struct object *qp, struct object *peer,
			 struct mlx5_av *av, struct message *message)
{
	/* There is no subnet manager: what is sent to another LID is lost. */
	if (!is_ready(peer) || !posted_receives(peer) ||
	    (!a->ethernet && be16_to_cpu(av->rlid) != PORT_LID))
		return DONE;
	if (service(qp) == MLX5_QPC_ST_QP1 || MLX5_GET(qpc, qp->context, deth_sqpn))
		message->source = 1;
	if (service(peer) == MLX5_QPC_ST_QP1)
		message->immediate = cpu_to_be32(0xffff);	/* The P_Key */
	message->data -= GRH_SIZE;
	message->source |= fill_grh(a, av, message->data, message->size);
	message->size += GRH_SIZE;
	receive(a, peer, message);
	return DONE;
}

static bool remote_io(struct adapter *a, struct object *peer, struct mlx5_wqe_raddr_seg *remote,
		      struct message *message, bool write)
{
	u32 key = be32_to_cpu(remote->rkey);

	return !message->size ||
	       (key_allows(a, key, target(peer, message), write ? REMOTE_WRITE : REMOTE_READ) &&
		key_io(a, key, be64_to_cpu(remote->raddr), message->data, message->size, write));
}

static int run_atomic(struct adapter *a, struct object *qp, struct object *peer, u8 opcode,
		      struct mlx5_wqe_raddr_seg *remote, void *end)
{
	struct mlx5_wqe_atomic_seg *operands = (void *)(remote + 1);
	u64 address = be64_to_cpu(remote->raddr), old, new = be64_to_cpu(operands->swap_add);
	u32 key = be32_to_cpu(remote->rkey);

	if (address % sizeof(old) || (peer->kind == QP && !MLX5_GET(qpc, peer->context, rae)))
		return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
	if (!key_allows(a, key, peer, ATOMIC) || !key_io(a, key, address, &old, sizeof(old), false))
		return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
	if (opcode == MLX5_OPCODE_ATOMIC_FA)
		new += old;
	else if (old != be64_to_cpu(operands->compare))
		new = old;
	key_io(a, key, address, &new, sizeof(new), true);
	if (list_io(a, qp, operands + 1, end, (u8 *)&old, sizeof(old), true) < 0)
		return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	return DONE;
}

static int transfer(struct adapter *a, struct object *qp, struct mlx5_wqe_ctrl_seg *control,
		    void *end, u32 *size)
{
	struct message message = { .immediate = control->imm, .source = qp->id };
	u8 opcode = be32_to_cpu(control->opmod_idx_opcode);
	bool datagram = service(qp) == MLX5_QPC_ST_UD || service(qp) == MLX5_QPC_ST_QP1 ||
			service(qp) == MLX5_QPC_ST_QP0;
	bool reads = opcode == MLX5_OPCODE_RDMA_READ, consumes = true;
	struct mlx5_wqe_raddr_seg *remote = NULL;
	void *segment = control + 1;
	struct object *peer = find_peer(a, qp, &segment, &message), *mkey;
	int result = DONE;
	u8 *room;

	switch (opcode) {
	case MLX5_OPCODE_SEND:
		message.opcode = MLX5_CQE_RESP_SEND;
		break;
	case MLX5_OPCODE_SEND_IMM:
		message.opcode = MLX5_CQE_RESP_SEND_IMM;
		break;
	case MLX5_OPCODE_SEND_INVAL:
		message.opcode = MLX5_CQE_RESP_SEND_INV;
		break;
	case MLX5_OPCODE_ATOMIC_CS:
	case MLX5_OPCODE_ATOMIC_FA:
		break;
	case MLX5_OPCODE_RDMA_READ:
	case MLX5_OPCODE_RDMA_WRITE:
		consumes = false;
		fallthrough;
	case MLX5_OPCODE_RDMA_WRITE_IMM:
		message.opcode = MLX5_CQE_RESP_WR_IMM;
		remote = segment;
		segment += sizeof(*remote);
		break;
	default:
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	}
	if (!datagram && !is_ready(peer)) {
		qp->give_up = qp->give_up ?: jiffies + PATIENCE;
		return time_before(jiffies, qp->give_up) ? AGAIN :
		       MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
	}
	if (!datagram && (opcode == MLX5_OPCODE_ATOMIC_CS || opcode == MLX5_OPCODE_ATOMIC_FA))
		return run_atomic(a, qp, target(peer, &message), opcode, segment, end);
	if (!datagram && consumes && !posted_receives(target(peer, &message)))
		return AGAIN;

	*size = message.size = list_io(a, qp, segment, end, NULL, U32_MAX, reads);
	room = *size <= MAX_MESSAGE ? kvzalloc(GRH_SIZE + *size, GFP_KERNEL) : NULL;
	if (!room)
		return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
	message.data = room + GRH_SIZE;
	a->packets++;
	a->bytes += *size;

	if (!reads && list_io(a, qp, segment, end, message.data, *size, false) < 0)
		result = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	else if (datagram)
		result = send_datagram(a, qp, peer, (void *)(control + 1), &message);
	else if (remote && !remote_io(a, peer, remote, &message, !reads))
		result = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
	else if (reads && list_io(a, qp, segment, end, message.data, *size, true) < 0)
		result = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	else if (consumes) {
		mkey = find(a, MKEY, be32_to_cpu(control->imm) >> 8);
		if (opcode == MLX5_OPCODE_SEND_INVAL && mkey)
			MLX5_SET(mkc, mkey->context, free, 1);
		result = receive(a, peer, &message);
	}
	kvfree(room);
	return result;
}

/* Runs the next WQE of a QP or of a bare SQ, whose packets are dropped. */
static bool run_wqe(struct adapter *a, struct object *qp, u8 *wqe)
{
	struct mlx5_wqe_ctrl_seg *control = (void *)wqe;
	struct mlx5_cqe64 cqe = {};
	u32 length, blocks, size = 0;
	int result = DONE;
	u8 opcode;

	if ((u16)read_record(qp, MLX5_SND_DBR) == (u16)qp->send.next)
		return false;
	dma_rmb();
	if (!buffer_io(&qp->buffer, entry_at(&qp->send, qp->send.next), wqe, 64, false))
		return false;
	opcode = be32_to_cpu(control->opmod_idx_opcode);
	length = (be32_to_cpu(control->qpn_ds) & MLX5_WQE_CTRL_DS_MASK) * MLX5_WQE_DS_UNITS;
	blocks = max(DIV_ROUND_UP(length, 64), 1u);
	for (u32 i = 1; i < blocks; i++)
		buffer_io(&qp->buffer, entry_at(&qp->send, qp->send.next + i), wqe + i * 64, 64, false);

	if (qp->kind == SQ || opcode == MLX5_OPCODE_NOP)
		result = DONE;
	else if (qp->state == MLX5_QPC_STATE_ERR)
		result = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	else if (opcode == MLX5_OPCODE_UMR)
		result = change_key(a, qp, control, wqe + length);
	else
		result = transfer(a, qp, control, wqe + length, &size);
	if (result == AGAIN)
		return false;

	cqe.op_own = (result ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ) << 4;
	cqe.wqe_counter = cpu_to_be16(qp->send.next);
	cqe.sop_drop_qpn = cpu_to_be32(opcode << 24);
	cqe.byte_cnt = cpu_to_be32(size);
	/* Before Linux 6.11, the driver's test of write combining uses a QP. See make_sq(). */
	qp->signals_next |= qp->kind == QP && opcode == MLX5_OPCODE_NOP && !qp->send.next;
	qp->send.next += blocks;
	qp->give_up = 0;
	if (result || control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE || qp->signals_next)
		complete_on(qp->parent[OF_SEND_CQ], qp, &cqe, result);
	qp->signals_next = false;
	if (result)
		fail_qp(a, qp);
	return true;
}

static bool run_sends(struct adapter *a, struct object *qp)
{
	u8 wqe[MAX_WQE] __aligned(8);
	int done = 0;

	while (!qp->abandoned && qp->send.log_stride && done < BATCH && run_wqe(a, qp, wqe))
		done++;
	return done;
}

static bool flush_receives(struct object *qp)
{
	bool worked = false;

	while (!qp->parent[OF_SRQ] && posted_receives(qp)) {
		struct mlx5_cqe64 cqe = { .op_own = MLX5_CQE_RESP_ERR << 4 };

		cqe.wqe_counter = cpu_to_be16(qp->receive.next++);
		complete_on(qp->parent[OF_RECV_CQ], qp, &cqe, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
		worked = true;
	}
	return worked;
}

bool run_queues(struct adapter *a)
{
	struct object *object;
	bool worked = false;
	unsigned long id;

	xa_for_each(&a->objects[QP], id, object) {
		if (stalls)
			break;
		if (object->state == MLX5_QPC_STATE_RTS || object->state == MLX5_QPC_STATE_ERR)
			worked |= run_sends(a, object);
		if (object->state == MLX5_QPC_STATE_ERR)
			worked |= flush_receives(object);
	}
	xa_for_each(&a->objects[SQ], id, object)
		if (object->state == MLX5_SQC_STATE_RDY)
			worked |= run_sends(a, object);
	xa_for_each(&a->objects[CQ], id, object)
		worked |= notify(a, object);
	return worked;
}
