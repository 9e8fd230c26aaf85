// SPDX-License-Identifier: GPL-2.0
/*
 * A live patch of two functions that the recorder has thunks for: one of ib_core, and one of
 * rdma_cm, which may be loaded later. With hold=1, loading waits until that is set to 0.
 */

#include <linux/delay.h>
#include <linux/livepatch.h>
#include <linux/module.h>
#include <rdma/rdma_cm.h>

static bool hold;
module_param(hold, bool, 0644);
MODULE_PARM_DESC(hold, "Do not finish loading while this is set");

static unsigned int loans;
module_param(loans, uint, 0444);
MODULE_PARM_DESC(loans, "How many MRs the patched function has lent");

/* Lends the pool's last MR, where the original lends the first. */
static struct ib_mr *lend_last(struct ib_qp *qp, struct list_head *pool)
{
	struct ib_mr *mr = NULL;
	unsigned long flags;

	spin_lock_irqsave(&qp->mr_lock, flags);
	if (!list_empty(pool)) {
		mr = list_last_entry(pool, struct ib_mr, qp_entry);
		list_del(&mr->qp_entry);
		qp->mrs_used++;
		loans++;
	}
	spin_unlock_irqrestore(&qp->mr_lock, flags);
	return mr;
}

static int refuse_qp(struct rdma_cm_id *id, struct ib_pd *pd, struct ib_qp_init_attr *attributes)
{
	return -EOPNOTSUPP;
}

static struct klp_func of_core[] = { { .old_name = "ib_mr_pool_get", .new_func = lend_last }, {} };
static struct klp_func of_cm[] = { { .old_name = "rdma_create_qp", .new_func = refuse_qp }, {} };

static struct klp_object objects[] = {
	{ .name = "ib_core", .funcs = of_core },
	{ .name = "rdma_cm", .funcs = of_cm },
	{}
};

static struct klp_patch patch = { .mod = THIS_MODULE, .objs = objects };

static int __init start(void)
{
	while (READ_ONCE(hold))
		msleep(20);
	return klp_enable_patch(&patch);
}
module_init(start);

static void __exit stop(void)
{
}
module_exit(stop);

MODULE_DESCRIPTION("A live patch of functions that rdma_reftrace hooks");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
