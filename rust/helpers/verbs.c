// SPDX-License-Identifier: GPL-2.0
/* The parts of RDMA and network devices that lie behind inline code, locks or RCU. */

#include <linux/module.h>
#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#include "glue.h"

/* A client's add() is given no context, so visits take turns with this. */
static DEFINE_MUTEX(visit_mutex);
static struct {
	struct task_struct *task;
	rr_visit_fn *visit;
	void *context;
} visitor;

static int visit_device(struct ib_device *device)
{
	/* A device that registers meanwhile calls from its own task. Probes see that one. */
	if (READ_ONCE(visitor.task) == current)
		visitor.visit((unsigned long)device, visitor.context);
	return -EOPNOTSUPP;
}

/* May sleep. The core shows its devices only to clients, so this is one that declines each. */
int rr_devices(rr_visit_fn *visit, void *context)
{
	struct ib_client *client = kzalloc(sizeof(*client), GFP_KERNEL);
	int error;

	if (!client)
		return -ENOMEM;
	client->name = KBUILD_MODNAME;
	client->add = visit_device;
	client->no_kverbs_req = 1;

	mutex_lock(&visit_mutex);
	visitor.visit = visit;
	visitor.context = context;
	WRITE_ONCE(visitor.task, current);
	error = ib_register_client(client);
	WRITE_ONCE(visitor.task, NULL);
	mutex_unlock(&visit_mutex);

	if (!error)
		ib_unregister_client(client);
	kfree(client);
	return error;
}

const char *rr_device_driver(const struct ib_device *device)
{
	return device->ops.owner ? device->ops.owner->name : "";
}

/* Each holds one reference. The core marks those that are attached with XA_MARK_1. */
unsigned int rr_device_clients(struct ib_device *device)
{
	unsigned int clients = 0;
	XA_STATE(state, &device->client_data, 0);
	void *data;

	rcu_read_lock();
	xas_for_each_marked(&state, data, ULONG_MAX, XA_MARK_1)
		clients += data != XA_RETRY_ENTRY;
	rcu_read_unlock();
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

bool rr_port_is_roce(const struct ib_device *device, u32 port)
{
	return rdma_is_port_valid(device, port) && rdma_protocol_roce(device, port);
}

/* Under RCU. */
struct net_device *rr_device_netdev(struct ib_device *device, u32 port)
{
	return device->port_data ? rcu_dereference_raw(device->port_data[port].netdev) : NULL;
}

/* The address of a port's private GID table, or zero; and how many slots it should have. */
unsigned long rr_device_gid_table(struct ib_device *device, u32 port, u32 *len)
{
	if (!device->port_data || port < rdma_start_port(device) || port > rdma_end_port(device))
		return 0;
	*len = device->port_data[port].immutable.gid_tbl_len;
	return (unsigned long)device->port_data[port].cache.gid;
}

/* @visit runs under the lock that keeps the resource from being deleted. May sleep. */
void rr_resources(unsigned long list, rr_visit_fn *visit, void *context)
{
	struct xarray *resources = (struct xarray *)list;
	unsigned long id;
	void *resource;

	xa_lock(resources);
	xa_for_each(resources, id, resource) {
		visit((unsigned long)resource, context);
		xa_unlock(resources);
		cond_resched();
		xa_lock(resources);
	}
	xa_unlock(resources);
}

unsigned long rr_resource(unsigned long list, u32 id)
{
	return (unsigned long)xa_load((struct xarray *)list, id);
}

bool rr_resource_is_hidden(unsigned long resource)
{
#ifdef HAVE_RESTRACK_NO_TRACK
	return ((struct rdma_restrack_entry *)resource)->no_track;
#else
	return false;
#endif
}

/* Those that an unregistration waits for. */
int rr_netdev_refs(const struct net_device *netdev)
{
#ifdef HAVE_NETDEV_COUNTS_ITSELF
	return netdev_refcnt_read(netdev) - 1;
#else
	return netdev_refcnt_read(netdev);
#endif
}

bool rr_netdev_is_leaving(const struct net_device *netdev)
{
	int state = netdev->reg_state;

	return state == NETREG_UNREGISTERING || state == NETREG_UNREGISTERED;
}

/* They only look up a string, and the compiler knows it, so their results must seem used. */
void rr_call_harmless_functions(void)
{
	barrier_data(ib_wc_status_msg(IB_WC_SUCCESS));
	barrier_data(ib_event_msg(IB_EVENT_CQ_ERR));
}

/*
 * The address of the object that the process which gave @command knows as @handle.
 * Nothing holds it. Zero if there is none, or if this kernel keeps the handles to itself.
 */
unsigned long rr_user_object(unsigned long command, u32 handle)
{
	void *object = NULL;
#ifdef HAVE_UVERBS_FILE
	const struct uverbs_attr_bundle *attrs = (const void *)command;
	const struct ib_uobject *uobject;

	rcu_read_lock();
	uobject = xa_load(&attrs->ufile->idr, handle);
	if (uobject)
		object = READ_ONCE(uobject->object);
	rcu_read_unlock();
#endif
	return (unsigned long)object;
}
