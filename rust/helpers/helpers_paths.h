/* SPDX-License-Identifier: GPL-2.0 */
/* The part of helpers.h for drivers' wrappers, and for call paths. */
#ifndef _REFTRACE_HELPERS_PATHS_H
#define _REFTRACE_HELPERS_PATHS_H

/* exports.c */

/* A driver's get or put, but for its site. On x86, saving.S pushes it below the return address. */
struct rr_wrapped {
	const void *count;
	int before;
	struct reftrace_token_state *token;
	unsigned long fp, ip;
};

/* An event that is left for rdma_reftrace_finish(), unless @call is NULL. It fits in two registers. */
struct rr_unfinished {
	struct rr_wrapped *call;
	u32 site;
};

struct rr_unfinished rdma_reftrace_get(struct rr_wrapped *call, u32 site, u64 time, u64 actor,
				       u32 cpu, const char *comm);
struct rr_unfinished rdma_reftrace_put(struct rr_wrapped *call, u32 site, u64 time, u64 actor,
				       u32 cpu, const char *comm);
void rdma_reftrace_finish(struct rr_wrapped *call, u32 site, bool is_get);
void rdma_reftrace_create(const void *count, u64 what, struct reftrace_token_state *token,
			  const char *type, size_t type_len, const struct rr_frame *caller);
void rdma_reftrace_add(const void *count, u64 what, int change, const struct rr_frame *caller);
void rdma_reftrace_nmi(struct reftrace_token_state *token);
void rr_set_level(enum reftrace_category category, enum reftrace_level level);
void rr_set_level_key(enum reftrace_level level, bool on);
void rr_set_driver_key(bool on);
void rdma_reftrace_message(u32 message, const void *count, unsigned long caller,
			   const char *text, size_t len);
long __reftrace_test_read(const char *file, char *buffer, size_t size);

/* cpu.c */

/* The parts of a PackedStamp, as rust/os/platform/stamp.rs has it. */
struct rr_moment {
	u64 time, actor;
	const char *comm;
	u32 cpu;
};

unsigned long rr_irq_save_and_stamp(struct rr_moment *moment);

/* stack.c and stack_step.c */

/* Room for a function's name, its offset, its size and its module. */
#define RR_SYMBOL_LEN 704

/* What rr_frame_step() gives besides a size. rust/os/platform/frame.rs explains each. */
#define RR_STEP_LAST 1
#define RR_STEP_LINKED 2
#define RR_STEP_TRACER 3
#define RR_STEP_UNKNOWN 4
#define RR_STEP_PLACE_SHIFT 16
#define RR_STEP_LOST 0x7f
#define RR_STEP_OURS (1 << 23)

unsigned long rr_stack_end(unsigned long sp);
u32 rr_frame_step(unsigned long address, unsigned long sp);
size_t rr_symbol(char *text, unsigned long address);
unsigned int rr_stack_from(const struct rr_frame *frame, unsigned long *entries, unsigned int size);
unsigned int rr_stack(unsigned long *entries, unsigned int size);

#endif /* _REFTRACE_HELPERS_PATHS_H */
