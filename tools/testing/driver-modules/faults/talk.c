// SPDX-License-Identifier: GPL-2.0
/* Messages, odd names, and the calls that read counters. */

#include "faults.h"

noinline void say_text(const char *text)
{
	reftrace_err(REFTRACE_DRIVER, "%s", text); /* mark: say */
}

/* One message at each level. Fails unless exactly @n of them evaluate their arguments. */
int say_levels(u64 n)
{
	unsigned int evaluated = 0;

	reftrace_err(REFTRACE_QP, "an error, %u\n", ++evaluated); /* mark: error */
	reftrace_warn(REFTRACE_QP, "a warning, %u", ++evaluated);
	reftrace_info(REFTRACE_QP, "a notice, %u", ++evaluated);
	reftrace_dbg(REFTRACE_QP, "a detail, %u", ++evaluated);
	return evaluated == n ? 0 : -ERANGE;
}

/* Leaks a reference whose type and tag try to forge fields and lines. */
int odd_names(u64 unused)
{
	static atomic_t count;

	reftrace_atomic_init(&count, 0, "a b=%s\nfinding 9: \xff");
	reftrace_atomic_inc(&count, "\033[2J \"x\" %n\n\xc3");
	reftrace_destroy(&count);
	return 0;
}

/* Fails unless both ways to read the bytes counter give @n. */
int counters_check(u64 n)
{
	struct faults_counters all;

	reftrace_counters_read(faults, &all);
	return all.bytes == n && reftrace_counter_read(faults, bytes) == n ? 0 : -ERANGE;
}

int counters_dump(u64 all)
{
	if (all)
		reftrace_counters_dump(faults);
	else
		reftrace_counter_dump(faults, bytes);
	return 0;
}

int counters_reset(u64 unused)
{
	reftrace_counters_reset(faults);
	return 0;
}
