// SPDX-License-Identifier: GPL-2.0
/* The parts of RDMA and network devices that lie behind inline code, locks or RCU. */

#include <linux/module.h>

#include "helpers.h"

const char *rr_device_driver(const struct ib_device *device)
{
	return device->ops.owner ? device->ops.owner->name : "";
}

void rr_device_data_path(const struct ib_device *device, struct rr_data_path *path)
{
	path->post_send = (unsigned long)device->ops.post_send;
	path->post_recv = (unsigned long)device->ops.post_recv;
	path->post_srq_recv = (unsigned long)device->ops.post_srq_recv;
	path->poll_cq = (unsigned long)device->ops.poll_cq;
	path->req_notify_cq = (unsigned long)device->ops.req_notify_cq;
}

struct ib_device *rr_device_of(struct device *device)
{
	return container_of(device, struct ib_device, dev);
}

/* Each holds one reference. The core marks those that are attached with XA_MARK_1. */
unsigned int rr_device_clients(struct ib_device *device)
{
	unsigned int clients = 0;
	XA_STATE(state, &device->client_data, 0);
	void *data;

	guard(rcu)();
	xas_for_each_marked(&state, data, ULONG_MAX, XA_MARK_1)
		clients += data != XA_RETRY_ENTRY;
	return clients;
}

u32 rr_device_first_port(const struct ib_device *device)
{
	return rdma_start_port(device);
}

u32 rr_device_last_port(const struct ib_device *device)
{
	return rdma_end_port(device);
}

/* Under RCU. */
struct net_device *rr_device_netdev(struct ib_device *device, u32 port)
{
	return device->port_data ? rcu_dereference_raw(device->port_data[port].netdev) : NULL;
}

/* @visit runs under the lock that keeps the resource from being deleted. May sleep. */
void rr_device_resources(struct ib_device *device, enum rdma_restrack_type type,
			 rr_resource_fn *visit, void *context)
{
	struct xarray *resources = &device->res[type].xa;
	struct rdma_restrack_entry *resource;
	unsigned long id;

	xa_lock(resources);
	xa_for_each(resources, id, resource) {
		visit(resource, context);
		xa_unlock(resources);
		cond_resched();
		xa_lock(resources);
	}
	xa_unlock(resources);
}

struct rdma_restrack_entry *rr_device_resource(struct ib_device *device,
					       enum rdma_restrack_type type, u32 id)
{
	return xa_load(&device->res[type].xa, id);
}

static struct ib_gid_table *gid_table(struct ib_device *device, u32 port)
{
	return device->port_data && rdma_is_port_valid(device, port) ?
		       device->port_data[port].cache.gid : NULL;
}

/* For a caller that keeps the table from changing. */
struct ib_gid_table_entry *rr_device_gid(struct ib_device *device, u32 port, u32 index)
{
	struct ib_gid_table *table = gid_table(device, port);

	return table && index < table->sz ? table->data_vec[index] : NULL;
}

/* May sleep. */
void rr_device_gids(struct ib_device *device, u32 port,
		    void (*visit)(struct ib_gid_table_entry *entry, void *context), void *context)
{
	struct ib_gid_table *table = gid_table(device, port);

	if (!table)
		return;
	guard(mutex)(&table->lock);
	for (int index = 0; index < table->sz; index++)
		if (table->data_vec[index])
			visit(table->data_vec[index], context);
}

const char *rr_netdev_name(const struct net_device *netdev)
{
	return netdev->name;
}

int rr_netdev_index(const struct net_device *netdev)
{
	return netdev->ifindex;
}

int rr_netdev_refs(const struct net_device *netdev)
{
	return netdev_refcnt_read(netdev);
}

bool rr_netdev_is_leaving(const struct net_device *netdev)
{
	u8 state = READ_ONCE(netdev->reg_state);

	return state == NETREG_UNREGISTERING || state == NETREG_UNREGISTERED;
}

struct net_device *rr_netdev_of_notice(void *notice)
{
	return netdev_notifier_info_to_dev(notice);
}
