// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: slow_query [--fixed]
 *
 * One thread queries a CM id, into a page that never arrives. The other destroys the
 * id, and waits for that query until the program is killed. With --fixed the page is there.
 */

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <rdma/rdma_user_cm.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "verbs.h"

static int fd;

static void submit(__u32 command, const void *body, __u16 size, __u16 reply_size)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		char body[64];
	} message = { { command, size, reply_size } };

	memcpy(message.body, body, size);
	if (write(fd, &message, sizeof(message.header) + size) < 0)
		err(2, "command %u", command);
}

/* Returns the descriptor that hears of faults in @page. */
static int withhold(void *page)
{
	struct uffdio_register range = {
		{ (uintptr_t)page, getpagesize() }, UFFDIO_REGISTER_MODE_MISSING
	};
	struct uffdio_api api = { UFFD_API };
	int faults = syscall(SYS_userfaultfd, 0);

	if (faults < 0 || ioctl(faults, UFFDIO_API, &api) || ioctl(faults, UFFDIO_REGISTER, &range))
		err(2, "userfaultfd");
	return faults;
}

static void *query(void *request)
{
	submit(RDMA_USER_CM_CMD_QUERY, request, sizeof(struct rdma_ucm_query),
	       sizeof(struct rdma_ucm_query_addr_resp));
	return NULL;
}

int main(int argc, char **argv)
{
	void *page = mmap(NULL, getpagesize(), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rdma_ucm_create_id_resp id;
	struct rdma_ucm_destroy_id_resp events;
	struct rdma_ucm_create_id create = { .response = (uintptr_t)&id, .ps = RDMA_PS_TCP };
	struct rdma_ucm_destroy_id destroy = { .response = (uintptr_t)&events };
	struct rdma_ucm_query request = { .response = (uintptr_t)page };
	struct uffd_msg fault;
	pthread_t thread;
	int faults = argc > 1 ? -1 : withhold(page);

	fd = open("/dev/infiniband/rdma_cm", O_RDWR);
	submit(RDMA_USER_CM_CMD_CREATE_ID, &create, sizeof(create), sizeof(id));
	request.id = id.id;
	destroy.id = id.id;
	pthread_create(&thread, NULL, query, &request);
	if (faults < 0)
		pthread_join(thread, NULL);
	else if (read(faults, &fault, sizeof(fault)) < 0)
		err(2, "no fault came");
	submit(RDMA_USER_CM_CMD_DESTROY_ID, &destroy, sizeof(destroy), sizeof(events));
	return 0;
}
