// SPDX-License-Identifier: GPL-2.0
/* An object whose references are taken and dropped one step at a time. */

#include "faults.h"

struct kref conn;
static struct reftrace_token tokens[8];

void conn_release(struct kref *kref)
{
}

int conn_open(u64 unused)
{
	reftrace_kref_init(&conn, "conn"); /* mark: open */
	return 0;
}

/* Takes one reference by tag, one by the token @slot, and one by neither. */
int conn_hold(u64 slot)
{
	reftrace_kref_get(&conn, "timer");
	reftrace_kref_get(&conn, &tokens[slot % ARRAY_SIZE(tokens)]);
	reftrace_kref_get(&conn);
	return 0;
}

int conn_unhold(u64 slot)
{
	reftrace_kref_put(&conn, conn_release, "timer");
	reftrace_kref_put(&conn, conn_release, &tokens[slot % ARRAY_SIZE(tokens)]);
	reftrace_kref_put(&conn, conn_release);
	return 0;
}

int conn_leak(u64 unused)
{
	reftrace_kref_get(&conn, "io"); /* mark: leak */
	if (fixed)
		reftrace_kref_put(&conn, conn_release, "io");
	return 0;
}

int conn_close(u64 unused)
{
	reftrace_kref_put(&conn, conn_release);
	return 0;
}
