// SPDX-License-Identifier: GPL-2.0
/*
 * An RDMA client with planted faults, which knows nothing of rdma_reftrace.
 *
 * It is for throwaway guests: a scenario that fails half-way does not unwind,
 * and the test must not remove the device under one that is still running.
 */

#include <linux/debugfs.h>
#include <linux/module.h>

#include "faulty.h"

static char *dev_param = "rxe0";
module_param_named(dev, dev_param, charp, 0444);
MODULE_PARM_DESC(dev, "The RDMA device to use");

static char *netdev_param = "d0";
module_param_named(netdev, netdev_param, charp, 0444);
MODULE_PARM_DESC(netdev, "Its netdev");

bool fixed;
module_param(fixed, bool, 0644);
MODULE_PARM_DESC(fixed, "Run the corrected twins");

struct chore {
	struct llist_node node;
	release_fn release;
	void *object;
};

static LLIST_HEAD(teardown_chores);
static LLIST_HEAD(rescue_chores);
static DECLARE_COMPLETION(rescued);
static struct ib_device *device;
static struct dentry *folder;

static void add_chore(struct llist_head *chores, release_fn release, void *object)
{
	struct chore *chore = kmalloc(sizeof(*chore), GFP_KERNEL | __GFP_NOFAIL);

	chore->release = release;
	chore->object = object;
	llist_add(&chore->node, chores);
}

static void run_chores(struct llist_head *chores)
{
	struct chore *chore, *next;

	llist_for_each_entry_safe(chore, next, llist_del_all(chores), node) {
		chore->release(chore->object);
		kfree(chore);
	}
}

void at_teardown(release_fn release, void *object)
{
	add_chore(&teardown_chores, release, object);
}

void at_rescue(release_fn release, void *object)
{
	add_chore(&rescue_chores, release, object);
}

void at_teardown_if_fixed(release_fn release, void *object)
{
	add_chore(fixed ? &teardown_chores : &rescue_chores, release, object);
}

void release_now_if_fixed(release_fn release, void *object)
{
	if (fixed)
		release(object);
	else
		at_rescue(release, object);
}

void block_unless_fixed(void)
{
	if (!fixed)
		wait_for_completion(&rescued);
}

struct net_device *get_netdev(void)
{
	return dev_get_by_name(&init_net, netdev_param);
}

static int client_add(struct ib_device *dev)
{
	if (strcmp(dev_name(&dev->dev), dev_param))
		return -ENODEV;
	WRITE_ONCE(device, dev);
	return 0;
}

static void client_remove(struct ib_device *dev, void *data)
{
	WRITE_ONCE(device, NULL);
	run_chores(&teardown_chores);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = client_add,
	.remove = client_remove,
};

static int run_scenario(void *data, u64 times)
{
	struct ib_device *dev = READ_ONCE(device);
	const struct scenario *scenario = data;
	int err = dev || scenario->deviceless ? 0 : -ENODEV;

	while (!err && times--) {
		err = scenario->run(dev);
		cond_resched();
	}
	return err;
}
DEFINE_DEBUGFS_ATTRIBUTE(scenario_fops, NULL, run_scenario, "%llu\n");

static int rescue(void *data, u64 value)
{
	complete_all(&rescued);
	run_chores(&rescue_chores);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(rescue_fops, NULL, rescue, "%llu\n");

static void publish(const struct scenario *scenario)
{
	for (; scenario->name; scenario++)
		debugfs_create_file_unsafe(scenario->name, 0200, folder, (void *)scenario,
					   &scenario_fops);
}

static int __init faulty_init(void)
{
	int err = ib_register_client(&client);

	if (err)
		return err;
	folder = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file_unsafe("rescue", 0200, folder, NULL, &rescue_fops);
	publish(caller_scenarios);
	publish(connection_scenarios);
	publish(core_bug_scenarios);
	publish(correct_scenarios);
	publish(object_scenarios);
	publish(reference_scenarios);
	publish(resource_scenarios);
	publish(share_scenarios);
	publish(subnet_scenarios);
	publish(traffic_scenarios);
	publish(wait_scenarios);
	return 0;
}
module_init(faulty_init);

static void __exit faulty_exit(void)
{
	struct chore *chore, *next;

	debugfs_remove(folder);
	ib_unregister_client(&client);
	llist_for_each_entry_safe(chore, next, llist_del_all(&rescue_chores), node)
		kfree(chore);
}
module_exit(faulty_exit);

MODULE_DESCRIPTION("Planted RDMA reference faults and their corrected twins");
MODULE_LICENSE("GPL");
