// SPDX-License-Identifier: GPL-2.0
/*
 * A kretprobe or the function graph tracer replaces a function's return address with
 * that of a trampoline. If it gets there before our hook does, this finds the true one.
 */

#include <linux/ftrace.h>
#include <linux/hash.h>
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#ifdef CONFIG_X86_64
#include <asm/unwind.h>
#endif

#include "hook.h"

enum code { CODE_PLAIN, CODE_KRETPROBE, CODE_GRAPH };

/* The trampolines are not exported, so they are known by their names. */
static noinline enum code look_up(unsigned long address)
{
	char name[KSYM_SYMBOL_LEN];

	sprint_symbol_no_offset(name, address);
	if (strstr(name, "kretprobe_trampoline") || strstr(name, "rethook_trampoline"))
		return CODE_KRETPROBE;
	return strcmp(name, "return_to_handler") ? CODE_PLAIN : CODE_GRAPH;
}

#define KNOWN_BITS 10

static enum code code_at(unsigned long address)
{
	/* Each is an address above its enum code. */
	static unsigned long known[1 << KNOWN_BITS];
	unsigned long *place = &known[hash_long(address, KNOWN_BITS)], entry = READ_ONCE(*place);

	if ((entry ^ address << 2) > 3) {
		entry = address << 2 | look_up(address);
		WRITE_ONCE(*place, entry);
	}
	return entry & 3;
}

bool rr_is_tracers(unsigned long address)
{
	return rr_may_be_tracers(address) && code_at(address) != CODE_PLAIN;
}

#ifdef CONFIG_X86_64

/* The unwinder knows both tracers. It takes one step, as if from a function's first instruction. */
static noinline unsigned long unwind_slot(unsigned long slot)
{
	struct pt_regs regs = {
		.ip = (unsigned long)unwind_slot, .sp = slot, .bp = slot - sizeof(long),
		.cs = __KERNEL_CS,
	};
	struct unwind_state state;

	unwind_start(&state, current, &regs, (unsigned long *)regs.bp);
	return unwind_get_return_address(&state);
}

/* @slot is where @address lies in the running stack. */
unsigned long rr_see_through_tracers(unsigned long address, unsigned long slot)
{
	unsigned long noted;

	if (code_at(address) == CODE_PLAIN)
		return address;
	noted = rr_hooks_use_fprobe ? rr_noted_return(slot + sizeof(long)) : 0;
	if (noted)
		return noted;
	address = unwind_slot(slot) ?: address;
	if (rr_may_be_tracers(address) && code_at(address) == CODE_KRETPROBE)
		return rr_noted_return(slot + sizeof(long)) ?: address;
	return address;
}

#else

unsigned long rr_see_through_tracers(unsigned long address, unsigned long slot)
{
#ifdef HAVE_KRETPROBE_UNWIND
	struct kretprobe_instance *instance;

	/* Newest first. Each kretprobe on this call has kept what the one before it left. */
	llist_for_each_entry(instance, current->kretprobe_instances.first, llist) {
		if (code_at(address) != CODE_KRETPROBE)
			break;
		address = (unsigned long)instance->ret_addr;
	}
#endif
	return address;
}

#endif
