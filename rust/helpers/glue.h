/* SPDX-License-Identifier: GPL-2.0 */
/* What every helper includes: the interface to Rust, and what this kernel has. */
#ifndef _REFTRACE_GLUE_H
#define _REFTRACE_GLUE_H

#include <linux/build_bug.h>
#include <linux/kernel.h>
#include <rdma/reftrace_abi.h>

#include "features_generated.h"
#include "helpers.h"

/* The older fprobe is a kretprobe inside, and has nothing over one. */
#if defined(HAVE_FPROBE_ON_FGRAPH) && !defined(REFTRACE_NO_FPROBE)
#define USE_FPROBE
#endif

/*
 * A kretprobe swaps the return address on the stack for its own. Where the unwinder
 * cannot see through that, hook_kprobe.c says here what was in @slot. Zero forgets it.
 */
#if defined(CONFIG_X86_64) && !defined(USE_FPROBE) && !defined(HAVE_KRETPROBE_UNWIND)
#define NOTE_RETURNS
void rr_note_return(unsigned long slot, unsigned long address);
unsigned long rr_noted_return(unsigned long slot);
#else
static inline void rr_note_return(unsigned long slot, unsigned long address)
{
}

static inline unsigned long rr_noted_return(unsigned long slot)
{
	return 0;
}
#endif

#endif /* _REFTRACE_GLUE_H */
