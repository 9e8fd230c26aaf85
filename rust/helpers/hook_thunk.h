/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A thunk stands in for a hooked function, as a live patch does: ftrace sends each call to
 * the thunk, which calls the function's body and then the exit handler. On the stack:
 *
 *	ib_dereg_mr_user()  <-  rr_thunk_51()  <-  uverbs_free_mr()
 *
 * Every call that a thunk makes is a static call, because the body has no ENDBR for an
 * indirect call to land on. So each hook needs a thunk of its own, and there is a fixed set.
 */
#ifndef _REFTRACE_HOOK_THUNK_H
#define _REFTRACE_HOOK_THUNK_H

#include "features_generated.h"

/*
 * Under FineIBT a C function cannot be called by the plain indirect call that BPF's
 * trampoline makes, so such a kernel keeps its probes.
 */
#if defined(CONFIG_X86_64) && defined(CONFIG_HAVE_STATIC_CALL_INLINE) && \
	defined(HAVE_SHARED_IPMODIFY) && !defined(CONFIG_FINEIBT) && !defined(REFTRACE_NO_FPROBE)
#define USE_THUNKS
#endif

/* This section has only the thunks, followed by rr_thunks_end(). */
#define THUNK_SECTION ".text..rr_thunks"

#define TEN_THUNKS(make, tens)							\
	make(tens##0) make(tens##1) make(tens##2) make(tens##3) make(tens##4)	\
	make(tens##5) make(tens##6) make(tens##7) make(tens##8) make(tens##9)

/* See enum rr_thunk_kind. */
#define EACH_BRIEF_THUNK(make) TEN_THUNKS(make, /* 0 */) TEN_THUNKS(make, 1)
#define EACH_EXIT_THUNK(make) TEN_THUNKS(make, 2) TEN_THUNKS(make, 3) TEN_THUNKS(make, 4)
#define EACH_AROUND_THUNK(make) TEN_THUNKS(make, 5) TEN_THUNKS(make, 6) TEN_THUNKS(make, 7)

#if defined(USE_THUNKS) && !defined(__ASSEMBLY__) && !defined(__ASSEMBLER__)

#include <linux/list.h>
#include <linux/module.h>
#include <linux/percpu.h>

#include "glue.h"

struct rr_claim;

enum rr_thunk_kind {
	/* It has only an exit handler, and its function cannot sleep. */
	THUNK_BRIEF,
	/* It has only an exit handler. Each call keeps the module in use. */
	THUNK_EXIT,
	/* It has both handlers. Each call keeps the module in use. */
	THUNK_AROUND,
};

struct rr_thunk {
	struct hlist_node node;
	/* While calls are sent here, this is @site. Otherwise it is zero. */
	unsigned long live_site;
	unsigned long code;
	const void *context;
	/* A return address below this may be a tracer's. */
	unsigned long plain_from;
	int __percpu *calls;
	bool holds_module;
	u32 tag;
	enum { THUNK_FREE, THUNK_USED, THUNK_SILENT, THUNK_RETIRED } state;
	/* Where the function calls ftrace. */
	unsigned long site;
	/* What has ftrace call us there, or NULL. */
	struct rr_claim *claim;
};

/* hook_thunks.c */

extern struct rr_thunk rr_thunks[RR_THUNKS];
DECLARE_PER_CPU(int[RR_THUNKS], rr_thunk_calls);

bool rr_thunks_locate(void);
enum rr_thunk_kind rr_thunk_kind(const struct rr_thunk *thunk);
void rr_thunk_connect(struct rr_thunk *thunk, const struct rr_handlers *handlers);
void rr_thunk_disconnect(struct rr_thunk *thunk);

/* hook_claims.c */

/* How many calls may be asleep in a thunk. Together they have one reference to this module. */
extern atomic_t rr_holders;

void rr_claims_watch(struct rr_thunk *thunk);
void rr_claims_forget(struct rr_thunk *thunk);

#endif

#endif /* _REFTRACE_HOOK_THUNK_H */
