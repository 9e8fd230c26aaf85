// SPDX-License-Identifier: GPL-2.0
/* The kernel log, and its rate limits. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/printk.h>
#include <linux/ratelimit.h>

#include "glue.h"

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
