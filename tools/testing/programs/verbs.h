/* SPDX-License-Identifier: GPL-2.0 */
/* One call to make each kind of object. A failure ends the program with status 2. */
#ifndef VERBS_H
#define VERBS_H

#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PORT 1

static inline void *need(void *object, const char *what)
{
	if (!object)
		err(2, "cannot make the %s", what);
	return object;
}

/* Opens $RDMA_DEV, or else rxe0. */
static inline struct ibv_context *open_device(void)
{
	struct ibv_device **devices = need(ibv_get_device_list(NULL), "device list");
	const char *name = getenv("RDMA_DEV") ?: "rxe0";

	for (; *devices; devices++)
		if (!strcmp(ibv_get_device_name(*devices), name))
			return need(ibv_open_device(*devices), "context");
	errx(2, "there is no device %s", name);
}

static inline struct ibv_pd *make_pd(struct ibv_context *context)
{
	return need(ibv_alloc_pd(context), "PD");
}

static inline struct ibv_cq *make_cq(struct ibv_context *context)
{
	return need(ibv_create_cq(context, 4, NULL, NULL, 0), "CQ");
}

static inline struct ibv_mr *make_mr(struct ibv_pd *pd)
{
	static char buffer[64];

	return need(ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE), "MR");
}

/*
 * Gives an MR remote read access, or another PD, or both. The kernel's Soft-RoCE can do this, but
 * its provider library does not offer it.
 */
static inline bool register_again(struct ibv_mr *mr, int changes, struct ibv_pd *pd)
{
	struct ib_uverbs_rereg_mr_resp response;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_rereg_mr body;
	} command = {
		{ IB_USER_VERBS_CMD_REREG_MR, sizeof(command) / 4, sizeof(response) / 4 },
		{
			.response = (uintptr_t)&response,
			.mr_handle = mr->handle,
			.flags = changes,
			.pd_handle = pd->handle,
			.access_flags = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ,
		},
	};

	return write(mr->context->cmd_fd, &command, sizeof(command)) == sizeof(command);
}

static inline struct ibv_mw *make_mw(struct ibv_pd *pd)
{
	return need(ibv_alloc_mw(pd, IBV_MW_TYPE_1), "MW");
}

static inline struct ibv_srq *make_srq(struct ibv_pd *pd)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 4, .max_sge = 1 } };

	return need(ibv_create_srq(pd, &attr), "SRQ");
}

static inline struct ibv_qp *make_qp(struct ibv_pd *pd, struct ibv_cq *cq, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = { .max_send_wr = 2, .max_recv_wr = 2, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	return need(ibv_create_qp(pd, &attr), "QP");
}

/* With the same GID entry as the test modules use; address_gid.h says which. */
static inline struct ibv_ah_attr own_address(struct ibv_context *context)
{
	struct ibv_ah_attr attr = {
		.grh = { .sgid_index = 1, .hop_limit = 1 },
		.is_global = 1,
		.port_num = PORT,
	};
	struct ibv_port_attr port;

	if (!strncmp(ibv_get_device_name(context->device), "mlx5", 4)) {
		if (ibv_query_port(context, PORT, &port))
			err(2, "cannot query the port");
		attr.grh.sgid_index = port.link_layer == IBV_LINK_LAYER_ETHERNET ? 3 : 0;
		attr.dlid = port.lid;
	}
	if (ibv_query_gid(context, PORT, attr.grh.sgid_index, &attr.grh.dgid))
		err(2, "cannot read the GID");
	return attr;
}

static inline struct ibv_ah *make_ah(struct ibv_pd *pd)
{
	struct ibv_ah_attr attr = own_address(pd->context);

	return need(ibv_create_ah(pd, &attr), "AH");
}

/* Says "ready", and keeps every object until a signal ends the program. */
static inline void hold(void)
{
	puts("ready");
	fflush(stdout);
	pause();
}

#endif
