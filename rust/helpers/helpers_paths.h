/* SPDX-License-Identifier: GPL-2.0 */
/* The part of helpers.h for drivers' wrappers, and for call paths. */
#ifndef _REFTRACE_HELPERS_PATHS_H
#define _REFTRACE_HELPERS_PATHS_H

/* exports.c */

void rdma_reftrace_get(const void *count, u64 what, u64 time, struct reftrace_token_state *token,
		       u64 who, const char *comm);
void rdma_reftrace_put(const void *count, u64 what, u64 time, struct reftrace_token_state *token,
		       u64 who, const char *comm);
u32 rdma_reftrace_path(const void *count, u32 site, const struct rr_frame *caller);
void rdma_reftrace_create(const void *count, u64 what, struct reftrace_token_state *token,
			  const char *type, size_t type_len, const struct rr_frame *caller);
void rdma_reftrace_add(const void *count, u64 what, int change, const struct rr_frame *caller);
void rdma_reftrace_nmi(struct reftrace_token_state *token);
void rr_set_level(enum reftrace_category category, enum reftrace_level level);
void rr_set_level_key(enum reftrace_level level, bool on);
void rr_set_driver_key(bool on);
void rr_set_stack_key(bool on);
void rdma_reftrace_message(u32 message, const void *count, unsigned long caller,
			   const char *text, size_t len);
long __reftrace_test_read(const char *file, char *buffer, size_t size);

/* stack.c */

/* Room for a function's name, its offset, its size and its module. */
#define RR_SYMBOL_LEN 704

/* What rr_frame_step() gives in place of a size. rust/os/platform/mod.rs explains each. */
#define RR_STEP_LAST 1
#define RR_STEP_LINKED 2
#define RR_STEP_TRACER 3
#define RR_STEP_VARIES 4

unsigned long rr_stack_end(unsigned long sp);
u32 rr_frame_step(const struct rr_frame *frame);
size_t rr_symbol(char *text, unsigned long address);
unsigned int rr_stack_from(const struct rr_frame *frame, unsigned long *entries, unsigned int size);
unsigned int rr_stack(unsigned long *entries, unsigned int size);

#endif /* _REFTRACE_HELPERS_PATHS_H */
