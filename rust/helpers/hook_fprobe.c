// SPDX-License-Identifier: GPL-2.0
/* Hooks on a kernel whose fprobe is built on the function graph tracer. */

#include "hook.h"

#ifdef USE_FPROBE

#include <linux/fprobe.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

/*
 * What an fprobe keeps from a call's entry to its return. That leaves no room to spare, so while
 * the function runs, two other words take the place of the caller's frame.
 */
union kept {
	struct rr_call call;
	struct {
		unsigned long return_address;
		/* A call can outlast its hook, and return into another at the same address. */
		u64 hook_id;
	};
};

static_assert(sizeof(union kept) <= MAX_FPROBE_DATA_SIZE);
static_assert(offsetofend(union kept, hook_id) <= offsetofend(union kept, call.caller));

const bool rr_hooks_use_fprobe = true;

struct rr_hook {
	struct fprobe probe;
	struct rr_handlers handlers;
	struct rr_misses misses;
	struct rr_entry entry;
	u64 id;
	bool is_muted;
	/* With handlers.counts_calls: how many have still to return. */
	atomic_t calls;
};

static __always_inline void set_caller(struct rr_call *call, unsigned long ip, unsigned long sp,
				       struct ftrace_regs *regs)
{
#ifdef CONFIG_X86_64
	call->caller = (struct rr_frame){ ip, sp, ftrace_regs_get_frame_pointer(regs) };
	rr_pass_thunks(&call->caller);
#else
	call->caller = (struct rr_frame){ .ip = ip };
#endif
}

static int entered(struct fprobe *probe, unsigned long function, unsigned long caller,
		   struct ftrace_regs *regs, void *data)
{
	struct rr_hook *hook = container_of(probe, struct rr_hook, probe);
	const struct rr_handlers *handlers = &hook->handlers;
	unsigned long sp = ftrace_regs_get_stack_pointer(regs);
	union kept *kept = data;
	struct rr_call local;
	struct rr_call *call = kept ? &kept->call : &local;
	unsigned long *arguments = call->arguments;

	if (READ_ONCE(hook->is_muted))
		return 1;
	if (unlikely(in_nmi())) {
		probe->nmissed++;
		return 1;
	}
	for (unsigned int i = 0; i < RR_ARGUMENTS; i++)
		arguments[i] = ftrace_regs_get_argument(regs, i);
	caller = rr_true_caller(caller, sp);
	set_caller(call, caller, sp + sizeof(long), regs);
	if (!rr_enter(handlers, handlers->entry, call) || !kept)
		return 1;
	kept->return_address = caller;
	kept->hook_id = hook->id;
	rr_note_return(sp + sizeof(long), caller);
	if (handlers->counts_calls)
		atomic_inc(&hook->calls);
	return 0;
}

static void returned(struct fprobe *probe, unsigned long function, unsigned long caller,
		     struct ftrace_regs *regs, void *data)
{
	struct rr_hook *hook = container_of(probe, struct rr_hook, probe);
	const struct rr_handlers *handlers = &hook->handlers;
	union kept *kept = data;

	if (unlikely(!kept))
		return;
	rr_note_return(ftrace_regs_get_stack_pointer(regs), 0);
	if (unlikely(kept->hook_id != hook->id))
		return;
	set_caller(&kept->call, kept->return_address, ftrace_regs_get_stack_pointer(regs), regs);
	handlers->exit(handlers->context, &kept->call, ftrace_regs_get_return_value(regs));
	if (handlers->counts_calls)
		atomic_dec(&hook->calls);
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
	if (hook->entry.site) {
		rr_entry_detach(&hook->entry);
		return;
	}
#endif
	unregister_fprobe(&hook->probe);
	rr_forget_returns();
}

/* Hooks the function at @address, or if that is zero the kernel's own function @name. */
int rr_hook_attach(struct rr_hook **result, const struct rr_handlers *handlers, const char *name,
		   unsigned long address, bool is_muted)
{
	static atomic64_t last_id;
	struct rr_hook *hook = kzalloc(sizeof(*hook), GFP_KERNEL);
	int error;

	if (!hook)
		return -ENOMEM;
	hook->handlers = *handlers;
	hook->id = atomic64_inc_return(&last_id);
	hook->is_muted = is_muted;
	if (handlers->exit)
		hook->probe.entry_data_size = offsetof(union kept, call.carried) +
					      handlers->carried_size;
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
