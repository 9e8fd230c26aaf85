// SPDX-License-Identifier: GPL-2.0
/* The thunks' code, and the static calls that connect a thunk to a hook. See hook_thunk.h. */

#include "hook.h"

#ifdef USE_THUNKS

#include <linux/ftrace.h>
#include <linux/static_call.h>

#define IN_REGISTERS								\
	unsigned long a0, unsigned long a1, unsigned long a2, unsigned long a3,	\
	unsigned long a4, unsigned long a5

/* The longest prototype that we know has eight. A vendor's stack may have added some. */
#define PARAMETERS \
	IN_REGISTERS, unsigned long a6, unsigned long a7, unsigned long a8, unsigned long a9
#define ARGUMENTS a0, a1, a2, a3, a4, a5, a6, a7, a8, a9

#ifdef HAVE_SHORT_PROTOTYPES
#define BRIEF_PARAMETERS IN_REGISTERS
#define BRIEF_ARGUMENTS a0, a1, a2, a3, a4, a5
#else
#define BRIEF_PARAMETERS PARAMETERS
#define BRIEF_ARGUMENTS ARGUMENTS
#endif

struct rr_thunk rr_thunks[RR_THUNKS];
DEFINE_PER_CPU(int[RR_THUNKS], rr_thunk_calls);
unsigned long rr_thunks_start __read_mostly, rr_thunks_size __read_mostly;

static bool no_entry(unsigned long a0, unsigned long a1, unsigned long a2, unsigned long a3,
		     const void *context, struct rr_call *call)
{
	return false;
}

static void no_exit(const void *context, const struct rr_call *call, unsigned long result)
{
}

/* @link is the thunk's frame pointer. Returns false if the caller may not be the true one. */
static __always_inline bool note_caller(unsigned int n, struct rr_call *call,
					const unsigned long *link)
{
	call->caller = rr_frame_above(link);
	return likely(link[1] >= rr_thunks[n].plain_from) && likely(!rr_in_thunks(link[1]));
}

/*
 * Undoes what hook_claims.c did to admit the call. From here on the thunk can be given to
 * another hook, and unloading waits only for RCU tasks, so the rest of it must not sleep.
 */
static __always_inline void leave(unsigned int n, enum rr_thunk_kind kind)
{
	this_cpu_dec(rr_thunk_calls[n]);
	if (kind != THUNK_BRIEF && atomic_dec_and_test(&rr_holders))
		module_put(THIS_MODULE);
}

#define KEEP_ARGUMENTS(call) \
	((call).arguments[0] = a0, (call).arguments[1] = a1, \
	 (call).arguments[2] = a2, (call).arguments[3] = a3)

#define KEPT_ARGUMENTS(call) \
	(call).arguments[0], (call).arguments[1], (call).arguments[2], (call).arguments[3]

