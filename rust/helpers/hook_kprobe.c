// SPDX-License-Identifier: GPL-2.0
/*
 * Hooks on every other kernel. One that needs the return is a kretprobe.
 *
 * On x86 a kprobe's handler can be interrupted, and kprobes then skip whatever the
 * interrupt hits. So there a hook that needs only the entry uses ftrace itself, which
 * skips nothing and costs less. On arm64 handlers run with interrupts off.
 */

#include "hook.h"

#ifndef USE_FPROBE

#include <linux/ftrace.h>
#include <linux/hashtable.h>
#include <linux/kprobes.h>
#include <linux/slab.h>

/*
 * How many calls of one function can be under way at once, beyond two for each CPU.
 * A call holds its place while it sleeps, and those past the limit are missed.
 */
#define SLEEPING_CALLS 256

const bool rr_hooks_use_fprobe;

struct rr_hook {
	struct kretprobe probe;		/* for an entry alone, only its kprobe */
	struct rr_handlers handlers;
	struct rr_misses misses;
	struct hlist_node node;
	unsigned long address;
};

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

static __always_inline bool enter(struct rr_hook *hook, const struct rr_frame *caller,
				  struct pt_regs *regs, void *data)
{
	unsigned long arguments[RR_ARGUMENTS] = {
		regs_get_kernel_argument(regs, 0), regs_get_kernel_argument(regs, 1),
		regs_get_kernel_argument(regs, 2), regs_get_kernel_argument(regs, 3),
	};

	if (unlikely(in_nmi())) {
		hook->probe.nmissed++;
		return false;
	}
	return hook->handlers.entry(hook->handlers.context, caller, arguments, data);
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

static int entered(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct call *call = (struct call *)instance->data;
	struct rr_hook *hook = hook_of(instance);

	call->caller = caller_of(regs);
	if (!hook || !enter(hook, &call->caller, regs, call->data))
		return 1;
	rr_note_return(call->caller.sp, call->caller.ip);
	return 0;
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
	if (hook)
		hook->handlers.exit(hook->handlers.context, &call->caller, regs_return_value(regs),
				    call->data);
	return 0;
}

#if defined(CONFIG_X86_64) && defined(CONFIG_KPROBES_ON_FTRACE)

/* Under the table of hooks' mutex. One ftrace_ops serves all, since each takes long to remove. */
static DEFINE_HASHTABLE(entries, 7);

#ifdef HAVE_FTRACE_REGS
#define traced_regs ftrace_regs
#else
#define traced_regs pt_regs
#define ftrace_get_regs(regs) (regs)
#endif

/* With IBT, ftrace calls from just after the ENDBR that a function may start with. */
#define ENDBR_SIZE 4

static __always_inline bool enter_all(unsigned long address, const struct rr_frame *caller,
				      struct pt_regs *regs)
{
	struct rr_hook *hook;
	bool found = false;

	hash_for_each_possible_rcu_notrace(entries, hook, node, address) {
		if (hook->address == address) {
			enter(hook, caller, regs, NULL);
			found = true;
		}
	}
	return found;
}

static void traced(unsigned long address, unsigned long caller, struct ftrace_ops *ops,
		   struct traced_regs *regs)
{
	struct rr_frame frame;

	preempt_disable_notrace();
	/* ftrace read @caller before it ran any tracer. */
	frame = frame_at(ftrace_get_regs(regs), caller);
	if (!enter_all(address, &frame, ftrace_get_regs(regs)))
		enter_all(address - ENDBR_SIZE, &frame, ftrace_get_regs(regs));
	preempt_enable_notrace();
}

/* No handler calls a hooked function, so there is no recursion to guard against. */
static struct ftrace_ops ops = {
	.func = traced,
#ifdef HAVE_FTRACE_RECURSION_SAFE
	.flags = FTRACE_OPS_FL_SAVE_REGS | FTRACE_OPS_FL_RECURSION_SAFE,
#else
	.flags = FTRACE_OPS_FL_SAVE_REGS,
#endif
};

static bool is_hooked(unsigned long address)
{
	struct rr_hook *hook;

	hash_for_each_possible(entries, hook, node, address)
		if (hook->address == address)
			return true;
	return false;
}

static bool is_running(void)
{
	return ops.flags & FTRACE_OPS_FL_ENABLED;
}

/* A failure shows in the self-test, as probes that do not fire. */
void rr_hooks_resume(void)
{
	/* An empty filter would mean every function. */
	if (!is_running() && !hash_empty(entries))
		register_ftrace_function(&ops);
}

void rr_hooks_pause(void)
{
	if (is_running())
		unregister_ftrace_function(&ops);
}

static void detach_entry(struct rr_hook *hook)
{
	bool was_running = is_running();

	hash_del_rcu(&hook->node);
	if (hash_empty(entries))
		rr_hooks_pause();
	if (!is_hooked(hook->address))
		ftrace_set_filter_ip(&ops, hook->address, 1, 0);
	if (was_running)
		synchronize_rcu();
}

static int attach_entry(struct rr_hook *hook)
{
	struct kprobe *probe = &hook->probe.kp;
	bool is_first = hash_empty(entries);
	int error = 0;

	/* A module has no other way to find one of the kernel's functions by name. */
	if (!hook->address) {
		probe->flags = KPROBE_FLAG_DISABLED;
		error = register_kprobe(probe);
		if (error)
			return error;
		hook->address = (unsigned long)probe->addr;
		unregister_kprobe(probe);
	}
	if (!is_hooked(hook->address))
		error = ftrace_set_filter_ip(&ops, hook->address, 0, is_first);
	if (!error)
		hash_add_rcu(entries, &hook->node, hook->address);
	return error;
}

#else

void rr_hooks_resume(void)
{
}

void rr_hooks_pause(void)
{
}

static int hit(struct kprobe *probe, struct pt_regs *regs)
{
	struct rr_frame caller = caller_of(regs);

	enter(container_of(probe, struct rr_hook, probe.kp), &caller, regs, NULL);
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
	hook->address = address;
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

unsigned long rr_hook_missed(const struct rr_hook *hook)
{
	return READ_ONCE(hook->probe.nmissed) + READ_ONCE(hook->probe.kp.nmissed);
}

bool rr_hooks_see_every_task(void)
{
	return true;
}

#endif /* !USE_FPROBE */
