// SPDX-License-Identifier: GPL-2.0
/* A write to bench/client makes a PD, a CQ, a QP and an MR as a kernel ULP does, and frees them. */

#include <linux/debugfs.h>
#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#include "bench.h"

/* The RDMA device on d0, or NULL. The caller puts it. */
struct ib_device *bench_get_device(void)
{
	struct net_device *netdev = dev_get_by_name(&init_net, "d0");
	struct ib_device *device;

	if (!netdev)
		return NULL;
	device = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
	dev_put(netdev);
	return device;
}

static int use_queue(struct ib_pd *pd, struct ib_cq *cq)
{
	struct ib_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 2, .max_recv_wr = 2, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IB_QPT_RC,
	};
	struct ib_qp *qp = ib_create_qp(pd, &attr);
	struct ib_mr *mr;
	int error;

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 1);
	error = IS_ERR(mr) ? PTR_ERR(mr) : ib_dereg_mr(mr);
	return ib_destroy_qp(qp) ?: error;
}

static int use_device(struct ib_device *device)
{
	struct ib_pd *pd = ib_alloc_pd(device, 0);
	struct ib_cq *cq;
	int error;

	if (IS_ERR(pd))
		return PTR_ERR(pd);
	cq = ib_alloc_cq(device, NULL, 4, 0, IB_POLL_DIRECT);
	error = PTR_ERR_OR_ZERO(cq);
	if (!error) {
		error = use_queue(pd, cq);
		ib_free_cq(cq);
	}
	ib_dealloc_pd(pd);
	return error;
}

static int client_write(void *data, u64 unused)
{
	struct ib_device *device = bench_get_device();
	int error;

	if (!device)
		return -ENODEV;
	error = use_device(device);
	ib_device_put(device);
	return error;
}
DEFINE_DEBUGFS_ATTRIBUTE(client_fops, NULL, client_write, "%llu\n");

void bench_client_init(void)
{
	debugfs_create_file_unsafe("client", 0200, bench_dir, NULL, &client_fops);
}
