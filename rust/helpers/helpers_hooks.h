/* SPDX-License-Identifier: GPL-2.0 */
/* The part of helpers.h that attaches hooks. */
#ifndef _REFTRACE_HELPERS_HOOKS_H
#define _REFTRACE_HELPERS_HOOKS_H

struct rr_hook;

/* hook_caller.c */

unsigned long rr_see_through_tracers(unsigned long address, unsigned long slot);

/* hook_fprobe.c or hook_kprobe.c */

#define RR_ARGUMENTS 4
#define RR_HOOK_DATA_MAX 104

/*
 * Handlers run with preemption off, and never in NMI context. With an @exit, the
 * two share @data_size bytes, and it runs only if @entry returned true. A kretprobe
 * has room for only so many calls at once. Any more get @instead, in place of both.
 */
struct rr_handlers {
	const void *context;
	bool (*entry)(const void *context, const struct rr_frame *caller,
		      const unsigned long *arguments, void *data);
	void (*exit)(const void *context, const struct rr_frame *caller, unsigned long result,
		     void *data);
	bool (*instead)(const void *context, const struct rr_frame *caller,
			const unsigned long *arguments, void *data);
	size_t data_size;
	u32 tag;	/* for rr_hooks_that_missed() */
};

/* Calls that the kernel has missed, or the tags of the hooks that have. */
struct rr_missed {
	u32 in_interrupts;
	u32 anywhere;
};

extern const bool rr_hooks_use_fprobe;

int rr_hook_attach(struct rr_hook **hook, const struct rr_handlers *handlers, const char *name,
		   unsigned long address);
void rr_hook_detach(struct rr_hook *hook);
void rr_hooks_pause(void);
void rr_hooks_resume(void);
struct rr_missed rr_hook_missed(const struct rr_hook *hook);
bool rr_hooks_see_every_task(void);

/* hook_misses.c */

struct rr_missed rr_hooks_that_missed(void);

#endif /* _REFTRACE_HELPERS_HOOKS_H */
