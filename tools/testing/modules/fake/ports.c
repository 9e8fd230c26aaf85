// SPDX-License-Identifier: GPL-2.0
/* The ports of fake0: how many, of which link layer, and their counters. */

#include <linux/module.h>
#include <linux/netdevice.h>
#include <rdma/ib_mad.h>

#include "fake.h"

static unsigned int ports = 1;
module_param(ports, uint, 0444);
MODULE_PARM_DESC(ports, "How many ports it has");

static char *netdevs;
module_param(netdevs, charp, 0444);
MODULE_PARM_DESC(netdevs, "Port N has the netdev of this name with N after it");

static char *link = "";
module_param(link, charp, 0444);
MODULE_PARM_DESC(link, "infiniband or iwarp; by default it is neither, nor RoCE");

static char *hw_counters[8];
static int hw_counter_count;
module_param_array(hw_counters, charp, &hw_counter_count, 0444);
MODULE_PARM_DESC(hw_counters, "The names of its counters, which rise by 1000 a second");

static u32 capabilities;

static int fake_query_port(struct ib_device *dev, u32 port, struct ib_port_attr *attr)
{
	attr->state = IB_PORT_ACTIVE;
	attr->gid_tbl_len = 2;
	attr->pkey_tbl_len = capabilities == RDMA_CORE_PORT_IBA_IB;
	attr->max_mtu = IB_MTU_2048;
	attr->active_mtu = IB_MTU_2048;
	attr->lid = 2;
	attr->sm_lid = 1;
	return 0;
}

static int fake_port_immutable(struct ib_device *dev, u32 port, struct ib_port_immutable *info)
{
	info->gid_tbl_len = 2;
	info->core_cap_flags = capabilities;
	if (capabilities == RDMA_CORE_PORT_IBA_IB) {
		info->pkey_tbl_len = 1;
		info->max_mad_size = IB_MGMT_MAD_SIZE;
	}
	return 0;
}

static int fake_query_gid(struct ib_device *dev, u32 port, int index, union ib_gid *gid)
{
	*gid = (union ib_gid){ .raw = { 0xfe, 0x80, [15] = index + 1 } };
	return 0;
}

static int fake_query_pkey(struct ib_device *dev, u32 port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

static const struct ib_device_ops port_ops = {
	.get_port_immutable = ANY_KERNEL(fake_port_immutable),
	.query_gid = ANY_KERNEL(fake_query_gid),
	.query_pkey = ANY_KERNEL(fake_query_pkey),
	.query_port = ANY_KERNEL(fake_query_port),
};

#ifndef LACKS_COUNTER_DESCRIPTIONS
static struct rdma_hw_stats *fake_alloc_counters(struct ib_device *dev, u32 port)
{
	static struct rdma_stat_desc descriptions[ARRAY_SIZE(hw_counters)];

	for (int i = 0; i < hw_counter_count; i++)
		descriptions[i].name = hw_counters[i];
	return rdma_alloc_hw_stats_struct(descriptions, hw_counter_count, 0);
}

static int fake_read_counters(struct ib_device *dev, struct rdma_hw_stats *stats, u32 port,
			      int index)
{
	for (int i = 0; i < hw_counter_count; i++)
		stats->value[i] = ktime_to_ms(ktime_get());
	return hw_counter_count;
}
#endif

static int set_netdev(struct ib_device *dev, u32 port)
{
	struct net_device *netdev;
	char name[IFNAMSIZ];
	int err;

	snprintf(name, sizeof(name), "%s%u", netdevs, port);
	netdev = dev_get_by_name(&init_net, name);
	if (!netdev)
		return -ENODEV;
	err = ib_device_set_netdev(dev, netdev, port);
	dev_put(netdev);
	return err;
}

int set_up_ports(struct ib_device *dev)
{
	int err = 0;

	dev->phys_port_cnt = ports;
	dev->node_type = RDMA_NODE_UNSPECIFIED;
	if (!strcmp(link, "infiniband")) {
		dev->node_type = RDMA_NODE_IB_CA;
		capabilities = RDMA_CORE_PORT_IBA_IB;
	} else if (!strcmp(link, "iwarp")) {
		dev->node_type = RDMA_NODE_RNIC;
		capabilities = RDMA_CORE_PORT_IWARP;
	} else if (*link) {
		return -EINVAL;
	}
	ib_set_device_ops(dev, &port_ops);
#ifndef LACKS_COUNTER_DESCRIPTIONS
	if (hw_counter_count) {
		dev->ops.alloc_hw_port_stats = fake_alloc_counters;
		dev->ops.get_hw_stats = fake_read_counters;
	}
#endif
	for (u32 port = 1; netdevs && port <= ports && !err; port++)
		err = set_netdev(dev, port);
	return err;
}
