/* SPDX-License-Identifier: GPL-2.0 */
/* What the ways of hooking have in common. */
#ifndef _REFTRACE_HOOK_H
#define _REFTRACE_HOOK_H

#include <linux/hash.h>
#include <linux/pgtable.h>
#include <linux/rculist.h>

#include "glue.h"
#include "hook_thunk.h"

/* hook_thunks.c */

#ifdef USE_THUNKS
extern unsigned long rr_thunks_start, rr_thunks_size;
#endif

static __always_inline bool rr_in_thunks(unsigned long address)
{
#ifdef USE_THUNKS
	return address - rr_thunks_start < rr_thunks_size;
#else
	return false;
#endif
}

/* Runs @handler with the arguments that @call has kept. Returns whether the exit is wanted. */
static __always_inline bool rr_enter(const struct rr_handlers *handlers, rr_entry_t handler,
				     struct rr_call *call)
{
	const unsigned long *kept = call->arguments;

	return !handler || handler(kept[0], kept[1], kept[2], kept[3], handlers->context, call);
}

/* hook_caller.c */

bool rr_is_tracers(unsigned long address);

/* False if a return address surely is not one that a tracer has put in place of the true one. */
static __always_inline bool rr_may_be_tracers(unsigned long address)
{
#ifdef CONFIG_X86_64
	return unlikely(address < MODULES_VADDR);
#else
	return true;
#endif
}

/* The true caller of a function that has just been entered. @slot held @address then. */
static __always_inline unsigned long rr_true_caller(unsigned long address, unsigned long slot)
{
	return rr_may_be_tracers(address) ? rr_see_through_tracers(address, slot) : address;
}

/* The caller of the function whose frame pointer is @link, on x86. */
static __always_inline struct rr_frame rr_frame_above(const unsigned long *link)
{
	return (struct rr_frame){ link[1], (unsigned long)(link + 2), link[0] };
}

void rr_find_true_caller(struct rr_frame *caller);

/* After a tail call from a function that has a thunk, the caller is that thunk's. */
static __always_inline void rr_pass_thunks(struct rr_frame *caller)
{
	if (unlikely(rr_in_thunks(caller->ip)))
		rr_find_true_caller(caller);
}

/* hook_ftrace.c */

struct rr_entry {
	struct hlist_node node;
	unsigned long site;		/* zero unless it has been attached */
	unsigned long sole_site;	/* @site, unless it has a filter or shares its site */
	unsigned long filter_site;	/* @site, once @filter is in use */
	rr_entry_t handler;
	const void *context;
	rr_filter_t filter;
	const void *filter_context;
	unsigned long missed;
};

#if defined(CONFIG_X86_64) && (defined(USE_FPROBE) || defined(CONFIG_KPROBES_ON_FTRACE))
#define USE_FTRACE_OPS
int rr_entry_attach(struct rr_entry *entry, const struct rr_handlers *handlers,
		    unsigned long address);
void rr_entry_detach(struct rr_entry *entry);
#endif

/* hook_sites.c */

#define SITE_BITS 10

/*
 * Finds a hook by the place where its function calls ftrace. Every bucket ends in a node that
 * matches no site, so the first node can be compared without a test for NULL.
 */
struct rr_sites {
	struct hlist_head buckets[1 << SITE_BITS];
};

static __always_inline struct hlist_head *rr_bucket(struct rr_sites *sites, unsigned long site)
{
	return &sites->buckets[hash_32(site, SITE_BITS)];
}

static __always_inline struct hlist_node *rr_first(struct rr_sites *sites, unsigned long site)
{
	return rcu_dereference_raw_check(hlist_first_rcu(rr_bucket(sites, site)));
}

void rr_sites_prepare(struct rr_sites *sites, struct hlist_node *last);

struct ftrace_ops;

void rr_free_filter(struct ftrace_ops *ops);
unsigned long rr_kernel_function(const char *name);
unsigned long rr_ftrace_site(unsigned long address);

/* hook_kprobe.c */

#ifdef USE_FPROBE
static inline void rr_hook_may_fault(void)
{
}
#else
void rr_hook_may_fault(void);
#endif

/* hook_misses.c */

struct rr_misses {
	struct list_head node;
	const struct rr_hook *hook;
	struct rr_missed seen;
	u32 tag;
};

void rr_misses_add(struct rr_misses *misses, const struct rr_hook *hook, u32 tag);
void rr_misses_remove(struct rr_misses *misses);
void rr_misses_note(u32 tag);

#endif /* _REFTRACE_HOOK_H */
