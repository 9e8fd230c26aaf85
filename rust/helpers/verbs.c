// SPDX-License-Identifier: GPL-2.0
/* The parts of RDMA and network devices that lie behind inline code, locks or RCU. */

#include <linux/cpu.h>
#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

#include "glue.h"

/*
 * We never call this function. Its CRC covers struct ib_device and all that leads from there, so
 * importing it makes the kernel refuse a module that was built for another RDMA stack.
 */
static typeof(ib_device_put) *const for_the_crc __used = ib_device_put;

/* Every device that is in sysfs is on this set's list. */
static struct kset *all_devices(void)
{
	struct device *cpu = get_cpu_device(raw_smp_processor_id());

	return cpu ? cpu->kobj.kset : NULL;
}

/* The core's class of devices, which it does not export. NULL while there is no RDMA device. */
static const struct class *find_class(void)
{
	struct kset *devices = all_devices();
	const struct class *found = NULL;
	struct device *device;

	if (!devices)
		return NULL;
	spin_lock(&devices->list_lock);
	list_for_each_entry_reverse(device, &devices->list, kobj.entry)
		if (device->class && !strcmp(device->class->name, "infiniband")) {
			found = device->class;
			break;
		}
	spin_unlock(&devices->list_lock);
	return found;
}

struct visitor {
	rr_visit_fn *visit;
	void *context;
};

static int visit_device(struct device *device, void *data)
{
	struct ib_core_device *member = container_of(device, struct ib_core_device, dev);
	const struct visitor *visitor = data;

	/* The class also has a stand-in for each device in each other network namespace. */
	if (member == &member->owner->coredev)
		visitor->visit((unsigned long)member->owner, visitor->context);
	return 0;
}

/*
 * Shows each RDMA device in sysfs, whose memory stays meanwhile. May sleep. The core shows
 * its clients only the devices that are not being removed, and does so under locks that a
 * hang can hold. This takes none of the core's locks.
 */
void rr_devices(rr_visit_fn *visit, void *context)
{
	struct visitor visitor = { visit, context };
	const struct class *class = find_class();

	if (class)
		class_for_each_device((struct class *)class, NULL, &visitor, visit_device);
}

/*
 * Keeps a device in sysfs, if it still is, and the caller may then not sleep. The core frees
 * its tables and lists, and lets its driver go, only after it has left sysfs.
 */
bool rr_device_pin(struct ib_device *device)
{
	struct kset *devices = device->dev.kobj.kset;

	spin_lock(&devices->list_lock);
	if (!list_empty(&device->dev.kobj.entry))
		return true;
	spin_unlock(&devices->list_lock);
	return false;
}

void rr_device_unpin(struct ib_device *device)
{
	spin_unlock(&device->dev.kobj.kset->list_lock);
}

/* The thread that is removing a device, or zero. A mutex keeps flags in its owner's low bits. */
u32 rr_device_remover(struct ib_device *device)
{
	struct task_struct *task;
	unsigned long owner;
	u32 thread;

#ifdef CONFIG_PREEMPT_RT
	owner = (unsigned long)READ_ONCE(device->unregistration_lock.rtmutex.owner);
#else
	owner = atomic_long_read(&device->unregistration_lock.owner);
#endif
	task = (struct task_struct *)(owner & ~7UL);
	return task && rr_peek(&thread, (unsigned long)&task->pid, sizeof(thread)) ? thread : 0;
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

/*
 * Shows the first resource from @id on, under the lock that keeps it from being deleted, and
 * moves @id past it. Returns false if there is none.
 */
bool rr_next_resource(unsigned long list, unsigned long *id, rr_visit_fn *visit, void *context)
{
	struct xarray *resources = (struct xarray *)list;
	void *resource;

	xa_lock(resources);
	resource = xa_find(resources, id, ULONG_MAX, XA_PRESENT);
	if (resource)
		visit((unsigned long)resource, context);
	xa_unlock(resources);
	++*id;
	return resource;
}

/* The first resource from @id on, or zero. Nothing here keeps it from being deleted. */
unsigned long rr_resource_from(unsigned long list, unsigned long *id)
{
	return (unsigned long)xa_find((struct xarray *)list, id, ULONG_MAX, XA_PRESENT);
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

/* Whether a GPU's driver has supplied the memory, so that none of it is the host's. */
bool rr_umem_is_peer(const struct ib_umem *umem)
{
#ifdef HAVE_PEER_MEMORY
	return umem->is_peer;
#else
	return false;
#endif
}

bool rr_rtnl_is_locked(void)
{
	return rtnl_is_locked();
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

bool rr_netdev_is_unregistered(const struct net_device *netdev)
{
	return netdev->reg_state == NETREG_UNREGISTERED;
}

/* They only look up a value, and the compiler knows it, so their results must seem used. */
void rr_call_harmless_functions(void)
{
	barrier_data(ib_wc_status_msg(IB_WC_SUCCESS));
	barrier_data(ib_event_msg(IB_EVENT_CQ_ERR));
	barrier_data(mult_to_ib_rate(1));
}
