/* SPDX-License-Identifier: GPL-2.0 */
/* The part of helpers.h that attaches hooks. */
#ifndef _REFTRACE_HELPERS_HOOKS_H
#define _REFTRACE_HELPERS_HOOKS_H

struct rr_hook;
struct rr_thunk;

/* hook_caller.c */

unsigned long rr_see_through_tracers(unsigned long address, unsigned long slot);

/* hook_fprobe.c or hook_kprobe.c */

#define RR_ARGUMENTS 4
#define RR_CARRIED_WORDS 8

/* One call of a hooked function. A hook that has no exit handler gets only @caller. */
struct rr_call {
	struct rr_frame caller;
	unsigned long arguments[RR_ARGUMENTS];
	/* What the entry handler leaves for the exit handler. Only @carried_size bytes exist. */
	u64 carried[RR_CARRIED_WORDS];
};

/* The function's own arguments come first, so that they can stay in their registers. */
typedef bool (*rr_entry_t)(unsigned long a0, unsigned long a1, unsigned long a2, unsigned long a3,
			   const void *context, struct rr_call *call);
typedef void (*rr_exit_t)(const void *context, const struct rr_call *call, unsigned long result);

/* The registers that ftrace has saved at a function's entry, on x86. */
struct rr_registers {
	unsigned long unused[4], bp, more_unused[6], cx, dx, si, di, rest[4], sp;
};

/*
 * A filter is the cheap way through a hook that has only an entry handler. It deals with the usual
 * call by itself, and passes any other to rr_entry_pass(). It can be preempted, and can still run
 * after its hook has been detached. A hook works just the same where its filter is never used.
 */
typedef void (*rr_filter_t)(unsigned long site, unsigned long caller, const void *context,
			    struct rr_registers *registers);

void rr_entry_pass(unsigned long site, unsigned long caller, struct rr_registers *registers);

/*
 * Handlers run with preemption off, and never in NMI context. A hook has @entry, @exit or
 * both. With both, @exit runs only if @entry returned true. A kretprobe has room for only
 * so many calls at once. Any more get @instead, in place of both.
 */
struct rr_handlers {
	const void *context;
	rr_entry_t entry;
	rr_exit_t exit;
	rr_entry_t instead;
	/* It is used once @entry has returned true. @filter_context lasts as long as the module. */
	rr_filter_t filter;
	const void *filter_context;
	size_t carried_size;
	u32 tag;		/* for rr_hooks_that_missed() */
	bool counts_calls;	/* for rr_hook_is_idle() */
};

/* Calls that the kernel has missed, or the tags of the hooks that have. */
struct rr_missed {
	u32 in_interrupts;
	u32 anywhere;
};

extern const bool rr_hooks_use_fprobe;

int rr_hook_attach(struct rr_hook **hook, const struct rr_handlers *handlers, const char *name,
		   unsigned long address, bool is_muted);
void rr_hook_detach(struct rr_hook *hook);
void rr_hook_mute(struct rr_hook *hook, bool is_muted);
bool rr_hook_is_idle(const struct rr_hook *hook);
void rr_hooks_pause(void);
void rr_hooks_resume(void);
struct rr_missed rr_hook_missed(const struct rr_hook *hook);
bool rr_hooks_see_every_task(void);

/* hook_pool.c */

#define RR_THUNKS 80

extern const bool rr_hooks_have_thunks;

struct rr_thunk *rr_thunk_get(const struct rr_handlers *handlers, const char *name,
			      unsigned long address, bool may_hang);
void rr_thunk_put(struct rr_thunk *thunk);
void rr_thunks_stop(void);
void rr_thunks_drain(void);
bool rr_is_thunk(unsigned long address);
int rr_with_cpus_stopped(int (*work)(void *), void *data);

/* hook_claims.c */

int rr_thunks_claim(struct rr_thunk *const *thunks, size_t count);
void rr_thunks_unclaim(void);
bool rr_thunk_has_claim(const struct rr_thunk *thunk);
void rr_thunk_switch(struct rr_thunk *thunk, bool on);

/* modules.c */

bool rr_module_is_patch(const struct module *module);
bool rr_module_is_coming(const struct module *module);

/* hook_misses.c */

struct rr_missed rr_hooks_that_missed(void);

#endif /* _REFTRACE_HELPERS_HOOKS_H */
