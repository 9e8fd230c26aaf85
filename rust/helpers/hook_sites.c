// SPDX-License-Identifier: GPL-2.0
/* Where a function is, and where in it ftrace's call is. */

#include <linux/ftrace.h>
#include <linux/kprobes.h>

#include "hook.h"

#if defined(USE_FTRACE_OPS) || defined(USE_THUNKS)

#define ENDBR_SIZE 4

/* Call it before each use that changes @sites. It does something only the first time. */
void rr_sites_prepare(struct rr_sites *sites, struct hlist_node *last)
{
	if (sites->buckets[0].first)
		return;
	for (unsigned int i = 0; i < ARRAY_SIZE(sites->buckets); i++)
		sites->buckets[i].first = last;
}

/* A module has no other way to find one of the kernel's functions by name. Zero if it cannot. */
unsigned long rr_kernel_function(const char *name)
{
	struct kprobe probe = { .symbol_name = name, .flags = KPROBE_FLAG_DISABLED };

	if (register_kprobe(&probe))
		return 0;
	unregister_kprobe(&probe);
	return (unsigned long)probe.addr;
}

/* Before Linux 6.2, ftrace_free_filter() is not exported. */
void rr_free_filter(struct ftrace_ops *ops)
{
	ftrace_set_filter(ops, NULL, 0, 1);
}

/* Whether @address is within one of ftrace's calls. */
static bool is_in_site(unsigned long address)
{
	/* It is never registered. Only its filter is used, to ask ftrace. */
	struct ftrace_ops question = {};

	if (ftrace_set_filter_ip(&question, address, 0, 0))
		return false;
	rr_free_filter(&question);
	return true;
}

/*
 * Where ftrace's call is in the function at @address, if it has one. With IBT that call follows
 * the ENDBR, which some functions lack. Only after one does it reach the function's ninth byte.
 */
unsigned long rr_ftrace_site(unsigned long address)
{
	if (address && IS_ENABLED(CONFIG_X86_KERNEL_IBT) && is_in_site(address + 2 * ENDBR_SIZE))
		return address + ENDBR_SIZE;
	return address;
}

#endif
