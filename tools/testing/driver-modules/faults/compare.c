// SPDX-License-Identifier: GPL-2.0
/* Checks that each wrapper of a driver's own count does what its plain call does. */

#include <linux/slab.h>

#define PLAIN
#include "../calls.h"
#include "faults.h"

struct outcome {
	long result;
	int count;
	int releases;
	long locked;
};

static struct outcome outcome_of(const struct call *call, int start)
{
	static struct subject s;
	struct outcome outcome;

	subject_init(&s);
	reftrace_atomic_init(&s.count, 0, "compared");
	atomic_set(&s.count, start);
	outcome.result = call->run(&s);
	outcome.locked = subject_unlock(&s);
	outcome.count = atomic_read(&s.count);
	outcome.releases = s.releases;
	reftrace_discard(&s.count);
	return outcome;
}

/* Some of these misuse a refcount_t on purpose, so the kernel warns. */
int compare(u64 unused)
{
	static const int starts[] = { 0, 1, 2, 3, -1, INT_MAX, INT_MIN, REFCOUNT_SATURATED };

	/* The RDMA core's calls come last, and cannot be given just any count. */
	for (int i = 0; !strstarts(calls[i].name, "ib_"); i++) {
		for (int j = 0; j < ARRAY_SIZE(starts); j++) {
			struct outcome plain = outcome_of(&calls[i], starts[j]);
			struct outcome wrapped = outcome_of(&wrapped_calls[i], starts[j]);

			if (memcmp(&plain, &wrapped, sizeof(plain))) {
				pr_err("%s differs from %d\n", calls[i].name, starts[j]);
				return -ERANGE;
			}
			reftrace_counter_inc(faults, compared);
		}
	}
	return 0;
}

/* Keeps @n objects alive, to fill the recorder. 0 ends them. */
int hoard(u64 n)
{
	static atomic_t *counts;
	static u64 number;

	while (number)
		reftrace_destroy(&counts[--number]);
	kvfree(counts);
	counts = n ? kvcalloc(n, sizeof(*counts), GFP_KERNEL) : NULL;
	if (n && !counts)
		return -ENOMEM;
	for (; number < n; number++)
		reftrace_atomic_init(&counts[number], 0, "hoarded");
	return 0;
}
