// SPDX-License-Identifier: GPL-2.0
/* What the cached walk of rust/engine/base/unwind asks of the kernel's unwinder. */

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

/* A function saves the frame pointer, or where its frame ends, among its first few pushes. */
#define PUSHES 10

/* One step out of the frame that the return @address is in, with these made-up registers. */
static void try_step(struct unwind_state *state, unsigned long address, const void *sp,
		     const void *fp)
{
	/* It starts within the call, whose next instruction can belong to another function. */
	struct pt_regs regs = {
		.ip = address - 1, .sp = (unsigned long)sp, .bp = (unsigned long)fp,
		.cs = __KERNEL_CS,
	};

	unwind_start(state, current, &regs, NULL);
}

/*
 * The unwinder does not tell where it has read a register from. So it is given a made-up frame,
 * in which the word that lies n below &words[PUSHES] points n above.
 */
static noinline u32 shape_of(unsigned long address, unsigned long size)
{
	unsigned long words[2 * PUSHES + 3] = {}, *middle = &words[PUSHES], place;
	struct unwind_state state;

	for (int n = 1; n <= PUSHES; n++)
		middle[-n] = (unsigned long)&middle[2 + n];
	if (size) {
		try_step(&state, address, (void *)middle - size, middle + 2);
		place = (state.bp - (unsigned long)(middle + 2)) / sizeof(long);
		if (unwind_done(&state) || place > PUSHES)
			place = RR_STEP_LOST;
		return size | place << RR_STEP_PLACE_SHIFT;
	}
	/* Code with no ORC data, such as BPF's, is an error too, but its frame pointer is followed. */
	try_step(&state, address, words, middle);
	place = (state.sp - (unsigned long)(middle + 2)) / sizeof(long);
	if (unwind_done(&state) || state.regs || place > PUSHES || state.bp)
		return RR_STEP_UNKNOWN;
	return RR_STEP_LINKED | place << RR_STEP_PLACE_SHIFT;
}

static u32 step_of(unsigned long address, unsigned long sp)
{
	struct unwind_state state;

	/*
	 * With no frame pointer, this fails where the size depends on one. In the kernel itself
	 * that is on the way in from user space.
	 */
	try_step(&state, address, (void *)sp, NULL);
	if (state.error)
		return address < MODULES_VADDR ? RR_STEP_LAST : shape_of(address, 0);
	if (unwind_done(&state) || state.regs || state.sp <= sp || state.sp > rr_stack_end(sp))
		return RR_STEP_LAST;
	return shape_of(address, state.sp - sp);
}

#else

static u32 step_of(unsigned long address, unsigned long sp)
{
	return RR_STEP_LINKED;
}

#endif

u32 rr_frame_step(unsigned long address, unsigned long sp)
{
	if (rr_is_tracers(address))
		return RR_STEP_TRACER;
	return step_of(address, sp) | (rr_is_thunk(address) ? RR_STEP_OURS : 0);
}
