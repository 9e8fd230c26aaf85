// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: rds_ping FROM TO
 *
 * Sends a few messages over RDS from one of this host's addresses to another.
 */

#include <arpa/inet.h>
#include <sys/socket.h>

#include "verbs.h"

static int bound(const char *text, struct sockaddr_in *address)
{
	int fd = socket(AF_RDS, SOCK_SEQPACKET, 0);

	*address = (struct sockaddr_in){ AF_INET, htons(4000), { inet_addr(text) } };
	if (fd < 0 || bind(fd, (struct sockaddr *)address, sizeof(*address)))
		err(2, "cannot bind to %s", text);
	return fd;
}

int main(int argc, char **argv)
{
	struct sockaddr_in from, to;
	char message[64] = "ping";
	int sender, receiver;

	if (argc != 3)
		errx(2, "usage: rds_ping FROM TO");
	sender = bound(argv[1], &from);
	receiver = bound(argv[2], &to);
	for (int i = 0; i < 10; i++)
		if (sendto(sender, message, sizeof(message), 0, (void *)&to, sizeof(to)) < 0 ||
		    recv(receiver, message, sizeof(message), 0) != sizeof(message))
			err(2, "message %d", i);
	return 0;
}
