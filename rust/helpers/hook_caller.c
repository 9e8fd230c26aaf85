// SPDX-License-Identifier: GPL-2.0
/*
 * A kretprobe or the function graph tracer replaces a function's return address with
 * that of a trampoline. Our own thunks, and BPF's trampolines, put a frame between a
 * function and its caller. This finds the true caller behind all of those.
 */

#include <linux/ftrace.h>
#include <linux/hash.h>
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#ifdef CONFIG_X86_64
#include <asm/unwind.h>
#endif

#include "hook.h"

enum code { CODE_PLAIN, CODE_KRETPROBE, CODE_GRAPH, CODE_BPF };

/* The trampolines are not exported, so they are known by their names. */
static noinline enum code look_up(unsigned long address)
{
	char name[KSYM_SYMBOL_LEN];

	sprint_symbol_no_offset(name, address);
	if (strstr(name, "kretprobe_trampoline") || strstr(name, "rethook_trampoline"))
		return CODE_KRETPROBE;
	/* BPF's code has no name unless net.core.bpf_jit_kallsyms is set. */
	if (str_has_prefix(name, "bpf_trampoline") || str_has_prefix(name, "0x"))
		return CODE_BPF;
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

static bool replaces_returns(unsigned long address)
{
	enum code code = code_at(address);

	return code == CODE_KRETPROBE || code == CODE_GRAPH;
}

bool rr_is_tracers(unsigned long address)
{
	return rr_may_be_tracers(address) && replaces_returns(address);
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

	if (!replaces_returns(address))
		return address;
	noted = rr_hooks_use_fprobe ? rr_noted_return(slot + sizeof(long)) : 0;
	if (noted)
		return noted;
	address = unwind_slot(slot) ?: address;
	if (rr_may_be_tracers(address) && code_at(address) == CODE_KRETPROBE)
		return rr_noted_return(slot + sizeof(long)) ?: address;
	return address;
}

/*
 * Whether @frame is that of a BPF trampoline that has called a thunk. Its frame pointer leads
 * to where ftrace was to go on, which is the thunk, and then to the true return address.
 */
static bool is_bpf_calling_thunk(const struct rr_frame *frame)
{
	unsigned long next;

	return frame->fp - frame->sp < PAGE_SIZE &&
	       !get_kernel_nofault(next, (unsigned long *)frame->fp + 1) && rr_in_thunks(next) &&
	       code_at(frame->ip) == CODE_BPF;
}

void rr_find_true_caller(struct rr_frame *caller)
{
	for (;;) {
		const unsigned long *link = (unsigned long *)caller->fp;

		caller->ip = rr_true_caller(caller->ip, caller->sp - sizeof(long));
		if (rr_in_thunks(caller->ip))
			*caller = rr_frame_above(link);
		else if (caller->ip >= MODULES_VADDR && is_bpf_calling_thunk(caller))
			*caller = (struct rr_frame){ link[2], (unsigned long)(link + 3), link[0] };
		else
			return;
	}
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
