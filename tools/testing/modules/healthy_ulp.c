// SPDX-License-Identifier: GPL-2.0
/*
 * An RDMA client with no fault, whose traffic buries those of faulty_ulp.
 *
 * Writing N to the parameter "rounds" takes and drops references N times, and
 * to "holders" takes N more that it keeps until the device or this module goes.
 */

#include <linux/module.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>

#include "address_gid.h"

#define POOLED_CQES 4

static char *dev_param = "rxe0";
module_param_named(dev, dev_param, charp, 0444);
MODULE_PARM_DESC(dev, "The RDMA device to use");

/* The lock on this module's parameters guards these. */
static struct ib_device *device;
static LIST_HEAD(holders);

struct holder {
	struct list_head node;
	struct work_struct work;
	const struct ib_gid_attr *gid;
	struct ib_device *dev;
	struct ib_cq *cq;
};

/* Inlined, so that each caller is a call site of its own. */
static __always_inline struct holder *take(void)
{
	struct holder *holder = kzalloc(sizeof(*holder), GFP_KERNEL | __GFP_NOFAIL);
	struct net_device *netdev = ib_device_get_netdev(device, PORT);

	holder->gid = rdma_get_gid_attr(device, PORT, address_gid(device));
	holder->dev = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
	holder->cq = ib_cq_pool_get(device, POOLED_CQES, 0, IB_POLL_WORKQUEUE);
	dev_put(netdev);
	return holder;
}

static __always_inline void drop(struct holder *holder)
{
	if (!IS_ERR(holder->cq))
		ib_cq_pool_put(holder->cq, POOLED_CQES);
	if (holder->dev)
		ib_device_put(holder->dev);
	if (!IS_ERR(holder->gid))
		rdma_put_gid_attr(holder->gid);
	kfree(holder);
}

static noinline void use_briefly(void)
{
	drop(take());
	if (ib_device_try_get(device))
		ib_device_put(device);
}

static void finish_in_worker(struct work_struct *work)
{
	drop(container_of(work, struct holder, work));
}

static noinline void hand_to_worker(struct workqueue_struct *queue)
{
	struct holder *holder = take();

	INIT_WORK(&holder->work, finish_in_worker);
	queue_work(queue, &holder->work);
}

static noinline struct holder *produce(void)
{
	return take();
}

static noinline void consume(struct holder *holder)
{
	drop(holder);
}

/* The references overlap, and go in the order in which they came. */
static int set_rounds(const char *text, const struct kernel_param *param)
{
	struct workqueue_struct *queue;
	struct holder *older, *newer;
	unsigned int rounds;

	if (!device || kstrtouint(text, 0, &rounds))
		return -EINVAL;
	queue = alloc_ordered_workqueue(KBUILD_MODNAME, 0);
	if (!queue)
		return -ENOMEM;
	for (older = produce(); rounds--; older = newer) {
		newer = produce();
		hand_to_worker(queue);
		consume(older);
		use_briefly();
		if (rounds % 16 == 0)
			flush_workqueue(queue);
	}
	consume(older);
	destroy_workqueue(queue);
	return 0;
}
module_param_call(rounds, set_rounds, NULL, NULL, 0200);

static int set_holders(const char *text, const struct kernel_param *param)
{
	unsigned int count;

	if (!device || kstrtouint(text, 0, &count))
		return -EINVAL;
	while (count--)
		list_add_tail(&take()->node, &holders);
	return 0;
}
module_param_call(holders, set_holders, NULL, NULL, 0200);

static int client_add(struct ib_device *dev)
{
	if (strcmp(dev_name(&dev->dev), dev_param))
		return -ENODEV;
	WRITE_ONCE(device, dev);
	return 0;
}

static void client_remove(struct ib_device *dev, void *data)
{
	struct holder *holder, *next;

	kernel_param_lock(THIS_MODULE);
	device = NULL;
	list_for_each_entry_safe(holder, next, &holders, node) {
		list_del(&holder->node);
		drop(holder);
	}
	kernel_param_unlock(THIS_MODULE);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = client_add,
	.remove = client_remove,
};

module_driver(client, ib_register_client, ib_unregister_client);

MODULE_DESCRIPTION("Healthy RDMA reference traffic");
MODULE_LICENSE("GPL");
