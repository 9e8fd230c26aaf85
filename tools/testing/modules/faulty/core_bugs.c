// SPDX-License-Identifier: GPL-2.0
/* Brings back two bugs of the RDMA core, without changing its code. */

#include <linux/inetdevice.h>
#include <linux/kprobes.h>
#include <linux/module.h>

#include "faulty.h"

/* Finds one of the core's functions that it does not export. */
static void *address_of(const char *function)
{
	struct kprobe probe = { .symbol_name = function };
	unsigned long address;

	if (register_kprobe(&probe))
		return NULL;
	address = (unsigned long)probe.addr;
	unregister_kprobe(&probe);
	/* A probe lies just past the start of a function that begins with a landing pad. */
	return (void *)ALIGN_DOWN(address, IS_ENABLED(CONFIG_X86_KERNEL_IBT) ? 8 : 1);
}

static int call(const char *name, struct ib_device *dev)
{
	void (*function)(struct ib_device *dev) = address_of(name);

	if (!function)
		return -ENOENT;
	if (!fixed)
		function(dev);
	return 0;
}

/* The fault, as before Linux 9af0feae8016: the GID table misses what happens until hear_again. */
static int go_deaf(struct ib_device *dev)
{
	return call("ib_device_disable_gid_updates", dev);
}

static int hear_again(struct ib_device *dev)
{
	return call("ib_device_enable_gid_updates", dev);
}

static struct endpoint *endpoint;
static work_func_t neighbour_handler;
static struct work_struct *neighbour_work;
static atomic_t kept;

static int queueing(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct work_struct *work = (void *)regs_get_kernel_argument(regs, 2);

	if (work->func != neighbour_handler)
		return 1;
	neighbour_work = work;
	return 0;
}

/*
 * rdma_cm takes a reference on an id for each neighbour update, and drops it if the id's work
 * is queued already. The fault, as before Linux 92a251c3df8e: it is never told so.
 */
static int queued(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	if (!fixed && !(u8)regs_return_value(regs)) {
		atomic_inc(&kept);
		regs_set_return_value(regs, true);
	}
	return 0;
}

static struct kretprobe deceiver;

static void drop_kept(void *unused)
{
	while (atomic_dec_if_positive(&kept) >= 0)
		neighbour_handler(neighbour_work);
}

/* Resolves a route to the address after the netdev's own. */
static int reach_neighbour(struct ib_device *dev)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct net_device *netdev = get_netdev();

	address.sin_addr.s_addr = htonl(ntohl(inet_select_addr(netdev, 0, RT_SCOPE_UNIVERSE)) + 1);
	dev_put(netdev);
	neighbour_handler = address_of("cma_netevent_work_handler");
	deceiver = (struct kretprobe){
		.kp.symbol_name = "queue_work_on", .entry_handler = queueing, .handler = queued,
	};
	at_rescue(drop_kept, NULL);
	endpoint = make_endpoint();
	return PTR_ERR_OR_ZERO(endpoint) ?:
	       rdma_resolve_addr(endpoint->id, NULL, (struct sockaddr *)&address, CM_TIMEOUT_MS) ?:
	       endpoint_wait(endpoint, RDMA_CM_EVENT_ADDR_RESOLVED) ?:
	       rdma_resolve_route(endpoint->id, CM_TIMEOUT_MS) ?:
	       endpoint_wait(endpoint, RDMA_CM_EVENT_ROUTE_RESOLVED) ?:
	       register_kretprobe(&deceiver);
}

static int leave_neighbour(struct ib_device *dev)
{
	unregister_kretprobe(&deceiver);
	release_endpoint(endpoint);
	return 0;
}

const struct scenario core_bug_scenarios[] = {
	SCENARIO(go_deaf),
	SCENARIO(hear_again),
	SCENARIO(reach_neighbour),
	SCENARIO(leave_neighbour),
	{}
};
