/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _TESTING_ADDRESS_GID_H
#define _TESTING_ADDRESS_GID_H

#include <rdma/ib_verbs.h>

#define PORT 1

/*
 * The index of the GID entry that the tests use. On Soft-RoCE, the netdev's IPv4 address comes
 * after the default GID. mlx5 has each of the two twice, for RoCE v1 and v2. On InfiniBand it has
 * only the default.
 */
static inline int address_gid(struct ib_device *dev)
{
	if (dev->ops.driver_id != RDMA_DRIVER_MLX5)
		return 1;
	return rdma_protocol_roce(dev, PORT) ? 3 : 0;
}

#endif
