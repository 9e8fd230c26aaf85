// SPDX-License-Identifier: GPL-2.0
/*
 * What the reftrace crate cannot reach from Rust: inline functions, fields of
 * the RDMA core's structures, and the module that it is linked into.
 * A true @reported means that Rust records the event, so the probes must not.
 */

#include <linux/module.h>
#include <linux/netdevice.h>
#include <rdma/reftrace.h>

/* Only Rust calls these; glue.rs has their prototypes. */
__diag_push();
__diag_ignore_all("-Wmissing-prototypes", "called from Rust");
__diag_ignore_all("-Wmissing-declarations", "called from Rust");

static_assert(REFTRACE_NR_CATEGORIES >= 20 && REFTRACE_VERBOSE == 4);
static_assert(sizeof(struct reftrace_token_state) == 2 * sizeof(u64));
static_assert(IB_POLL_SOFTIRQ == 0 && IB_POLL_WORKQUEUE == 1 && IB_POLL_UNBOUND_WORKQUEUE == 2 &&
	      IB_POLL_DIRECT == 3);

static struct ib_client client = { .name = KBUILD_MODNAME };

struct module *rdma_glue_module(void)
{
	return THIS_MODULE;
}

const char *rdma_glue_module_name(void)
{
	return KBUILD_MODNAME;
}

int rdma_glue_register(int (*add)(struct ib_device *device),
		       void (*remove)(struct ib_device *device, void *data))
{
	client.add = add;
	client.remove = remove;
	return ib_register_client(&client);
}

void rdma_glue_unregister(void)
{
	ib_unregister_client(&client);
}

void rdma_glue_set_client_data(struct ib_device *device, void *data)
{
	ib_set_client_data(device, &client, data);
}

refcount_t *rdma_glue_device_count(struct ib_device *device)
{
	return &device->refcount;
}

bool rdma_glue_device_has_verbs(struct ib_device *device)
{
	return device->kverbs_provider;
}

struct ib_device *rdma_glue_device_by_netdev(const char *name, bool reported)
{
	struct net_device *ndev = dev_get_by_name(&init_net, name);
	struct ib_device *device;

	if (!ndev)
		return NULL;
	if (__REFTRACE_BUILT && reported)
		device = reftrace_unprobed_device_by_netdev(ndev, RDMA_DRIVER_UNKNOWN);
	else
		device = ib_device_get_by_netdev(ndev, RDMA_DRIVER_UNKNOWN);
	dev_put(ndev);
	return device;
}

void rdma_glue_device_put(struct ib_device *device, bool reported)
{
	if (__REFTRACE_BUILT && reported)
		reftrace_unprobed_device_put(device);
	else
		ib_device_put(device);
}

const struct ib_gid_attr *rdma_glue_gid_get(struct ib_device *device, u32 port, int index,
					    bool reported)
{
	if (__REFTRACE_BUILT && reported)
		return reftrace_unprobed_get_gid(device, port, index);
	return rdma_get_gid_attr(device, port, index);
}

void rdma_glue_gid_hold(const struct ib_gid_attr *attr, bool reported)
{
	if (__REFTRACE_BUILT && reported)
		reftrace_unprobed_hold_gid(attr);
	else
		rdma_hold_gid_attr(attr);
}

void rdma_glue_gid_put(const struct ib_gid_attr *attr, bool reported)
{
	if (__REFTRACE_BUILT && reported)
		reftrace_unprobed_put_gid(attr);
	else
		rdma_put_gid_attr(attr);
}

const u8 *rdma_glue_gid_address(const struct ib_gid_attr *attr)
{
	return attr->gid.raw;
}

atomic_t *rdma_glue_pd_count(struct ib_pd *pd)
{
	return &pd->usecnt;
}

void rdma_glue_pd_free(struct ib_pd *pd)
{
	ib_dealloc_pd(pd);
}

atomic_t *rdma_glue_cq_count(struct ib_cq *cq)
{
	return &cq->usecnt;
}

__diag_pop();
