// SPDX-License-Identifier: GPL-2.0
/* Registers at a probe, and modules as they come and go. */

#include <linux/fprobe.h>
#include <linux/module.h>
#include <linux/sched/signal.h>

#include "helpers.h"

/* Returns false in NMI context. */
bool rr_probe_arguments(struct ftrace_regs *regs, unsigned long *arguments)
{
	arguments[0] = ftrace_regs_get_argument(regs, 0);
	arguments[1] = ftrace_regs_get_argument(regs, 1);
	arguments[2] = ftrace_regs_get_argument(regs, 2);
	arguments[3] = ftrace_regs_get_argument(regs, 3);
	return !in_nmi();
}

unsigned long rr_probe_result(struct ftrace_regs *regs)
{
	return ftrace_regs_get_return_value(regs);
}

unsigned long rr_probe_address(const struct fprobe *probe)
{
	return probe->hlist_array->array[0].addr;
}

/* Whether every task has the stack in which ftrace keeps return addresses. */
bool rr_probe_returns_heard(void)
{
	struct task_struct *process, *thread;

	guard(rcu)();
	for_each_process_thread(process, thread)
		if (!READ_ONCE(thread->ret_stack))
			return false;
	return true;
}

static int module_event(struct notifier_block *block, unsigned long state, void *module)
{
	if (module != THIS_MODULE && (state == MODULE_STATE_COMING || state == MODULE_STATE_GOING))
		rdma_reftrace_module_event(module, state == MODULE_STATE_COMING);
	return NOTIFY_DONE;
}

static struct notifier_block module_block = {
	.notifier_call = module_event,
	/* Before fprobe's own, which drops a leaving module's probes without telling us. */
	.priority = 1,
};

int rr_watch_modules(void)
{
	return register_module_notifier(&module_block);
}

void rr_unwatch_modules(void)
{
	unregister_module_notifier(&module_block);
}

const char *rr_module_name(const struct module *module)
{
	return module->name;
}

bool rr_module_has(const struct module *module, unsigned long address)
{
	return within_module(address, module);
}
