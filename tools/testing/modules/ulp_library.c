// SPDX-License-Identifier: GPL-2.0
/* A correct library that makes RDMA objects for its clients, as rtrs_core does. */

#include <linux/module.h>

#include "ulp_library.h"

struct ib_pd *library_open(struct ib_device *device)
{
	struct ib_pd *pd = ib_alloc_pd(device, 0);

	return IS_ERR(pd) ? NULL : pd;
}
EXPORT_SYMBOL_GPL(library_open);

void library_close(struct ib_pd *pd)
{
	ib_dealloc_pd(pd);
}
EXPORT_SYMBOL_GPL(library_close);

MODULE_DESCRIPTION("Makes RDMA objects for other modules");
MODULE_LICENSE("GPL");
