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
	bool is_muted;
	/* With handlers.instead or handlers.counts_calls: how many calls have a place. */
	atomic_t calls;
	/* See rr_hook_may_fault(). */
	bool may_fault;
	unsigned long skipped;
};

/* Whose handler this CPU is in. Kprobes never run one within another. */
static DEFINE_PER_CPU(struct rr_hook *, running);

/* @regs are those at the function's first instruction. */
static __always_inline void describe(struct rr_call *call, struct pt_regs *regs)
{
#ifdef CONFIG_X86_64
	call->caller = (struct rr_frame){
		rr_true_caller(*(unsigned long *)regs->sp, regs->sp), regs->sp + sizeof(long), regs->bp
	};
	rr_pass_thunks(&call->caller);
#else
	call->caller = (struct rr_frame){ rr_true_caller(procedure_link_pointer(regs), regs->sp) };
#endif
	for (unsigned int i = 0; i < RR_ARGUMENTS; i++)
		call->arguments[i] = regs_get_kernel_argument(regs, i);
}

static __always_inline bool enter(struct rr_hook *hook, rr_entry_t handler, struct rr_call *call)
{
	bool wants_exit;

	if (unlikely(in_nmi())) {
		hook->probe.nmissed++;
		return false;
	}
	__this_cpu_write(running, hook);
	wants_exit = rr_enter(&hook->handlers, handler, call);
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

static bool counts_calls(const struct rr_hook *hook)
{
	return hook->handlers.instead || hook->handlers.counts_calls;
}

static void give_up_place(struct rr_hook *hook)
{
	if (counts_calls(hook))
		atomic_dec(&hook->calls);
}

static int entered(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct rr_call *call = (struct rr_call *)instance->data;
	struct rr_hook *hook = hook_of(instance);

	if (!hook || READ_ONCE(hook->is_muted))
		return 1;
	describe(call, regs);
	if (counts_calls(hook) && atomic_inc_return(&hook->calls) > SLEEPING_CALLS &&
	    hook->handlers.instead) {
		enter(hook, hook->handlers.instead, call);
	} else if (enter(hook, hook->handlers.entry, call)) {
		rr_note_return(call->caller.sp, call->caller.ip);
		return 0;
	}
	give_up_place(hook);
	return 1;
}

static int returned(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct rr_call *call = (struct rr_call *)instance->data;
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
	hook->handlers.exit(hook->handlers.context, call, regs_return_value(regs));
	__this_cpu_write(running, NULL);
	give_up_place(hook);
	return 0;
}

#ifdef USE_FTRACE_OPS

static int attach_entry(struct rr_hook *hook)
{
	struct kprobe *probe = &hook->probe.kp;
	unsigned long address = (unsigned long)probe->addr ?: rr_kernel_function(probe->symbol_name);

	return address ? rr_entry_attach(&hook->entry, &hook->handlers, address) : -ENOENT;
}

static void detach_entry(struct rr_hook *hook)
{
	rr_entry_detach(&hook->entry);
}

#else

static int hit(struct kprobe *probe, struct pt_regs *regs)
{
	struct rr_hook *hook = container_of(probe, struct rr_hook, probe.kp);
	struct rr_call call;

	describe(&call, regs);
	enter(hook, hook->handlers.entry, &call);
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
		   unsigned long address, bool is_muted)
{
	struct rr_hook *hook = kzalloc(sizeof(*hook), GFP_KERNEL);
	int error;

	if (!hook)
		return -ENOMEM;
	hook->handlers = *handlers;
	hook->is_muted = is_muted;
	hook->probe.kp.addr = (kprobe_opcode_t *)address;
	hook->probe.kp.symbol_name = address ? NULL : name;
	if (handlers->exit) {
		hook->probe.entry_handler = entered;
		hook->probe.handler = returned;
		hook->probe.data_size = offsetof(struct rr_call, carried) + handlers->carried_size;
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

/* A muted hook ignores new calls. It still sees the return of those that it saw begin. */
void rr_hook_mute(struct rr_hook *hook, bool is_muted)
{
	WRITE_ONCE(hook->is_muted, is_muted);
}

bool rr_hook_is_idle(const struct rr_hook *hook)
{
	return !atomic_read(&hook->calls);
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
