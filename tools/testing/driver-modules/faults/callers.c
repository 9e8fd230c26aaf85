// SPDX-License-Identifier: GPL-2.0
/* A plain reference on the conn that is lost behind shared helpers. */

#include "faults.h"

struct reference {
};

static __always_inline void take_now(struct reference *reference)
{
	reftrace_kref_get(&conn); /* mark: helper */
}

static __always_inline void drop_now(struct reference *reference)
{
	reftrace_kref_put(&conn, conn_release);
}

static void lose(struct reference *reference)
{
}

#include "through_helpers.h"

int conn_helpers(u64 unused)
{
	leak_among_callers(40, 2);
	drop_holders();
	return 0;
}

/* No fault: @n rounds of 14 gets and puts, from tasks and workers. */
int walk_stacks(u64 n)
{
	run_callers(n, 0);
	return 0;
}
