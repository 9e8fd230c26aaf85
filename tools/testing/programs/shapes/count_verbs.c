// SPDX-License-Identifier: GPL-2.0
/*
 * Preload this to count a program's creates and destroys without rdma_reftrace.
 * It reads the commands that the program sends to the kernel, and for each that
 * succeeds appends "+mr", "-mr" or the like to the file $VERBS_LOG.
 */

#define _GNU_SOURCE
#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CONNECT_REQUEST 4

static const char *const commands[] = {
	[IB_USER_VERBS_CMD_ALLOC_PD] = "+pd",	[IB_USER_VERBS_CMD_DEALLOC_PD] = "-pd",
	[IB_USER_VERBS_CMD_REG_MR] = "+mr",	[IB_USER_VERBS_CMD_DEREG_MR] = "-mr",
	[IB_USER_VERBS_CMD_ALLOC_MW] = "+mw",	[IB_USER_VERBS_CMD_DEALLOC_MW] = "-mw",
	[IB_USER_VERBS_CMD_CREATE_AH] = "+ah",	[IB_USER_VERBS_CMD_DESTROY_AH] = "-ah",
	[IB_USER_VERBS_CMD_CREATE_CQ] = "+cq",	[IB_USER_VERBS_CMD_DESTROY_CQ] = "-cq",
	[IB_USER_VERBS_CMD_CREATE_QP] = "+qp",	[IB_USER_VERBS_CMD_DESTROY_QP] = "-qp",
	[IB_USER_VERBS_CMD_CREATE_SRQ] = "+srq", [IB_USER_VERBS_CMD_DESTROY_SRQ] = "-srq",
};

static const struct {
	int object, method;
	const char *word;
} methods[] = {
	{ UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, "-pd" },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, "-mr" },
	{ UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY, "-mw" },
	{ UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY, "-ah" },
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, "+cq" },
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, "-cq" },
	{ UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, "+qp" },
	{ UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY, "-qp" },
	{ UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE, "+srq" },
	{ UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY, "-srq" },
	{}
};

static void record(const char *word)
{
	char line[8];
	int log;

	if (!word)
		return;
	log = open(getenv("VERBS_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
	syscall(SYS_write, log, line, snprintf(line, sizeof(line), "%s\n", word));
	close(log);
}

static void record_command(__u64 command)
{
	command &= IB_USER_VERBS_CMD_COMMAND_MASK;
	if (command < sizeof(commands) / sizeof(*commands))
		record(commands[command]);
}

int ioctl(int fd, unsigned long request, struct ib_uverbs_ioctl_hdr *header)
{
	int result = syscall(SYS_ioctl, fd, request, header);

	if (result || request != RDMA_VERBS_IOCTL)
		return result;
	for (int i = 0; methods[i].word; i++)
		if (header->object_id == methods[i].object && header->method_id == methods[i].method)
			record(methods[i].word);
	if (header->object_id != UVERBS_OBJECT_DEVICE ||
	    header->method_id != UVERBS_METHOD_INVOKE_WRITE)
		return 0;
	for (int i = 0; i < header->num_attrs; i++)
		if (header->attrs[i].attr_id == UVERBS_ATTR_WRITE_CMD)
			record_command(header->attrs[i].data);
	return 0;
}

ssize_t write(int fd, const void *data, size_t size)
{
	ssize_t result = syscall(SYS_write, fd, data, size);
	const struct rdma_ucm_cmd_hdr *header = data;
	const struct rdma_ucm_get_event *get = (const void *)(header + 1);
	struct stat file, cm;

	if (result <= 0 || fstat(fd, &file) || !S_ISCHR(file.st_mode) ||
	    stat("/dev/infiniband/rdma_cm", &cm) || file.st_rdev != cm.st_rdev)
		return result;
	if (header->cmd == RDMA_USER_CM_CMD_CREATE_ID)
		record("+cm");
	if (header->cmd == RDMA_USER_CM_CMD_DESTROY_ID)
		record("-cm");
	if (header->cmd == RDMA_USER_CM_CMD_GET_EVENT &&
	    ((struct rdma_ucm_event_resp *)get->response)->event == CONNECT_REQUEST)
		record("+cm");
	return result;
}
