// SPDX-License-Identifier: GPL-2.0
/* No fault: as many new sites and stacks as years of rebuilt drivers would bring. */

#include "faults.h"

#define PLACES 320
#define DEPTH 8

#define TEXT(literal) { literal, sizeof(literal) - 1 }

static int count;

static void descend(u32 number, int depth);

/* Four functions that differ, so that each number has a path of its own through them. */
#define STEP(name)						\
static noinline void name(u32 number, int depth)		\
{								\
	descend(number, depth - 1);				\
	OPTIMIZER_HIDE_VAR(number);				\
	WRITE_ONCE(count, __LINE__);				\
}

STEP(step_0)
STEP(step_1)
STEP(step_2)
STEP(step_3)

static noinline void live_and_die(u32 number)
{
	struct reftrace_site place = {
		.module = TEXT(KBUILD_MODNAME),
		.file = TEXT("rebuilt.c"),
		.line = number,
		.kind = REFTRACE_ATOMIC,
	};
	u32 site = __reftrace_site_define(&place, NULL);

	__reftrace_create(&count, site, 0, NULL, "aged", strlen("aged"));
	__reftrace_end(&count, site, 0, REFTRACE_END_DESTROY);
}

static __always_inline void descend(u32 number, int depth)
{
	static void (*const steps[])(u32, int) = { step_0, step_1, step_2, step_3 };

	if (depth)
		steps[number >> 2 * (depth - 1) & 3](number, depth);
	else
		live_and_die(number);
}

/* Uses PLACES sites and stacks, none of which any other @build has. */
int new_code(u64 build)
{
	for (u32 place = 0; place < PLACES; place++)
		descend(build * PLACES + place, DEPTH);
	return 0;
}
