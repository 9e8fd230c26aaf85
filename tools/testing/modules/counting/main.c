// SPDX-License-Identifier: GPL-2.0
/*
 * An RDMA client with planted faults in counts of its own. It knows nothing of rdma_reftrace,
 * and is for throwaway guests.
 */

#include <linux/debugfs.h>
#include <linux/module.h>

#include "counting.h"

static char *dev_param = "rxe0";
module_param_named(dev, dev_param, charp, 0444);
MODULE_PARM_DESC(dev, "The RDMA device to use");

bool fixed;
module_param(fixed, bool, 0644);
MODULE_PARM_DESC(fixed, "Run the corrected twins");

static bool pins_device;
module_param(pins_device, bool, 0444);
MODULE_PARM_DESC(pins_device, "Take a reference on the device in the init function, for good");

struct ib_device *device;
static struct dentry *folder;

static int client_add(struct ib_device *dev)
{
	if (strcmp(dev_name(&dev->dev), dev_param))
		return -ENODEV;
	WRITE_ONCE(device, dev);
	return 0;
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = client_add,
};

static int run_scenario(void *data, u64 times)
{
	const struct scenario *scenario = data;
	int err = READ_ONCE(device) ? 0 : -ENODEV;

	while (!err && times--) {
		err = scenario->run();
		cond_resched();
	}
	return err;
}
DEFINE_DEBUGFS_ATTRIBUTE(scenario_fops, NULL, run_scenario, "%llu\n");

static void publish(const struct scenario *scenario)
{
	for (; scenario->name; scenario++)
		debugfs_create_file_unsafe(scenario->name, 0200, folder, (void *)scenario,
					   &scenario_fops);
}

static int __init counting_init(void)
{
	int err = ib_register_client(&client);

	if (err)
		return err;
	if (pins_device && device && refcount_inc_not_zero(&device->refcount) && fixed)
		ib_device_put(device);
	folder = debugfs_create_dir(KBUILD_MODNAME, NULL);
	publish(connection_scenarios);
	publish(correct_scenarios);
	publish(sleeper_scenarios);
	return 0;
}
module_init(counting_init);

static void __exit counting_exit(void)
{
	debugfs_remove(folder);
	ib_unregister_client(&client);
	free_connections();
}
module_exit(counting_exit);

MODULE_DESCRIPTION("Planted faults in a client's own counts, and their corrected twins");
MODULE_LICENSE("GPL");
