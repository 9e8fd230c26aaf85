// SPDX-License-Identifier: GPL-2.0
/* A client that has ulp_library make a PD on a device, and forgets to close it. */

#include <linux/module.h>

#include "ulp_library.h"

static char *dev_param = "rxe0";
module_param_named(dev, dev_param, charp, 0444);
MODULE_PARM_DESC(dev, "The RDMA device to use");

static bool fixed;
module_param(fixed, bool, 0444);
MODULE_PARM_DESC(fixed, "Run the corrected twin");

static struct ib_pd *pd;

static int open_session(struct ib_device *device)
{
	if (strcmp(dev_name(&device->dev), dev_param))
		return -ENODEV;
	pd = library_open(device);
	return pd ? 0 : -ENOMEM;
}

static void close_session(struct ib_device *device, void *data)
{
	if (fixed)
		library_close(pd);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = open_session,
	.remove = close_session,
};

static int __init client_init(void)
{
	return ib_register_client(&client);
}
module_init(client_init);

static void __exit client_exit(void)
{
	ib_unregister_client(&client);
}
module_exit(client_exit);

MODULE_DESCRIPTION("Leaks what a library has made for it");
MODULE_LICENSE("GPL");