#define DECLARE_THUNK(n, ...)					\
	unsigned long rr_body_##n(__VA_ARGS__);			\
	DEFINE_STATIC_CALL_NULL(rr_body_call_##n, rr_body_##n);	\
	DEFINE_STATIC_CALL(rr_exit_##n, no_exit);

#define BRIEF_THUNK(n) THUNK_WITH_EXIT(n, THUNK_BRIEF, BRIEF_PARAMETERS, BRIEF_ARGUMENTS)
#define EXIT_THUNK(n) THUNK_WITH_EXIT(n, THUNK_EXIT, PARAMETERS, ARGUMENTS)

#define THUNK_WITH_EXIT(n, kind, parameters, arguments)					\
DECLARE_THUNK(n, parameters)								\
static __section(THUNK_SECTION) unsigned long rr_thunk_##n(parameters)			\
{											\
	unsigned long result;								\
	struct rr_call call;								\
											\
	KEEP_ARGUMENTS(call);								\
	result = rr_body_##n(arguments);						\
	if (!note_caller(n, &call, __builtin_frame_address(0)))				\
		rr_find_true_caller(&call.caller);					\
	preempt_disable();								\
	static_call(rr_exit_##n)(rr_thunks[n].context, &call, result);			\
	preempt_enable();								\
	leave(n, kind);									\
	return result;									\
}

#define AROUND_THUNK(n)									\
DECLARE_THUNK(n, PARAMETERS)								\
DEFINE_STATIC_CALL(rr_entry_##n, no_entry);						\
static __section(THUNK_SECTION) unsigned long rr_thunk_##n(PARAMETERS)			\
{											\
	unsigned long result;								\
	struct rr_call call;								\
	bool wants_exit;								\
											\
	KEEP_ARGUMENTS(call);								\
	preempt_disable();								\
	if (note_caller(n, &call, __builtin_frame_address(0))) {			\
		wants_exit = static_call(rr_entry_##n)(a0, a1, a2, a3,			\
						       rr_thunks[n].context, &call);	\
	} else {									\
		rr_find_true_caller(&call.caller);					\
		wants_exit = static_call(rr_entry_##n)(KEPT_ARGUMENTS(call),		\
						       rr_thunks[n].context, &call);	\
	}										\
	if (wants_exit) {								\
		preempt_enable();							\
		result = rr_body_##n(KEPT_ARGUMENTS(call), a4, a5, a6, a7, a8, a9);	\
		preempt_disable();							\
		static_call(rr_exit_##n)(rr_thunks[n].context, &call, result);		\
		preempt_enable();							\
	} else {									\
		preempt_enable();							\
		result = rr_body_##n(KEPT_ARGUMENTS(call), a4, a5, a6, a7, a8, a9);	\
	}										\
	leave(n, THUNK_AROUND);								\
	return result;									\
}

EACH_BRIEF_THUNK(BRIEF_THUNK)
EACH_EXIT_THUNK(EXIT_THUNK)
EACH_AROUND_THUNK(AROUND_THUNK)

struct site {
	struct static_call_key *key;
	void *trampoline;
};

#define SITE(name) { &STATIC_CALL_KEY(name), STATIC_CALL_TRAMP_ADDR(name) }
#define COMMON_PARTS(n) rr_thunk_##n, SITE(rr_body_call_##n), SITE(rr_exit_##n)
#define BRIEF_PARTS(n) { THUNK_BRIEF, COMMON_PARTS(n) },
#define EXIT_PARTS(n) { THUNK_EXIT, COMMON_PARTS(n) },
#define AROUND_PARTS(n) { THUNK_AROUND, COMMON_PARTS(n), SITE(rr_entry_##n) },

static const struct parts {
	enum rr_thunk_kind kind;
	void *code;
	struct site body, exit, entry;
} parts[] = {
	EACH_BRIEF_THUNK(BRIEF_PARTS) EACH_EXIT_THUNK(EXIT_PARTS) EACH_AROUND_THUNK(AROUND_PARTS)
};

static_assert(ARRAY_SIZE(parts) == RR_THUNKS);

void rr_thunks_end(void);

/* Sets the range of rr_in_thunks(). False if the linker has not kept the thunks together. */
bool rr_thunks_locate(void)
{
	unsigned long start = ULONG_MAX, end = (unsigned long)rr_thunks_end;

	for (unsigned int n = 0; n < RR_THUNKS; n++) {
		unsigned long code = (unsigned long)parts[n].code;

		if (code > end)
			return false;
		start = min(start, code);
	}
	WRITE_ONCE(rr_thunks_start, start);
	WRITE_ONCE(rr_thunks_size, end - start);
	return true;
}

enum rr_thunk_kind rr_thunk_kind(const struct rr_thunk *thunk)
{
	return parts[thunk - rr_thunks].kind;
}

static void point(const struct site *site, void *function)
{
	if (site->key)
		__static_call_update(site->key, site->trampoline, function);
}

/* Nobody is in the thunk. */
void rr_thunk_connect(struct rr_thunk *thunk, const struct rr_handlers *handlers)
{
	unsigned int n = thunk - rr_thunks;

	thunk->code = (unsigned long)parts[n].code;
	thunk->calls = &rr_thunk_calls[n];
	thunk->context = handlers->context;
	thunk->plain_from = MODULES_VADDR;
	point(&parts[n].body, (void *)thunk->site + MCOUNT_INSN_SIZE);
	point(&parts[n].entry, handlers->entry);
	point(&parts[n].exit, handlers->exit);
}

/* Calls that are under way still reach the body. No handler runs after a grace period of RCU. */
void rr_thunk_disconnect(struct rr_thunk *thunk)
{
	point(&parts[thunk - rr_thunks].entry, no_entry);
	point(&parts[thunk - rr_thunks].exit, no_exit);
}

#endif /* USE_THUNKS */
