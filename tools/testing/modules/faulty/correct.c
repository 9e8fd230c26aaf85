// SPDX-License-Identifier: GPL-2.0
/* No fault: these show what becomes of a correct client when its provider is awkward. */

#include "faulty.h"

static int use_mr(struct ib_device *dev)
{
	struct ib_pd *pd = make_pd(dev);
	struct ib_mr *mr = make_mr(pd);

	if (!IS_ERR(mr))
		release_mr(mr);
	if (!IS_ERR(pd))
		release_pd(pd);
	return PTR_ERR_OR_ZERO(mr);
}

static int with_own_qp(struct ib_device *dev, void (*use)(struct ib_qp *qp))
{
	struct ib_qp *qp = make_qp(KEEP(pd, dev), KEEP(cq, dev), NULL);

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	if (use)
		use(qp);
	release_qp(qp);
	return 0;
}

static int use_qp(struct ib_device *dev)
{
	return with_own_qp(dev, NULL);
}

/* A QP that has never left the reset state cannot be drained. */
static void start_and_drain(struct ib_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT, .port_num = PORT };

	ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS);
	ib_drain_sq(qp);
}

static int drain_qp(struct ib_device *dev)
{
	return with_own_qp(dev, start_and_drain);
}

static int keep_qps(struct ib_device *dev)
{
	struct ib_pd *pd = KEEP(pd, dev);
	struct ib_cq *cq = KEEP(cq, dev);
	struct ib_qp *qp = NULL;

	for (int i = 0; i < 3; i++)
		qp = KEEP(qp, pd, cq, NULL);
	return PTR_ERR_OR_ZERO(qp);
}

/* Makes a PD under each of so many owners' names, as if that many modules had. */
static int many_owners(struct ib_device *dev)
{
	char name[16];

	for (int i = 0; i < 512; i++) {
		struct ib_pd *pd;

		snprintf(name, sizeof(name), "owner%d", i);
		pd = __ib_alloc_pd(dev, 0, name);
		if (IS_ERR(pd))
			return PTR_ERR(pd);
		ib_dealloc_pd(pd);
		cond_resched();
	}
	return 0;
}

const struct scenario correct_scenarios[] = {
	SCENARIO(use_mr),
	SCENARIO(use_qp),
	SCENARIO(drain_qp),
	SCENARIO(keep_qps),
	SCENARIO(many_owners),
	{}
};
