// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: hoarder staging|exit|close|fork|pass [--fixed]
 *
 * Programs that keep objects which they should have given up. --fixed runs the
 * corrected twin. The tests find the guilty lines by the comments on them.
 */

#include <sys/socket.h>
#include <sys/wait.h>

#include "verbs.h"

#define OWN_FRAME __attribute__((noipa))
#define SMALL 4096
#define LARGE (4 << 20)

static bool fixed;

static OWN_FRAME struct ibv_mr *pin(struct ibv_pd *pd, size_t size)
{
	void *buffer = need(aligned_alloc(SMALL, size), "buffer");
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, size, IBV_ACCESS_LOCAL_WRITE); /* helper */

	return need(mr, "MR");
}

static void unpin(struct ibv_mr *mr)
{
	void *buffer = mr->addr;

	ibv_dereg_mr(mr);
	free(buffer);
}

static OWN_FRAME void send_checkpoint(struct ibv_pd *pd, bool is_cancelled)
{
	struct ibv_mr *staging = pin(pd, LARGE); /* staging */

	if (is_cancelled && !fixed)
		return;
	unpin(staging);
}

/* Each peer rightly keeps a small MR, from the same helper as the lost ones. */
static void serve(struct ibv_pd *pd)
{
	for (int peer = 0; peer < 40; peer++) {
		pin(pd, SMALL); /* mailbox */
		send_checkpoint(pd, peer % 5 == 0);
	}
	hold();
}

static OWN_FRAME void fill_pool(struct ibv_pd *pd)
{
	struct ibv_mr *pool[100];

	for (int i = 0; i < 100; i++)
		pool[i] = pin(pd, SMALL); /* pool */
	for (int i = 0; fixed && i < 100; i++)
		unpin(pool[i]);
}

/* The child outlives its parent. The twin's parent cleans up before it goes. */
static void leave_to_child(struct ibv_pd *pd)
{
	struct ibv_mr *mr = pin(pd, SMALL); /* inherited */
	int parent_alive[2];
	char byte;

	if (pipe(parent_alive))
		err(2, "pipe");
	if (fork()) {
		if (fixed) {
			struct ibv_context *context = pd->context;

			unpin(mr);
			ibv_dealloc_pd(pd);
			ibv_close_device(context);
		}
		exit(0);
	}
	if (fixed) {
		close(pd->context->cmd_fd);
		close(pd->context->async_fd);
	}
	close(parent_alive[1]);
	if (read(parent_alive[0], &byte, 1))
		err(2, "read");
	hold();
}

/* The receiver is forked before the device is opened, so it inherits nothing. */
static void pass_descriptor(void)
{
	char control[CMSG_SPACE(sizeof(int))] = {}, byte = 0;
	struct iovec data = { &byte, 1 };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1, .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	struct ibv_context *context;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
		err(2, "socketpair");
	if (!fork()) {
		close(ends[0]);
		if (recvmsg(ends[1], &message, 0) != 1 || read(ends[1], &byte, 1))
			err(2, "recvmsg");
		if (fixed)
			close(*(int *)CMSG_DATA(rights));
		hold();
	}
	context = open_device();
	pin(make_pd(context), SMALL); /* passed */
	*rights = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &context->cmd_fd, sizeof(int));
	if (sendmsg(ends[0], &message, 0) != 1)
		err(2, "sendmsg");
	exit(0);
}

int main(int argc, char **argv)
{
	const char *mode = argv[1] ?: "";
	struct ibv_context *context;
	struct ibv_pd *pd;

	fixed = argc > 2 && !strcmp(argv[2], "--fixed");
	if (!strcmp(mode, "pass"))
		pass_descriptor();
	context = open_device();
	pd = make_pd(context);
	if (!strcmp(mode, "staging"))
		serve(pd);
	else if (!strcmp(mode, "fork"))
		leave_to_child(pd);
	else if (!strcmp(mode, "exit") || !strcmp(mode, "close"))
		fill_pool(pd);
	else
		errx(2, "no such mode");
	if (fixed)
		ibv_dealloc_pd(pd);
	if (fixed || !strcmp(mode, "close"))
		ibv_close_device(context);
	return 0;
}
