// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: leaky_wq /dev/infiniband/uverbsN [--fixed]
 *
 * Opens an XRCD. Then its teardown skips a WQ, so freeing the PD fails. Says
 * "ready" and waits for a signal. libibverbs has no provider for fake_hca, the
 * one device here with WQs, so this writes the kernel's commands itself.
 */

#include <fcntl.h>

#include "verbs.h"

static int fd;

static bool submit(__u32 command, void *body, size_t size, void *reply, size_t reply_size)
{
	struct ib_uverbs_cmd_hdr header = { command, (sizeof(header) + size) / 4, reply_size / 4 };
	struct ib_uverbs_ex_cmd_hdr extended = { .response = (uintptr_t)reply };
	char message[256], *end = message + sizeof(header);

	if (command & IB_USER_VERBS_CMD_FLAG_EXTENDED) {
		header = (struct ib_uverbs_cmd_hdr){ command, size / 8, reply_size / 8 };
		memcpy(end, &extended, sizeof(extended));
		end += sizeof(extended);
	} else if (reply) {
		/* A plain command starts with the address for its reply. */
		memcpy(body, &extended.response, sizeof(extended.response));
	}
	memcpy(message, &header, sizeof(header));
	memcpy(end, body, size);
	return write(fd, message, end + size - message) > 0;
}

#define CALL(command, name, ...) ({						\
	struct ib_uverbs_##name body = { __VA_ARGS__ };				\
	struct ib_uverbs_##name##_resp reply;					\
										\
	if (!submit(command, &body, sizeof(body), &reply, sizeof(reply)))	\
		err(2, #name);							\
	reply;									\
})

#define EXTENDED(name) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##name)

int main(int argc, char **argv)
{
	bool fixed = argc == 3 && !strcmp(argv[2], "--fixed");
	struct ib_uverbs_dealloc_pd dealloc;
	__u32 pd, cq, wq;

	if (argc != 2 + fixed)
		errx(2, "usage: leaky_wq /dev/infiniband/uverbsN [--fixed]");
	fd = open(argv[1], O_RDWR);
	if (fd < 0)
		err(2, "%s", argv[1]);

	CALL(IB_USER_VERBS_CMD_GET_CONTEXT, get_context);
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
