/* SPDX-License-Identifier: GPL-2.0 */
/* What every helper includes: the interface to Rust, and what this kernel has. */
#ifndef _REFTRACE_GLUE_H
#define _REFTRACE_GLUE_H

#include <linux/build_bug.h>
#include <linux/kernel.h>
#include <rdma/reftrace_abi.h>

#include "features_generated.h"
#include "helpers.h"

/* stack.c, on x86 */
struct unwind_state;
void rr_see_through_kretprobe(struct unwind_state *state);

/* The older fprobe is a kretprobe inside, and has nothing over one. */
#if defined(HAVE_FPROBE_ON_FGRAPH) && !defined(REFTRACE_NO_FPROBE)
#define USE_FPROBE
#endif

/*
 * A hook that needs a function's return swaps the return address on the stack for a
 * trampoline's. It says here what was in @slot, and zero forgets that. An old unwinder
 * cannot see through a kretprobe without it, and a new one takes long over an fprobe.
 */
#if defined(CONFIG_X86_64) && (defined(USE_FPROBE) || !defined(HAVE_KRETPROBE_UNWIND))
#define NOTE_RETURNS
void rr_note_return(unsigned long slot, unsigned long address);
unsigned long rr_noted_return(unsigned long slot);
void rr_forget_returns(void);
#else
static inline void rr_note_return(unsigned long slot, unsigned long address)
{
}

static inline unsigned long rr_noted_return(unsigned long slot)
{
	return 0;
}

static inline void rr_forget_returns(void)
{
}
#endif

#endif /* _REFTRACE_GLUE_H */
