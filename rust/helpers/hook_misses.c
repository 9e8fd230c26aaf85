// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel only counts the calls that a hook misses, and tells nobody. This lets a
 * handler ask, before it draws a verdict from what may be incomplete.
 */

#include <linux/spinlock.h>

#include "hook.h"

static DEFINE_RAW_SPINLOCK(lock);
static LIST_HEAD(all);
static u32 noted_tags;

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

/* For a call that we have let pass ourselves. */
void rr_misses_note(u32 tag)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&lock, flags);
	noted_tags |= tag;
	raw_spin_unlock_irqrestore(&lock, flags);
}

/* The tags of the hooks that have missed a call since this was last asked, ORed together. */
struct rr_missed rr_hooks_that_missed(void)
{
	struct rr_missed tags = {};
	struct rr_misses *misses;
	unsigned long flags;

	raw_spin_lock_irqsave(&lock, flags);
	swap(tags.anywhere, noted_tags);
	list_for_each_entry(misses, &all, node) {
		struct rr_missed missed = rr_hook_missed(misses->hook);

		if (missed.in_interrupts != misses->seen.in_interrupts)
			tags.in_interrupts |= misses->tag;
		if (missed.anywhere != misses->seen.anywhere)
			tags.anywhere |= misses->tag;
		misses->seen = missed;
	}
	raw_spin_unlock_irqrestore(&lock, flags);
	return tags;
}
