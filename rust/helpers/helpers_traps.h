/* SPDX-License-Identifier: GPL-2.0 */
/* The part of helpers.h that probes single instructions. See traps.c. */
#ifndef _REFTRACE_HELPERS_TRAPS_H
#define _REFTRACE_HELPERS_TRAPS_H

struct pt_regs;
struct rr_trap;

/* What a trap is told when it is added, and tells at each hit. */
struct rr_trap_facts {
	unsigned long address;
	u64 operation;
	u32 point;
};

/* A locked 32-bit xadd, or a cmpxchg if it @compares. */
struct rr_atomic {
	unsigned long count;
	int before, after;	/* these two are filled in */
	u8 source;		/* the number of its register */
	u8 len;
	bool compares;
};

#define RR_REFCOUNT_HELPERS 6

extern const bool rr_traps_exist;

void rr_refcount_helpers(unsigned long *addresses);
int rr_trap_add(struct rr_trap **trap, const struct rr_trap_facts *facts);
const struct rr_trap_facts *rr_trap_facts(const struct rr_trap *trap);
void rr_traps_remove(struct rr_trap **traps, size_t len);
unsigned long rr_trap_register(const struct pt_regs *regs, u8 number);
bool rr_trap_perform(struct pt_regs *regs, struct rr_atomic *atomic);
void rdma_reftrace_trapped(const struct rr_trap_facts *facts, struct pt_regs *regs,
			   const struct rr_frame *frame);

#endif /* _REFTRACE_HELPERS_TRAPS_H */
