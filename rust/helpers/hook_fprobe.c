// SPDX-License-Identifier: GPL-2.0
/* Hooks on a kernel whose fprobe is built on the function graph tracer. */

#include "hook.h"

#ifdef USE_FPROBE

#include <linux/fprobe.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

/* What an fprobe keeps from a call's entry to its return. */
struct call {
	unsigned long caller;
	u64 data[];
};

static_assert(sizeof(struct call) + RR_HOOK_DATA_MAX <= MAX_FPROBE_DATA_SIZE);

const bool rr_hooks_use_fprobe = true;

struct rr_hook {
	struct fprobe probe;
	struct rr_handlers handlers;
	struct rr_misses misses;
	struct rr_entry entry;
};

static int entered(struct fprobe *probe, unsigned long function, unsigned long caller,
		   struct ftrace_regs *regs, void *data)
{
	const struct rr_handlers *handlers = &container_of(probe, struct rr_hook, probe)->handlers;
	struct rr_frame frame = {};
	unsigned long arguments[RR_ARGUMENTS] = {
		ftrace_regs_get_argument(regs, 0), ftrace_regs_get_argument(regs, 1),
		ftrace_regs_get_argument(regs, 2), ftrace_regs_get_argument(regs, 3),
	};
	struct call *call = data;

	if (unlikely(in_nmi())) {
		probe->nmissed++;
		return 1;
	}
	frame.ip = rr_true_caller(caller, ftrace_regs_get_stack_pointer(regs));
#ifdef CONFIG_X86_64
	frame.sp = ftrace_regs_get_stack_pointer(regs) + sizeof(long);
	frame.fp = ftrace_regs_get_frame_pointer(regs);
#endif
	if (!handlers->entry(handlers->context, &frame, arguments, call->data))
		return 1;
	if (call) {
		call->caller = frame.ip;
		rr_note_return(frame.sp, frame.ip);
	}
	return 0;
}

static void returned(struct fprobe *probe, unsigned long function, unsigned long caller,
		     struct ftrace_regs *regs, void *data)
{
	const struct rr_handlers *handlers = &container_of(probe, struct rr_hook, probe)->handlers;
	struct rr_frame frame = {};
	struct call *call = data;

	if (unlikely(!call))
		return;
	frame.ip = call->caller;
#ifdef CONFIG_X86_64
	frame.sp = ftrace_regs_get_stack_pointer(regs);
	frame.fp = ftrace_regs_get_frame_pointer(regs);
#endif
	rr_note_return(frame.sp, 0);
	handlers->exit(handlers->context, &frame, ftrace_regs_get_return_value(regs), call->data);
}

static int attach(struct rr_hook *hook, const char *name, unsigned long address)
{
	if (!address)
		return register_fprobe_syms(&hook->probe, &name, 1);
#ifdef USE_FTRACE_OPS
	if (!hook->handlers.exit)
		return rr_entry_attach(&hook->entry, &hook->handlers, address);
#endif
	return register_fprobe_ips(&hook->probe, &address, 1);
}

static void detach(struct rr_hook *hook)
{
#ifdef USE_FTRACE_OPS
	if (hook->entry.address) {
		rr_entry_detach(&hook->entry);
		return;
	}
#endif
	unregister_fprobe(&hook->probe);
	rr_forget_returns();
}

/* Hooks the function at @address, or if that is zero the kernel's own function @name. */
int rr_hook_attach(struct rr_hook **result, const struct rr_handlers *handlers, const char *name,
		   unsigned long address)
{
	struct rr_hook *hook = kzalloc(sizeof(*hook), GFP_KERNEL);
	int error;

	if (!hook)
		return -ENOMEM;
	hook->handlers = *handlers;
	hook->probe.entry_data_size = handlers->exit ? sizeof(struct call) + handlers->data_size : 0;
	hook->probe.entry_handler = entered;
	hook->probe.exit_handler = handlers->exit ? returned : NULL;
	error = attach(hook, name, address);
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
	detach(hook);
	kfree(hook);
}

struct rr_missed rr_hook_missed(const struct rr_hook *hook)
{
	return (struct rr_missed){ READ_ONCE(hook->entry.missed), READ_ONCE(hook->probe.nmissed) };
}

/* Whether every task has the stack in which ftrace keeps return addresses. */
bool rr_hooks_see_every_task(void)
{
	struct task_struct *process, *thread;

	guard(rcu)();
	for_each_process_thread(process, thread)
		if (!READ_ONCE(thread->ret_stack))
			return false;
	return true;
}

#endif /* USE_FPROBE */
