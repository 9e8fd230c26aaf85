// SPDX-License-Identifier: GPL-2.0
/*
 * Stacks that start at a caller. The ORC unwinder takes about a thousand
 * instructions a frame, and stack_trace_save() spends half of them on ours.
 */

#include <linux/ftrace.h>
#include <linux/stacktrace.h>
#ifdef CONFIG_UNWINDER_ORC
#include <asm/unwind.h>
#endif

#include "helpers.h"

#if defined(CONFIG_X86_64) && defined(CONFIG_UNWINDER_ORC)

void rr_frame_at_return(struct ftrace_regs *regs, struct rr_frame *frame)
{
	frame->ip = ftrace_regs_get_instruction_pointer(regs);
	frame->sp = ftrace_regs_get_stack_pointer(regs);
	frame->fp = ftrace_regs_get_frame_pointer(regs);
}

unsigned int rr_stack_from(const struct rr_frame *frame, unsigned long *entries, unsigned int size)
{
	struct pt_regs regs = { .ip = frame->ip, .sp = frame->sp, .bp = frame->fp, .cs = __KERNEL_CS };
	unsigned long address = frame->ip;
	struct unwind_state state;
	unsigned int len = 0;

	for (unwind_start(&state, current, &regs, NULL); address && len < size;) {
		entries[len++] = address;
		if (len > 1)
			unwind_next_frame(&state);
		address = unwind_get_return_address(&state);
	}
	return len;
}

#else

void rr_frame_at_return(struct ftrace_regs *regs, struct rr_frame *frame)
{
	*frame = (struct rr_frame){};
}

/* Other unwinders are cheap, and the caller takes a whole stack. */
unsigned int rr_stack_from(const struct rr_frame *frame, unsigned long *entries, unsigned int size)
{
	return 0;
}

#endif
