/* SPDX-License-Identifier: GPL-2.0 */
/* What the ways of hooking have in common. */
#ifndef _REFTRACE_HOOK_H
#define _REFTRACE_HOOK_H

#include <linux/list.h>
#include <linux/pgtable.h>

#include "glue.h"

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

/* hook_ftrace.c */

struct rr_entry {
	struct hlist_node node;
	unsigned long address;		/* zero unless it has been attached */
	const struct rr_handlers *handlers;
	unsigned long missed;
};

#if defined(CONFIG_X86_64) && (defined(USE_FPROBE) || defined(CONFIG_KPROBES_ON_FTRACE))
#define USE_FTRACE_OPS
int rr_entry_attach(struct rr_entry *entry, const struct rr_handlers *handlers,
		    unsigned long address);
void rr_entry_detach(struct rr_entry *entry);
#endif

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

#endif /* _REFTRACE_HOOK_H */
