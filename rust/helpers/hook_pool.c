// SPDX-License-Identifier: GPL-2.0
/*
 * Hands out thunks, and takes them back. A task can sleep in a thunk long after its hook
 * has gone, so a thunk goes through these states:
 *
 *	THUNK_FREE	Nobody is in it, or on the way in.
 *	THUNK_USED	It calls a hook's handlers.
 *	THUNK_SILENT	It still belongs to that hook, but no handler runs.
 *	THUNK_RETIRED	It belongs to nobody. Calls that began earlier may still be in it.
 *
 * Rust makes no two of the calls here at once.
 */

#include <linux/stop_machine.h>

#include "hook.h"

int rr_with_cpus_stopped(int (*work)(void *), void *data)
{
	return stop_machine(work, data, NULL);
}

#ifdef USE_THUNKS

#include <linux/delay.h>
#include <linux/jiffies.h>

#define each_thunk(thunk) \
	for (struct rr_thunk *thunk = rr_thunks; thunk < rr_thunks + RR_THUNKS; thunk++)

const bool rr_hooks_have_thunks = true;

/* Once no call can enter, the CPUs' counts only fall. So a sum of zero is true. */
static bool is_empty(const struct rr_thunk *thunk)
{
	int cpu, calls = 0;

	if (thunk->state == THUNK_FREE)
		return true;
	for_each_possible_cpu(cpu)
		calls += READ_ONCE(*per_cpu_ptr(thunk->calls, cpu));
	return !calls;
}

static bool wait_until_empty(unsigned long patience)
{
	unsigned long deadline = jiffies + patience;

	each_thunk(thunk) {
		while (!is_empty(thunk)) {
			if (time_after(jiffies, deadline))
				return false;
			fsleep(USEC_PER_MSEC);
		}
	}
	return true;
}

static struct rr_thunk *find_free(enum rr_thunk_kind kind)
{
	each_thunk(thunk)
		if (thunk->state == THUNK_FREE && rr_thunk_kind(thunk) == kind)
			return thunk;
	return NULL;
}

static void free_retired(void)
{
	/* For those on the way in, who have not been counted yet. */
	rr_wait_for_tasks();
	each_thunk(thunk)
		if (thunk->state == THUNK_RETIRED && is_empty(thunk))
			thunk->state = THUNK_FREE;
}

/*
 * A thunk for the function at @address, which is switched off and has no claim yet. NULL if
 * there is none. If the function @may_hang, each call of it keeps this module in use.
 */
struct rr_thunk *rr_thunk_get(const struct rr_handlers *handlers, const char *name,
			      unsigned long address, bool may_hang)
{
	unsigned long site = rr_ftrace_site(address ?: rr_kernel_function(name));
	enum rr_thunk_kind kind = may_hang ? THUNK_EXIT : THUNK_BRIEF;
	struct rr_thunk *thunk;

	if (handlers->entry)
		kind = THUNK_AROUND;
	if (!site || !rr_thunks_locate())
		return NULL;
	if (!find_free(kind))
		free_retired();
	thunk = find_free(kind);
	if (!thunk)
		return NULL;
	thunk->state = THUNK_USED;
	thunk->site = site;
	thunk->holds_module = kind != THUNK_BRIEF;
	thunk->tag = handlers->tag;
	rr_thunk_connect(thunk, handlers);
	rr_claims_watch(thunk);
	return thunk;
}

static void silence(struct rr_thunk *thunk)
{
	rr_thunk_switch(thunk, false);
	rr_thunk_disconnect(thunk);
	thunk->state = THUNK_SILENT;
}

/* This waits for running handlers. */
void rr_thunk_put(struct rr_thunk *thunk)
{
	if (thunk->state == THUNK_USED) {
		silence(thunk);
		rr_thunks_unclaim();
		rr_wait_for_handlers();
	}
	rr_claims_forget(thunk);
	thunk->state = THUNK_RETIRED;
}

/*
 * Does the slow part of rr_thunk_put() for all thunks at once. It also gives calls that are
 * under way a second to return, so that the module can be unloaded straight afterwards.
 */
void rr_thunks_stop(void)
{
	bool any = false;

	each_thunk(thunk) {
		if (thunk->state == THUNK_USED) {
			silence(thunk);
			any = true;
		}
	}
	if (!any)
		return;
	rr_thunks_unclaim();
	rr_wait_for_handlers();
	wait_until_empty(HZ);
}

/*
 * Waits until the thunks' code can be freed. Every thunk has been put. A call that may hang
 * would have kept the module in use, so those that are left return soon. But a task that
 * has died of an oops never returns.
 */
void rr_thunks_drain(void)
{
	if (!rr_thunks_size)
		return;
	/* Those on the way in were waited for when the last claim ended. */
	while (!wait_until_empty(5 * HZ) && !test_taint(TAINT_DIE))
		;
	/* For those on the way out, who are no longer counted. */
	rr_wait_for_tasks();
}

bool rr_is_thunk(unsigned long address)
{
	return rr_in_thunks(address);
}

#else

const bool rr_hooks_have_thunks;

struct rr_thunk *rr_thunk_get(const struct rr_handlers *handlers, const char *name,
			      unsigned long address, bool may_hang)
{
	return NULL;
}

void rr_thunk_put(struct rr_thunk *thunk)
{
}

void rr_thunks_stop(void)
{
}

void rr_thunks_drain(void)
{
}

bool rr_is_thunk(unsigned long address)
{
	return false;
}

#endif /* USE_THUNKS */
