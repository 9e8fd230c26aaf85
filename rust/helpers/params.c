// SPDX-License-Identifier: GPL-2.0
/* Module parameters, which Rust's module! cannot make writable. */

#include <linux/module.h>

#include "glue.h"
#include "stamp.h"

MODULE_VERSION(RR_VERSION);

static int set(const char *text, const struct kernel_param *param)
{
	return rdma_reftrace_param_set((uintptr_t)param->arg, text);
}

static int get(char *buffer, const struct kernel_param *param)
{
	return rdma_reftrace_param_get((uintptr_t)param->arg, buffer, PAGE_SIZE);
}

static const struct kernel_param_ops ops = {
	.set = set,
	.get = get,
};

module_param_cb(debug_mask, &ops, (void *)RR_DEBUG_MASK, 0644);
MODULE_PARM_DESC(debug_mask, "Categories to record (default: all but rxe and counters)");

module_param_cb(stack_mask, &ops, (void *)RR_STACK_MASK, 0644);
MODULE_PARM_DESC(stack_mask, "Categories whose gets and puts take a whole stack (default: none)");

module_param_cb(debug_level, &ops, (void *)RR_DEBUG_LEVEL, 0644);
MODULE_PARM_DESC(debug_level, "Driver messages to log: off (default), error, warn, info or debug");

module_param_cb(stuck_secs, &ops, (void *)RR_STUCK_SECS, 0644);
MODULE_PARM_DESC(stuck_secs, "Seconds a teardown may wait before it is reported (default: 10)");

module_param_cb(clear_findings, &ops, (void *)RR_CLEAR_FINDINGS, 0644);
MODULE_PARM_DESC(clear_findings, "Write the numbers of findings to remove, or all");

module_param_cb(callers, &ops, (void *)RR_CALLERS, 0644);
MODULE_PARM_DESC(callers, "Callers that a get or a put records beside its site (default: 4)");

module_param_cb(check_walks, &ops, (void *)RR_CHECK_WALKS, 0644);
MODULE_PARM_DESC(check_walks, "1 compares every stack with the kernel's unwinder (default: 0)");

module_param_cb(growth_secs, &ops, (void *)RR_GROWTH_SECS, 0644);
MODULE_PARM_DESC(growth_secs, "Seconds in a window of the search for growth (default: 21600)");

module_param_cb(track, &ops, (void *)RR_TRACK, 0644);
MODULE_PARM_DESC(track, "Modules whose own counts are followed: auto (default), none, or names");
module_param_cb(program_stacks, &ops, (void *)RR_PROGRAM_STACKS, 0644);
MODULE_PARM_DESC(program_stacks, "rdma-reftrace agent writes the stacks of programs here");

module_param_cb(run_cgroup, &ops, (void *)RR_RUN_CGROUP, 0644);
MODULE_PARM_DESC(run_cgroup, "rdma-reftrace run writes its --cgroup here");

/* The greatest value means that none was given. */
unsigned int rr_ring_kb = UINT_MAX;

static int set_ring_kb(const char *text, const struct kernel_param *param)
{
	return param_set_uint(text, param) ?: rr_ring_kb == UINT_MAX ? -EINVAL : 0;
}

module_param_call(ring_kb, set_ring_kb, param_get_uint, &rr_ring_kb, 0444);
MODULE_PARM_DESC(ring_kb, "KiB of history per category and CPU (default: 256, less past 16 CPUs)");

unsigned int rr_max_objects = 1 << 20;
module_param_named(max_objects, rr_max_objects, uint, 0444);
MODULE_PARM_DESC(max_objects, "Most live objects to follow (default: 1048576)");

unsigned int rr_max_findings = 128;
module_param_named(max_findings, rr_max_findings, uint, 0444);
MODULE_PARM_DESC(max_findings, "Most open findings of the kernel, and of processes (default: 128)");

unsigned int rr_max_symbols = 25600;
module_param_named(max_symbols, rr_max_symbols, uint, 0444);
MODULE_PARM_DESC(max_symbols, "Room for names, for sites and for stacks (default: 25600)");

/* With these two, a test kernel gets in minutes to where a host would take years. */
static unsigned long long origin;

#if IS_BUILTIN(CONFIG_KUNIT)
module_param_named(test_origin, origin, ullong, 0444);
MODULE_PARM_DESC(test_origin, "Where serials and ring positions start (default: 0)");

unsigned int rr_skew_secs;
module_param_named(test_skew_secs, rr_skew_secs, uint, 0644);
MODULE_PARM_DESC(test_skew_secs, "Seconds to add to the clock (default: 0)");
#endif

u64 rr_origin(void)
{
	return origin;
}

void rr_params_lock(void)
{
	kernel_param_lock(THIS_MODULE);
}

void rr_params_unlock(void)
{
	kernel_param_unlock(THIS_MODULE);
}
