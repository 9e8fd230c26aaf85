// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel only counts the calls that a hook misses, and tells nobody. This lets a
 * handler ask, before it draws a verdict from what may be incomplete.
 */

#include <linux/spinlock.h>

#include "hook.h"

static DEFINE_RAW_SPINLOCK(lock);
static LIST_HEAD(all);

void rr_misses_add(struct rr_misses *misses, const struct rr_hook *hook, u32 tag)
{
	unsigned long flags;

	*misses = (struct rr_misses){ .hook = hook, .tag = tag };
	raw_spin_lock_irqsave(&lock, flags);
	list_add(&misses->node, &all);
	raw_spin_unlock_irqrestore(&lock, flags);
}

void rr_misses_remove(struct rr_misses *misses)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&lock, flags);
	list_del(&misses->node);
	raw_spin_unlock_irqrestore(&lock, flags);
}

/* The tags of the hooks that have missed a call since this was last asked, ORed together. */
u32 rr_hooks_that_missed(void)
{
	struct rr_misses *misses;
	unsigned long flags;
	u32 tags = 0;

	raw_spin_lock_irqsave(&lock, flags);
	list_for_each_entry(misses, &all, node) {
		unsigned long missed = rr_hook_missed(misses->hook);

		if (missed != misses->seen)
			tags |= misses->tag;
		misses->seen = missed;
	}
	raw_spin_unlock_irqrestore(&lock, flags);
	return tags;
}
