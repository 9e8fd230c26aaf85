// SPDX-License-Identifier: GPL-2.0
/*
 * Hooks on every other kernel. One that needs the return is a kretprobe.
 *
 * On x86 a kprobe's handler can be interrupted, and kprobes then skip whatever the
 * interrupt hits. So there a hook that needs only the entry is left to hook_ftrace.c.
 * On arm64 handlers run with interrupts off.
 */

#include "hook.h"

#ifndef USE_FPROBE

#include <linux/kprobes.h>
#include <linux/slab.h>

/*
 * How many calls of one function can be under way at once, beyond two for each CPU.
 * A call holds its place while it sleeps. The kernel hides the calls past its limit
 * from us altogether. So a hook that has a handler for them stops short of that limit,
 * and still learns what each call is about.
 */
#define SLEEPING_CALLS 256

const bool rr_hooks_use_fprobe;

struct rr_hook {
	struct kretprobe probe;		/* for an entry alone, only its kprobe */
	struct rr_handlers handlers;
	struct rr_misses misses;
	struct rr_entry entry;
	/* With handlers.instead: how many calls have a place. */
	atomic_t calls;
	/* See rr_hook_may_fault(). */
	bool may_fault;
	unsigned long skipped;
};

/* Whose handler this CPU is in. Kprobes never run one within another. */
static DEFINE_PER_CPU(struct rr_hook *, running);

/* What a kretprobe keeps from a call's entry to its return. */
struct call {
	struct rr_frame caller;
	u64 data[];
};

/* @regs are those at the function's first instruction, where it was to return to @address. */
static __always_inline struct rr_frame frame_at(struct pt_regs *regs, unsigned long address)
{
	address = rr_true_caller(address, regs->sp);
#ifdef CONFIG_X86_64
	return (struct rr_frame){ address, regs->sp + sizeof(long), regs->bp };
#else
	return (struct rr_frame){ .ip = address };
#endif
}

static __always_inline struct rr_frame caller_of(struct pt_regs *regs)
{
#ifdef CONFIG_X86_64
	return frame_at(regs, *(unsigned long *)regs->sp);
#else
	return frame_at(regs, procedure_link_pointer(regs));
#endif
}

static __always_inline bool enter(struct rr_hook *hook, typeof(hook->handlers.entry) handler,
				  const struct rr_frame *caller, struct pt_regs *regs, void *data)
{
	unsigned long arguments[RR_ARGUMENTS] = {
		regs_get_kernel_argument(regs, 0), regs_get_kernel_argument(regs, 1),
		regs_get_kernel_argument(regs, 2), regs_get_kernel_argument(regs, 3),
	};
	bool wants_exit;

	if (unlikely(in_nmi())) {
		hook->probe.nmissed++;
		return false;
	}
	__this_cpu_write(running, hook);
	wants_exit = handler(hook->handlers.context, caller, arguments, data);
	__this_cpu_write(running, NULL);
	return wants_exit;
}

/* NULL if the hook has been detached since the call began. */
static struct rr_hook *hook_of(struct kretprobe_instance *instance)
{
#ifdef HAVE_GET_KRETPROBE
	struct kretprobe *probe = get_kretprobe(instance);
#else
	struct kretprobe *probe = instance->rp;
#endif

	return probe ? container_of(probe, struct rr_hook, probe) : NULL;
}

static void give_up_place(struct rr_hook *hook)
{
	if (hook->handlers.instead)
		atomic_dec(&hook->calls);
}

static int entered(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct call *call = (struct call *)instance->data;
	struct rr_hook *hook = hook_of(instance);

	call->caller = caller_of(regs);
	if (!hook)
		return 1;
	if (hook->handlers.instead && atomic_inc_return(&hook->calls) > SLEEPING_CALLS) {
		enter(hook, hook->handlers.instead, &call->caller, regs, NULL);
	} else if (enter(hook, hook->handlers.entry, &call->caller, regs, call->data)) {
		rr_note_return(call->caller.sp, call->caller.ip);
		return 0;
	}
	give_up_place(hook);
	return 1;
}

