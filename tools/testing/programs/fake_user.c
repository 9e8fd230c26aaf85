// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: fake_user /dev/infiniband/uverbsN mr|memory|xrc|ranks|refused COUNT
 *
 * Makes so many MRs or XRC targets. Says "ready", and keeps them and its context until
 * a signal comes. memory makes so many pairs of MRs of 1 MiB: one of the host's memory,
 * and one at an address that the host cannot pin, as a GPU's is. ranks forks so many
 * processes with one MR each, which all end at the same moment. refused has so many MRs and
 * mappings made, with one of each in between that the device refuses, and exits.
 */

#include <sys/mman.h>
#include <sys/wait.h>

#include "commands.h"

static void register_mapping(__u32 pd, int protection)
{
	size_t size = 1 << 20;
	uintptr_t start = (uintptr_t)mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CALL(IB_USER_VERBS_CMD_REG_MR, reg_mr, .pd_handle = pd, .start = start, .hca_va = start,
	     .length = size, .access_flags = IBV_ACCESS_LOCAL_WRITE);
}

static void *map_doorbell(size_t size, int protection)
{
	return mmap(NULL, size, protection, MAP_SHARED, fd, 0);
}

static void be_refused(__u32 pd)
{
	struct ib_uverbs_reg_mr request = { .pd_handle = pd, .length = 8 << 20 };
	struct ib_uverbs_reg_mr_resp reply;

	request.start = (uintptr_t)mmap(NULL, request.length, PROT_READ | PROT_WRITE,
					MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	request.hca_va = request.start;
	if (submit(IB_USER_VERBS_CMD_REG_MR, &request, sizeof(request), &reply, sizeof(reply)) ||
	    map_doorbell(getpagesize(), PROT_WRITE) != MAP_FAILED ||
	    map_doorbell(2 * getpagesize(), PROT_READ) != MAP_FAILED)
		errx(2, "the device has refused too little");
}

static void run_with_refusals(__u32 pd, int count)
{
	for (int done = 0; done < count; done++) {
		register_mapping(pd, PROT_READ | PROT_WRITE);
		if (munmap(map_doorbell(getpagesize(), PROT_READ), getpagesize()))
			err(2, "mmap");
		if (done == count / 2)
			be_refused(pd);
	}
}

static void run_ranks(const char *node, int count)
{
	int finish[2];
	char byte;

	if (pipe(finish))
		err(2, "pipe");
	for (int rank = 0; rank < count; rank++) {
		int ready[2];
		__u32 pd;

		if (pipe(ready))
			err(2, "pipe");
		if (!fork()) {
			close(finish[1]);
			open_context(node);
			pd = CALL(IB_USER_VERBS_CMD_ALLOC_PD, alloc_pd).pd_handle;
			CALL(IB_USER_VERBS_CMD_REG_MR, reg_mr, .pd_handle = pd, .length = 1);
			close(ready[1]);
			_exit(read(finish[0], &byte, 1));
		}
		close(ready[1]);
		if (read(ready[0], &byte, 1) || close(ready[0]))
			err(2, "cannot wait for rank %d", rank);
	}
	close(finish[1]);
	while (wait(NULL) > 0)
		continue;
}

int main(int argc, char **argv)
{
	__u32 pd, xrcd;

	if (argc != 4)
		errx(2, "usage: fake_user /dev/infiniband/uverbsN mr|memory|xrc|ranks|refused COUNT");
	if (!strcmp(argv[2], "ranks")) {
		run_ranks(argv[1], atoi(argv[3]));
		return 0;
	}
	open_context(argv[1]);
	pd = CALL(IB_USER_VERBS_CMD_ALLOC_PD, alloc_pd).pd_handle;
	if (!strcmp(argv[2], "refused")) {
		run_with_refusals(pd, atoi(argv[3]));
		return 0;
	}
	xrcd = CALL(IB_USER_VERBS_CMD_OPEN_XRCD, open_xrcd, .fd = -1, .oflags = O_CREAT).xrcd_handle;
	for (int left = atoi(argv[3]); left > 0; left--) {
		if (!strcmp(argv[2], "mr")) {
			CALL(IB_USER_VERBS_CMD_REG_MR, reg_mr, .pd_handle = pd, .length = 1);
		} else if (!strcmp(argv[2], "xrc")) {
			CALL(IB_USER_VERBS_CMD_CREATE_QP, create_qp, .pd_handle = xrcd,
			     .qp_type = IBV_QPT_XRC_RECV);
		} else {
			register_mapping(pd, PROT_READ | PROT_WRITE);
			register_mapping(pd, PROT_NONE);
		}
	}
	hold();
	return 0;
}
