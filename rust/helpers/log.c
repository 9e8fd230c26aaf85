// SPDX-License-Identifier: GPL-2.0
/* The kernel log, its rate limits, and the last chance to write to it. */

/* A vendor's RDMA stack has its own header included first, and that defines this too. */
#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/notifier.h>
#include <linux/printk.h>
#include <linux/ratelimit.h>

#include "glue.h"

#ifdef HAVE_PANIC_NOTIFIER_H
#include <linux/panic_notifier.h>
#endif

bool rr_may_log(enum rr_limit limit)
{
	static DEFINE_RATELIMIT_STATE(findings, 5 * HZ, 10);
	static DEFINE_RATELIMIT_STATE(provoked, 60 * HZ, 5);
	static DEFINE_RATELIMIT_STATE(messages, 5 * HZ, 50);
	static struct ratelimit_state *const states[] = {
		[RR_LIMIT_FINDINGS] = &findings,
		[RR_LIMIT_PROVOKED] = &provoked,
		[RR_LIMIT_MESSAGES] = &messages,
	};

	return ___ratelimit(states[limit], KBUILD_MODNAME);
}

void rr_log(enum rr_severity severity, const char *line)
{
	if (severity == RR_LOG_ERROR)
		pr_err("%s\n", line);
	else if (severity == RR_LOG_WARNING)
		pr_warn("%s\n", line);
	else
		pr_info("%s\n", line);
}

static int panicking(struct notifier_block *block, unsigned long unused, void *message)
{
	rdma_reftrace_panicking();
	return NOTIFY_DONE;
}

static struct notifier_block panic_block = { .notifier_call = panicking };

void rr_watch_panics(void)
{
	atomic_notifier_chain_register(&panic_notifier_list, &panic_block);
}

void rr_unwatch_panics(void)
{
	atomic_notifier_chain_unregister(&panic_notifier_list, &panic_block);
}
