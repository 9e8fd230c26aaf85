// SPDX-License-Identifier: GPL-2.0
/* What the cached walk of rust/engine/base/unwind.rs asks of the kernel's unwinder. */

#include <linux/percpu.h>
#include <linux/sched/task_stack.h>
#ifdef CONFIG_X86_64
#include <asm/unwind.h>
#endif

#include "hook.h"

#if defined(CONFIG_X86_64) && !defined(CONFIG_UNWINDER_GUESS)

/* Modules are not told where this CPU's interrupt stack is, but the unwinder knows. */
static DEFINE_PER_CPU(unsigned long, interrupt_stack_end);

static noinline unsigned long find_interrupt_stack(unsigned long sp)
{
	struct unwind_state state;

	unwind_start(&state, current, NULL, NULL);
	if (state.stack_info.type != STACK_TYPE_IRQ || !on_stack(&state.stack_info, (void *)sp, 1))
		return 0;
	raw_cpu_write(interrupt_stack_end, (unsigned long)state.stack_info.end);
	return (unsigned long)state.stack_info.end;
}

/* The end of the task's stack or of the interrupts', if @sp is in it. Otherwise zero. */
unsigned long rr_stack_end(unsigned long sp)
{
	unsigned long start = (unsigned long)task_stack_page(current), end;

	if (likely(sp - start < THREAD_SIZE))
		return start + THREAD_SIZE;
	if (!sp)
		return 0;
	/* What runs on any other stack cannot move to another CPU. */
	end = raw_cpu_read(interrupt_stack_end);
	return end - sp - 1 < IRQ_STACK_SIZE ? end : find_interrupt_stack(sp);
}

#else

unsigned long rr_stack_end(unsigned long sp)
{
	return 0;
}

#endif

#ifdef CONFIG_UNWINDER_ORC
/* A function that aligns its stack, as for a token there, keeps a frame pointer. */
static bool is_linked(const struct rr_frame *frame, struct pt_regs *regs,
		      struct unwind_state *state)
{
	regs->bp = frame->fp;
	unwind_start(state, current, regs, NULL);
	return !state->error && !state->regs && state->sp == frame->fp + 2 * sizeof(long);
}
#endif

u32 rr_frame_step(const struct rr_frame *frame)
{
#ifdef CONFIG_UNWINDER_ORC
	/*
	 * The step starts within the call. It has no frame pointer, so it fails where the
	 * size depends on one. In the kernel itself that is on the way in from user space.
	 */
	struct pt_regs regs = { .ip = frame->ip - 1, .sp = frame->sp, .cs = __KERNEL_CS };
	struct unwind_state state;

	if (rr_is_tracers(frame->ip))
		return RR_STEP_TRACER;
	unwind_start(&state, current, &regs, NULL);
	if (state.error && frame->ip < MODULES_VADDR)
		return RR_STEP_LAST;
	if (state.error)
		return is_linked(frame, &regs, &state) ? RR_STEP_LINKED : RR_STEP_VARIES;
	if (unwind_done(&state) || state.regs || state.sp <= frame->sp ||
	    state.sp > rr_stack_end(frame->sp))
		return RR_STEP_LAST;
	return state.sp - frame->sp;
#else
	return rr_is_tracers(frame->ip) ? RR_STEP_TRACER : RR_STEP_LINKED;
#endif
}
