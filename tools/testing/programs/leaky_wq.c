// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: leaky_wq /dev/infiniband/uverbsN [--fixed]
 *
 * Opens an XRCD. Then its teardown skips a WQ, so freeing the PD fails. Says
 * "ready" and waits for a signal. fake_hca is the one device here with WQs.
 */

#include "commands.h"

int main(int argc, char **argv)
{
	bool fixed = argc == 3 && !strcmp(argv[2], "--fixed");
	struct ib_uverbs_dealloc_pd dealloc;
	__u32 pd, cq, wq;

	if (argc != 2 + fixed)
		errx(2, "usage: leaky_wq /dev/infiniband/uverbsN [--fixed]");
	open_context(argv[1]);
	CALL(IB_USER_VERBS_CMD_OPEN_XRCD, open_xrcd, .fd = -1, .oflags = O_CREAT);
	pd = CALL(IB_USER_VERBS_CMD_ALLOC_PD, alloc_pd).pd_handle;
	cq = CALL(IB_USER_VERBS_CMD_CREATE_CQ, create_cq, .cqe = 4, .comp_channel = -1).cq_handle;
	wq = CALL(EXTENDED(CREATE_WQ), ex_create_wq, .pd_handle = pd, .cq_handle = cq).wq_handle;

	if (fixed)
		CALL(EXTENDED(DESTROY_WQ), ex_destroy_wq, .wq_handle = wq);
	dealloc.pd_handle = pd;
	if (!submit(IB_USER_VERBS_CMD_DEALLOC_PD, &dealloc, sizeof(dealloc), NULL, 0))
		warn("teardown failed");
	hold();
	return 0;
}
