/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Glue for the macros and inline functions that Rust cannot reach.
 *
 * rr_*() are written in C and called from Rust; rdma_reftrace_*() the other way round.
 */
#ifndef _REFTRACE_HELPERS_H
#define _REFTRACE_HELPERS_H

#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>
#include <rdma/reftrace_abi.h>

#include "private_generated.h"

#define RR_VERSION "0.1.0"

struct fprobe;
struct ftrace_regs;

/* Where a caller will go on, once the call returns. */
struct rr_frame {
	unsigned long ip, sp, fp;
};

/* cpu.c */

struct rr_stamp {
	u64 time;
	u32 cpu;
	u32 task;	/* the pid, and from bit 22: 1 in a softirq, 2 or 3 in a hardirq */
	u8 comm[TASK_COMM_LEN];
};

struct rr_clock {
	u64 ticks;	/* one moment, on our clock ... */
	u64 log_ns;	/* ... and on the kernel log's */
	u32 khz;
};

#define RR_LOCK_CLASSES 4

void rr_lock_init(raw_spinlock_t *lock, unsigned int class);
unsigned long rr_lock(raw_spinlock_t *lock);
void rr_unlock(raw_spinlock_t *lock, unsigned long flags);
void rr_note_object_lock(bool taken);
unsigned long rr_irq_save(void);
void rr_irq_restore(unsigned long flags);
bool rr_in_nmi(void);
void rr_relax(void);
void rr_clock_init(struct rr_clock *clock);
u64 rr_now(void);
void rr_stamp(struct rr_stamp *stamp);
unsigned int rr_cpu_ids(void);
size_t rr_memory_bytes(void);
void rr_leak_on_purpose(const void *allocation);
unsigned long rr_percpu_alloc(size_t counters);
void rr_percpu_free(unsigned long counters);
u64 rr_percpu_sum(unsigned long counters, size_t index);

/* exports.c */

void rdma_reftrace_get(const void *count, u64 what, u64 time, struct reftrace_token_state *token,
		       u64 who, const char *comm);
void rdma_reftrace_put(const void *count, u64 what, u64 time, struct reftrace_token_state *token,
		       u64 who, const char *comm);
void rdma_reftrace_stacked(bool is_get, const void *count, u64 what,
			   struct reftrace_token_state *token, const struct rr_frame *caller);
void rdma_reftrace_nmi(struct reftrace_token_state *token);
void rr_set_level_key(enum reftrace_level level, bool on);
void rr_set_driver_key(bool on);
void rr_set_stack_key(bool on);
void rdma_reftrace_message(u32 message, const void *count, unsigned long caller,
			   const char *text, size_t len);
void rdma_reftrace_message_args(u32 message, const void *count, unsigned long caller,
				const void *args);
ssize_t __reftrace_test_read(const char *file, char *buffer, size_t size);

/* params.c */

enum rr_param {
	RR_DEBUG_MASK,
	RR_STACK_MASK,
	RR_DEBUG_LEVEL,
	RR_STUCK_SECS,
};

enum rr_limit {
	RR_LIMIT_FINDINGS,
	RR_LIMIT_PROVOKED,
	RR_LIMIT_MESSAGES,
};

extern unsigned int rr_ring_kb, rr_max_objects;

u64 rr_origin(void);
void rr_params_lock(void);
void rr_params_unlock(void);
bool rr_may_log(enum rr_limit limit);
int rdma_reftrace_param_set(enum rr_param param, const char *text);
int rdma_reftrace_param_get(enum rr_param param, char *buffer, size_t size);

/* probe.c */

#define RR_ARGUMENTS 4

bool rr_probe_arguments(struct ftrace_regs *regs, unsigned long *arguments);
unsigned long rr_probe_result(struct ftrace_regs *regs);
unsigned long rr_probe_address(const struct fprobe *probe);
bool rr_probe_returns_heard(void);
int rr_watch_modules(void);
void rr_unwatch_modules(void);
const char *rr_module_name(const struct module *module);
bool rr_module_has(const struct module *module, unsigned long address);
void rdma_reftrace_module_event(struct module *module, bool coming);

/* stack.c */

void rr_frame_at_return(struct ftrace_regs *regs, struct rr_frame *frame);
unsigned int rr_stack_from(const struct rr_frame *frame, unsigned long *entries, unsigned int size);

/* task.c */

struct rr_process {
	u32 pid;
	u32 netns;
	u8 comm[TASK_COMM_LEN];
};

void rr_process(struct task_struct *task, struct rr_process *process, char *cgroup, size_t size);
size_t rr_copy_name(char *to, const char *from, size_t size);
bool rr_peek(u8 *to, unsigned long from, size_t size);

/* trace.c */

void rr_trace_event(const char *category, const char *event, u64 serial, const char *line);
void rr_trace_message(const char *category, const char *level, u64 serial, const char *line);
void rr_trace_finding(const char *category, const char *type, u64 number, const char *line);

/* verbs.c */

struct rr_data_path {
	unsigned long post_send, post_recv, post_srq_recv, poll_cq, req_notify_cq;
};

typedef void rr_resource_fn(struct rdma_restrack_entry *resource, void *context);

const char *rr_device_driver(const struct ib_device *device);
void rr_device_data_path(const struct ib_device *device, struct rr_data_path *path);
struct ib_device *rr_device_of(struct device *device);
unsigned int rr_device_clients(struct ib_device *device);
u32 rr_device_first_port(const struct ib_device *device);
u32 rr_device_last_port(const struct ib_device *device);
struct net_device *rr_device_netdev(struct ib_device *device, u32 port);
void rr_device_resources(struct ib_device *device, enum rdma_restrack_type type,
			 rr_resource_fn *visit, void *context);
struct rdma_restrack_entry *rr_device_resource(struct ib_device *device,
					       enum rdma_restrack_type type, u32 id);
struct ib_gid_table_entry *rr_device_gid(struct ib_device *device, u32 port, u32 index);
void rr_device_gids(struct ib_device *device, u32 port,
		    void (*visit)(struct ib_gid_table_entry *entry, void *context), void *context);
const char *rr_netdev_name(const struct net_device *netdev);
int rr_netdev_index(const struct net_device *netdev);
int rr_netdev_refs(const struct net_device *netdev);
bool rr_netdev_is_leaving(const struct net_device *netdev);
struct net_device *rr_netdev_of_notice(void *notice);

/* work.c */

#define RR_WATCHDOG_HZ 2

void rr_work_start(void);
void rr_work_stop(void);
void rr_work_request(void);
void rdma_reftrace_upkeep(void);
void rdma_reftrace_watchdog(void);

#endif /* _REFTRACE_HELPERS_H */