static int returned(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct call *call = (struct call *)instance->data;
	struct rr_hook *hook = hook_of(instance);

#if defined(NOTE_RETURNS) && defined(HAVE_KRETPROBE_RET_ADDR)
	/* If another kretprobe came first, the entry could see only the trampoline. */
	if (rr_may_be_tracers(call->caller.ip))
		call->caller.ip = (unsigned long)instance->ret_addr;
#endif
	rr_note_return(call->caller.sp, 0);
	if (!hook)
		return 0;
	__this_cpu_write(running, hook);
	hook->handlers.exit(hook->handlers.context, &call->caller, regs_return_value(regs),
			    call->data);
	__this_cpu_write(running, NULL);
	give_up_place(hook);
	return 0;
}

#ifdef USE_FTRACE_OPS

static int attach_entry(struct rr_hook *hook)
{
	struct kprobe *probe = &hook->probe.kp;
	int error;

	/* A module has no other way to find one of the kernel's functions by name. */
	if (!probe->addr) {
		probe->flags = KPROBE_FLAG_DISABLED;
		error = register_kprobe(probe);
		if (error)
			return error;
		unregister_kprobe(probe);
	}
	return rr_entry_attach(&hook->entry, &hook->handlers, (unsigned long)probe->addr);
}

static void detach_entry(struct rr_hook *hook)
{
	rr_entry_detach(&hook->entry);
}

#else

static int hit(struct kprobe *probe, struct pt_regs *regs)
{
	struct rr_hook *hook = container_of(probe, struct rr_hook, probe.kp);
	struct rr_frame caller = caller_of(regs);

	enter(hook, hook->handlers.entry, &caller, regs, NULL);
	return 0;
}

static int attach_entry(struct rr_hook *hook)
{
	hook->probe.kp.pre_handler = hit;
	return register_kprobe(&hook->probe.kp);
}

static void detach_entry(struct rr_hook *hook)
{
	unregister_kprobe(&hook->probe.kp);
}

#endif

/* Hooks the function at @address, or if that is zero the kernel's own function @name. */
int rr_hook_attach(struct rr_hook **result, const struct rr_handlers *handlers, const char *name,
		   unsigned long address)
{
	struct rr_hook *hook = kzalloc(sizeof(*hook), GFP_KERNEL);
	int error;

	if (!hook)
		return -ENOMEM;
	hook->handlers = *handlers;
	hook->probe.kp.addr = (kprobe_opcode_t *)address;
	hook->probe.kp.symbol_name = address ? NULL : name;
	if (handlers->exit) {
		hook->probe.entry_handler = entered;
		hook->probe.handler = returned;
		hook->probe.data_size = sizeof(struct call) + handlers->data_size;
		hook->probe.maxactive = min(SLEEPING_CALLS + 2 * num_possible_cpus(), 4096U);
		error = register_kretprobe(&hook->probe);
	} else {
		error = attach_entry(hook);
	}
	/* The name is the caller's, and is not needed again. */
	hook->probe.kp.symbol_name = NULL;
	if (error) {
		kfree(hook);
		return error;
	}
	rr_misses_add(&hook->misses, hook, handlers->tag);
	*result = hook;
	return 0;
}

/* This waits for running handlers. */
void rr_hook_detach(struct rr_hook *hook)
{
	rr_misses_remove(&hook->misses);
	if (hook->handlers.exit)
		unregister_kretprobe(&hook->probe);
	else
		detach_entry(hook);
	kfree(hook);
}

/*
 * A handler is about to read a process's memory, or to have perf copy its stack. That
 * may fault, and before Linux 5.14 a kprobe counts each fault as a call that it skipped.
 * But it skips only calls from interrupts, and a function that works on a process's
 * object has none, since it sleeps. So from now on that count is not believed.
 */
void rr_hook_may_fault(void)
{
	struct rr_hook *hook = this_cpu_read(running);

	if (!hook || READ_ONCE(hook->may_fault))
		return;
	WRITE_ONCE(hook->skipped, READ_ONCE(hook->probe.kp.nmissed));
	/* Pairs with rr_hook_missed(), which must see this if it sees a fault's count. */
	smp_store_mb(hook->may_fault, true);
}

struct rr_missed rr_hook_missed(const struct rr_hook *hook)
{
	/* Pairs with rr_hook_may_fault(). */
	unsigned long skipped = smp_load_acquire(&hook->probe.kp.nmissed);

	if (READ_ONCE(hook->may_fault))
		skipped = READ_ONCE(hook->skipped);
	return (struct rr_missed){
		.in_interrupts = skipped + READ_ONCE(hook->entry.missed),
		.anywhere = READ_ONCE(hook->probe.nmissed),
	};
}

bool rr_hooks_see_every_task(void)
{
	return true;
}

#endif /* !USE_FPROBE */
