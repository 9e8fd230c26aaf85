// SPDX-License-Identifier: GPL-2.0
/* The module's entry in the freestanding build. In the other, the kernel crate has it. */

#include <linux/module.h>

#include "glue.h"

static int __init start(void)
{
	return rdma_reftrace_start();
}
module_init(start);

static void __exit stop(void)
{
	rdma_reftrace_stop();
}
module_exit(stop);

MODULE_DESCRIPTION("Flight recorder for references on RDMA objects");
MODULE_LICENSE("GPL");
