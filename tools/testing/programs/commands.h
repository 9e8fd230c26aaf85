/* SPDX-License-Identifier: GPL-2.0 */
/* libibverbs has no provider for fake_hca, so its users write the kernel's commands themselves. */
#ifndef COMMANDS_H
#define COMMANDS_H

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

static inline void open_context(const char *path)
{
	fd = open(path, O_RDWR);
	if (fd < 0)
		err(2, "%s", path);
	CALL(IB_USER_VERBS_CMD_GET_CONTEXT, get_context);
}

#endif
