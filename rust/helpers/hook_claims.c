// SPDX-License-Identifier: GPL-2.0
/*
 * Has ftrace send calls to thunks. Only one tracer can do that to a function, so we speak
 * of claiming the function. A live patch needs the same claim.
 *
 * Functions that are claimed together share an ftrace_ops, since unregistering one takes two
 * grace periods. None is ever added later: ftrace tells BPF's trampolines to honour a changed
 * instruction pointer only when an ftrace_ops is registered.
 *
 * Rust makes no two of the calls here at once.
 */

#include "hook.h"

#ifdef USE_THUNKS

#include <linux/ftrace.h>
#include <linux/slab.h>

#ifndef HAVE_FTRACE_ARGS
#define ftrace_regs_set_instruction_pointer ftrace_instruction_pointer_set
#endif

struct rr_claim {
	struct ftrace_ops ops;
};

static struct rr_sites by_site;
static struct rr_thunk nobody;

atomic_t rr_holders __cacheline_aligned_in_smp;

static __always_inline void send(struct rr_thunk *thunk, struct ftrace_regs *regs)
{
	/* BPF's trampoline may come between the caller and the thunk. It needs every register. */
	if (unlikely(arch_ftrace_get_regs(regs)) && thunk->plain_from != ULONG_MAX)
		WRITE_ONCE(thunk->plain_from, ULONG_MAX);
	this_cpu_inc(*thunk->calls);
	ftrace_regs_set_instruction_pointer(regs, thunk->code);
}

/*
 * If the module is being unloaded, the function runs without us. Other hooks still fire for
 * a moment, and must not draw a verdict from what they see.
 */
static noinline void hold_and_send(struct rr_thunk *thunk, struct ftrace_regs *regs)
{
	if (!try_module_get(THIS_MODULE)) {
		rr_misses_note(thunk->tag);
		return;
	}
	if (atomic_inc_return(&rr_holders) != 1)
		module_put(THIS_MODULE);
	send(thunk, regs);
}

static __always_inline void admit(struct rr_thunk *thunk, struct ftrace_regs *regs)
{
	if (thunk->holds_module && !atomic_inc_not_zero(&rr_holders))
		hold_and_send(thunk, regs);
	else
		send(thunk, regs);
}

static noinline void search_and_admit(unsigned long site, struct ftrace_regs *regs)
{
	struct rr_thunk *thunk;

	hlist_for_each_entry_rcu_notrace(thunk, rr_bucket(&by_site, site), node) {
		if (READ_ONCE(thunk->live_site) == site) {
			admit(thunk, regs);
			return;
		}
	}
}

/* The hot functions take locks, so none is called in NMI context. */
static void rr_divert(unsigned long site, unsigned long caller, struct ftrace_ops *ops,
		      struct ftrace_regs *regs)
{
	struct rr_thunk *first = hlist_entry(rr_first(&by_site, site), struct rr_thunk, node);

	/* Either value will do while it is being switched. READ_ONCE() would cost an instruction. */
	if (likely(data_race(first->live_site) == site))
		admit(first, regs);
	else
		search_and_admit(site, regs);
}

void rr_claims_watch(struct rr_thunk *thunk)
{
	rr_sites_prepare(&by_site, &nobody.node);
	hlist_add_head_rcu(&thunk->node, rr_bucket(&by_site, thunk->site));
}

/* rr_divert() can be preempted, so the thunk is out of its sight only after RCU tasks. */
void rr_claims_forget(struct rr_thunk *thunk)
{
	hlist_del_rcu(&thunk->node);
}

/* Says whether calls go to the thunk, while its function is claimed. Works in any context. */
void rr_thunk_switch(struct rr_thunk *thunk, bool on)
{
	WRITE_ONCE(thunk->live_site, on ? thunk->site : 0);
}

bool rr_thunk_has_claim(const struct rr_thunk *thunk)
{
	return thunk->claim;
}

static void free_claim(struct rr_claim *claim)
{
	rr_free_filter(&claim->ops);
	kfree(claim);
}

/* Claims the functions of all these thunks, or of none. */
int rr_thunks_claim(struct rr_thunk *const *thunks, size_t count)
{
	struct rr_claim *claim = kzalloc(sizeof(*claim), GFP_KERNEL);
	int error = 0;

	if (!claim)
		return -ENOMEM;
	/* An empty filter would mean every function. */
	if (!count) {
		kfree(claim);
		return 0;
	}
	claim->ops.func = rr_divert;
	claim->ops.flags = FTRACE_OPS_FL_IPMODIFY;
	for (size_t i = 0; i < count && !error; i++)
		error = ftrace_set_filter_ip(&claim->ops, thunks[i]->site, 0, 0);
	error = error ?: register_ftrace_function(&claim->ops);
	if (error) {
		/* It may have been on ftrace's list for a moment. */
		synchronize_rcu();
		free_claim(claim);
		return error;
	}
	for (size_t i = 0; i < count; i++)
		thunks[i]->claim = claim;
	return 0;
}

static bool is_needed(const struct rr_claim *claim)
{
	for (unsigned int n = 0; n < RR_THUNKS; n++)
		if (rr_thunks[n].claim == claim && rr_thunks[n].live_site)
			return true;
	return false;
}

static void end_claim(struct rr_claim *claim)
{
	for (unsigned int n = 0; n < RR_THUNKS; n++)
		if (rr_thunks[n].claim == claim)
			rr_thunks[n].claim = NULL;
	/* After a fault of its own, ftrace refuses this and keeps the pointer. */
	if (!unregister_ftrace_function(&claim->ops))
		free_claim(claim);
}

/* Gives up the function of each thunk that is switched off. */
void rr_thunks_unclaim(void)
{
	for (struct rr_thunk *thunk = rr_thunks; thunk < rr_thunks + RR_THUNKS; thunk++) {
		if (!thunk->claim || thunk->live_site)
			continue;
		if (is_needed(thunk->claim))
			ftrace_set_filter_ip(&thunk->claim->ops, thunk->site, 1, 0);
		else
			end_claim(thunk->claim);
		thunk->claim = NULL;
	}
}

#else

bool rr_thunk_has_claim(const struct rr_thunk *thunk)
{
	return false;
}

void rr_thunk_switch(struct rr_thunk *thunk, bool on)
{
}

int rr_thunks_claim(struct rr_thunk *const *thunks, size_t count)
{
	return -EOPNOTSUPP;
}

void rr_thunks_unclaim(void)
{
}

#endif /* USE_THUNKS */
