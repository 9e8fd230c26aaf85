// SPDX-License-Identifier: GPL-2.0
/* Return addresses: finding them, and naming them. */

#include <linux/ftrace.h>
#include <linux/hash.h>
#include <linux/kallsyms.h>
#include <linux/module.h>
#include <linux/stacktrace.h>
#ifdef CONFIG_X86_64
#include <asm/unwind.h>
#endif

#include "glue.h"

static_assert(KSYM_SYMBOL_LEN <= RR_SYMBOL_LEN);

/* Writes "function+0xoffset/0xsize [module]", and returns its length. */
size_t rr_symbol(char *text, unsigned long address)
{
	return sprint_symbol(text, address);
}

unsigned int rr_stack(unsigned long *entries, unsigned int size)
{
	unsigned int found = stack_trace_save(entries, size, 0), len = 0;

	for (unsigned int i = 0; i < found; i++)
		if (!rr_is_thunk(entries[i]))
			entries[len++] = entries[i];
	return len;
}

#ifdef NOTE_RETURNS

#define RETURN_BITS 10

/*
 * Each is the low half of a stack pointer above that of a return address, so that it
 * is written at once. All code is in the top 2 GiB. A collision only loses a note.
 */
static u64 returns[1 << RETURN_BITS];

unsigned long rr_noted_return(unsigned long slot)
{
	u64 note = READ_ONCE(returns[hash_long(slot, RETURN_BITS)]);

	return note >> 32 == (u32)slot ? (long)(s32)note : 0;
}

void rr_note_return(unsigned long slot, unsigned long address)
{
	/* After a tail call from another hooked function, the first note has the true address. */
	if (!address || !rr_noted_return(slot) || address >= MODULES_VADDR)
		WRITE_ONCE(returns[hash_long(slot, RETURN_BITS)], (u64)slot << 32 | (u32)address);
}

/* A call whose hook has gone never takes its note back. */
void rr_forget_returns(void)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(returns); i++)
		WRITE_ONCE(returns[i], 0);
}

#endif

#ifdef CONFIG_X86_64
/* Puts the true address in place of a kretprobe's, which is in the kernel's own text. */
void rr_see_through_kretprobe(struct unwind_state *state)
{
#if defined(CONFIG_UNWINDER_ORC) && !defined(USE_FPROBE)
	if (state->ip < MODULES_VADDR)
		state->ip = rr_noted_return(state->sp) ?: state->ip;
#endif
}
#endif

/*
 * The stack from @frame on, or nothing if it cannot start there. The ORC unwinder takes
 * about a thousand instructions a frame, and rr_stack() spends half of them on ours.
 */
unsigned int rr_stack_from(const struct rr_frame *frame, unsigned long *entries, unsigned int size)
{
	unsigned int len = 0;
#ifdef CONFIG_X86_64
	struct pt_regs regs = { .ip = frame->ip, .sp = frame->sp, .bp = frame->fp, .cs = __KERNEL_CS };
	unsigned long address = frame->ip;
	struct unwind_state state;

	if (!frame->sp)
		return 0;
	/* Starting takes the first step. */
	unwind_start(&state, current, &regs, NULL);
	for (bool is_first = true; address && len < size; is_first = false) {
		if (!rr_is_thunk(address))
			entries[len++] = address;
		if (!is_first)
			unwind_next_frame(&state);
		rr_see_through_kretprobe(&state);
		address = unwind_get_return_address(&state);
	}
#endif
	return len;
}
