// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: send_mads /dev/infiniband/umadN COUNT
 *
 * Sends so many management datagrams through ib_umad, as a subnet manager does all day.
 */

#include <endian.h>
#include <err.h>
#include <fcntl.h>
#include <rdma/ib_user_mad.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define VENDOR_CLASS 0x09
#define METHOD_SEND 0x03
#define GSI_QKEY 0x80010000

int main(int argc, char **argv)
{
	struct ib_user_mad_reg_req agent = { .qpn = 1 };
	struct {
		struct ib_user_mad_hdr header;
		__u8 mad[256];
	} packet = {
		{ .qpn = htobe32(1), .qkey = htobe32(GSI_QKEY), .lid = htobe16(9) },
		{ 1, VENDOR_CLASS, 1, METHOD_SEND },
	};
	int fd;

	if (argc != 3)
		errx(2, "usage: send_mads /dev/infiniband/umadN COUNT");
	fd = open(argv[1], O_RDWR);
	if (fd < 0 || ioctl(fd, IB_USER_MAD_ENABLE_PKEY) ||
	    ioctl(fd, IB_USER_MAD_REGISTER_AGENT, &agent))
		err(2, "%s", argv[1]);
	packet.header.id = agent.id;
	for (int number = atoi(argv[2]); number > 0; number--) {
		/* The last byte of its transaction id. The kernel refuses two alike at once. */
		packet.mad[15] = number;
		if (write(fd, &packet, sizeof(packet)) < 0)
			err(2, "cannot send");
	}
	return 0;
}
