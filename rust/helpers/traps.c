// SPDX-License-Identifier: GPL-2.0
/*
 * Kprobes on the instructions that change a refcount_t, on x86.
 *
 * The handler carries the instruction out itself, as kprobes do with a jump or a call. That
 * gives it the count's exact old value, lets it hold a lock across the change, and saves the
 * second trap of a single step. If it declines, kprobes step the instruction as usual.
 */

#include <linux/kprobes.h>
#include <linux/refcount.h>
#include <linux/slab.h>

#include "glue.h"

/* With one bit for NMIs, a trap within a true NMI could not be told from any other. */
#if defined(CONFIG_X86_64) && defined(CONFIG_KPROBES) && NMI_BITS > 1

const bool rr_traps_exist = true;

struct rr_trap {
	struct kprobe probe;	/* first, for rr_traps_remove() */
	struct rr_trap_facts facts;
};

/* In the order of Helper, in rust/engine/base/scan/mod.rs. */
void rr_refcount_helpers(unsigned long *addresses)
{
	const void *helpers[RR_REFCOUNT_HELPERS] = {
		refcount_warn_saturate, refcount_dec_if_one, refcount_dec_not_one,
		refcount_dec_and_lock, refcount_dec_and_lock_irqsave, refcount_dec_and_mutex_lock,
	};

	memcpy(addresses, helpers, sizeof(helpers));
}

static unsigned long *place_of(const struct pt_regs *regs, u8 number)
{
#define AT(name) offsetof(struct pt_regs, name)
	static const u8 offsets[] = {
		AT(ax), AT(cx), AT(dx), AT(bx), AT(sp), AT(bp), AT(si), AT(di),
		AT(r8), AT(r9), AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),
	};

	return (void *)regs + offsets[number % ARRAY_SIZE(offsets)];
}

/* @number is the register's number in the instruction set. */
unsigned long rr_trap_register(const struct pt_regs *regs, u8 number)
{
	return *place_of(regs, number);
}

#define ARITHMETIC_FLAGS (X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_AF | X86_EFLAGS_ZF | \
			  X86_EFLAGS_SF | X86_EFLAGS_OF)

/*
 * Carries out the trapped instruction, and goes on after it. Returns false, and changes nothing,
 * if the count cannot be written. The module's own instruction then faults, as it would have.
 */
bool rr_trap_perform(struct pt_regs *regs, struct rr_atomic *atomic)
{
	unsigned long *source = place_of(regs, atomic->source), flags = 0;
	u32 *count = (u32 *)atomic->count, given = *source, old;

	if ((long)count >= 0 || !IS_ALIGNED(atomic->count, sizeof(*count)))
		return false;
	if (atomic->compares) {
		old = regs->ax;
		asm volatile("1: lock cmpxchgl %3, %1; pushf; pop %2; 2:\n" _ASM_EXTABLE(1b, 2b)
			     : "+a" (old), "+m" (*count), "+r" (flags) : "r" (given) : "memory");
	} else {
		old = given;
		asm volatile("1: lock xaddl %0, %1; pushf; pop %2; 2:\n" _ASM_EXTABLE(1b, 2b)
			     : "+r" (old), "+m" (*count), "+r" (flags) : : "memory");
	}
	/* One of the flags is always set. */
	if (!flags)
		return false;

	atomic->before = old;
	if (!atomic->compares) {
		atomic->after = old + given;
		*source = old;
	} else if (flags & X86_EFLAGS_ZF) {
		atomic->after = given;
	} else {
		atomic->after = old;
		regs->ax = old;
	}
	regs->flags = (regs->flags & ~ARITHMETIC_FLAGS) | (flags & ARITHMETIC_FLAGS);
	/* The trap's own byte has been passed already. */
	regs->ip += atomic->len - 1;
	return true;
}

/*
 * The kernel treats a trap as an NMI, and turns lockdep off, because a trap can be anywhere. Ours
 * are in other modules' code, which never runs under our locks except in a true NMI. So a trap may
 * take those locks as an interrupt does, and lockdep can check that it does so in the right order.
 */
static int hit(struct kprobe *probe, struct pt_regs *regs)
{
	struct rr_trap *trap = container_of(probe, struct rr_trap, probe);
	/* Like a return address, it is just past the start of its instruction. */
	struct rr_frame frame = { (unsigned long)probe->addr + 1, regs->sp, regs->bp };

	if ((preempt_count() & NMI_MASK) != NMI_OFFSET || regs->ip != frame.ip)
		return 0;
	lockdep_on();
	rdma_reftrace_trapped(&trap->facts, regs, &frame);
	lockdep_off();
	return regs->ip != frame.ip;
}

/* A probe that has this is never turned into a jump, whose handler could not move @regs->ip. */
static void stepped(struct kprobe *probe, struct pt_regs *regs, unsigned long flags)
{
}

/* Fails with -EILSEQ if no instruction starts at the address. */
int rr_trap_add(struct rr_trap **result, const struct rr_trap_facts *facts)
{
	struct rr_trap *trap = kzalloc(sizeof(*trap), GFP_KERNEL);
	int error;

	if (!trap)
		return -ENOMEM;
	trap->facts = *facts;
	trap->probe.addr = (kprobe_opcode_t *)facts->address;
	trap->probe.pre_handler = hit;
	trap->probe.post_handler = stepped;
	error = register_kprobe(&trap->probe);
	if (error)
		kfree(trap);
	else
		*result = trap;
	return error;
}

const struct rr_trap_facts *rr_trap_facts(const struct rr_trap *trap)
{
	return &trap->facts;
}

/* This waits for running handlers, once for all the traps. */
void rr_traps_remove(struct rr_trap **traps, size_t len)
{
	unregister_kprobes((struct kprobe **)traps, len);
	while (len--)
		kfree(traps[len]);
}

#else

const bool rr_traps_exist;

void rr_refcount_helpers(unsigned long *addresses)
{
}

unsigned long rr_trap_register(const struct pt_regs *regs, u8 number)
{
	return 0;
}

bool rr_trap_perform(struct pt_regs *regs, struct rr_atomic *atomic)
{
	return false;
}

int rr_trap_add(struct rr_trap **result, const struct rr_trap_facts *facts)
{
	return -EOPNOTSUPP;
}

const struct rr_trap_facts *rr_trap_facts(const struct rr_trap *trap)
{
	return NULL;
}

void rr_traps_remove(struct rr_trap **traps, size_t len)
{
}

#endif
