// SPDX-License-Identifier: GPL-2.0
/*
 * What tools/drgn looks for in a crash dump. It runs rdma_reftrace_dump() in an
 * emulator, on the dump's memory, so the text is the very same as in debugfs. It
 * stands in for the few helpers below, and needs to know nothing else of us.
 */

#include <linux/percpu.h>

#include "glue.h"

/* Nothing in a running kernel gets here. */
void rr_dump_write(const char *text, size_t len)
{
	barrier();
}

/* tools/drgn/reftrace_dump/table.py reads this. A change other than to @skipped needs a new name. */
static const struct {
	char name[32];
	const void *self;
	const void *dump;
	const void *clock;
	const void *cpu_offsets;
	const void *write, *allocate, *now, *spin;
	const void *skipped[16];	/* these are to do nothing, and return zero */
} dump_table __used __aligned(256) = {
	.name = "rdma_reftrace dump table 1",
	.self = &dump_table,
	.dump = rdma_reftrace_dump,
	.clock = &rr_clock,
#ifdef CONFIG_SMP
	.cpu_offsets = __per_cpu_offset,
#endif
	.write = rr_dump_write,
	.allocate = rr_allocate,
	.now = rr_now,
	.spin = rr_spin,
	.skipped = {
		rr_free, rr_has_ended, rr_hooks_that_missed, rr_irq_restore, rr_irq_save, rr_lock,
		rr_mutex_lock, rr_mutex_unlock, rr_relax, rr_symbol, rr_unlock, rr_work_request,
#ifdef CONFIG_DEBUG_LOCK_ALLOC
		rr_note_object_lock,
#endif
	},
};
