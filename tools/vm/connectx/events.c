// SPDX-License-Identifier: GPL-2.0
/* What the adapter tells the host: completions, and events with their interrupts. */
#include "model.h"

#include <linux/mlx5/cq.h>

/* Writes the last 64 bytes of an EQ's or a CQ's next entry, with the owner's bit last. */
static void produce(struct object *queue, u8 *entry)
{
	struct ring *ring = &queue->send;
	u64 offset = entry_at(ring, ring->next) + BIT(ring->log_stride) - 64;

	if (queue->abandoned)
		return;
	entry[63] = (entry[63] & ~1) | (ring->next >> ring->log_size & 1);
	ring->next++;
	buffer_io(&queue->buffer, offset, entry, 63, true);
	dma_wmb();
	buffer_io(&queue->buffer, offset + 63, entry + 63, 1, true);
}

static void post_event(struct adapter *a, struct object *eq, struct mlx5_eqe *eqe)
{
	if (!eq)
		return;
	produce(eq, (u8 *)eqe);
	raise_interrupt(a, MLX5_GET(eqc, eq->context, intr));
}

struct object *eq_for(struct adapter *a, u8 type)
{
	struct object *eq;
	unsigned long id;

	xa_for_each(&a->objects[EQ], id, eq)
		if (eq->event_mask & BIT_ULL(type))
			return eq;
	return NULL;
}

void post_async_event(struct adapter *a, struct mlx5_eqe *eqe)
{
	post_event(a, eq_for(a, eqe->type), eqe);
}

/* A CQ is armed while its record has the number of the next event. */
bool notify(struct adapter *a, struct object *cq)
{
	struct mlx5_eqe eqe = { .type = MLX5_EVENT_TYPE_COMP };
	u32 arm = read_record(cq, 1);

	if ((arm >> 28 & 3) != (cq->events & 3) || !((cq->send.next - arm) & 0xffffff))
		return false;
	cq->events++;
	eqe.data.comp.cqn = cpu_to_be32(cq->id);
	post_event(a, find(a, EQ, MLX5_GET(cqc, cq->context, c_eqn_or_apu_element)), &eqe);
	return true;
}

void complete_on(struct object *cq, struct object *qp, struct mlx5_cqe64 *cqe, u8 syndrome)
{
	cqe->srqn = cpu_to_be32(qp->user_index);
	cqe->sop_drop_qpn |= cpu_to_be32(qp->id);
	((struct mlx5_err_cqe *)cqe)->syndrome = syndrome;
	if (cq)
		produce(cq, (u8 *)cqe);
}

void fail_qp(struct adapter *a, struct object *qp)
{
	struct mlx5_eqe eqe = { .type = MLX5_EVENT_TYPE_SRQ_LAST_WQE };

	eqe.data.qp_srq.qp_srq_n = cpu_to_be32(qp->id);
	if (qp->state != MLX5_QPC_STATE_ERR && qp->parent[OF_SRQ])
		post_async_event(a, &eqe);
	qp->state = MLX5_QPC_STATE_ERR;
}
