/* SPDX-License-Identifier: GPL-2.0 */
/* The part of helpers.h for drivers' wrappers, and for call paths. */
#ifndef _REFTRACE_HELPERS_PATHS_H
#define _REFTRACE_HELPERS_PATHS_H

/* exports.c */

struct reftrace_place;

/* A driver's get or put. On x86, saving.S pushes it below the return address. */
struct rr_wrapped {
	u32 site;
	/* Where @site came from, or NULL. A place's id is zero until its first use. */
	struct reftrace_place *place;
	const void *count;
	int before;
	struct reftrace_token_state *token;
	unsigned long fp, ip;
};

void rr_finish(struct rr_wrapped *call, bool is_get);
void rdma_reftrace_get(struct rr_wrapped *call);
void rdma_reftrace_put(struct rr_wrapped *call);
void rdma_reftrace_put_anywhere(struct rr_wrapped *call);
void rdma_reftrace_finish(struct rr_wrapped *call, bool is_get);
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
