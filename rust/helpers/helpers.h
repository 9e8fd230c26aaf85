/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that the Rust code knows of the kernel, together with layout.h.
 *
 * One Rust object has to run on every kernel, so nothing here may depend on a
 * kernel header or on the configuration. C files include glue.h instead.
 *
 * rr_*() are written in C and called from Rust; rdma_reftrace_*() the other way round.
 */
#ifndef _REFTRACE_HELPERS_H
#define _REFTRACE_HELPERS_H

#define RR_VERSION "0.3.0"

struct ib_device;
struct ib_umem;
struct module;
struct mutex;
struct net_device;
struct seq_file;
struct task_struct;

/* Where a caller will go on, once the call returns. @sp is zero if only @ip is known. */
struct rr_frame {
	unsigned long ip, sp, fp;
};

#include "helpers_hooks.h"
#include "helpers_paths.h"
#include "helpers_traps.h"

/* cgroup.c */

struct rr_cgroup {
	unsigned long parent;	/* zero for a root */
	unsigned long name;
	u64 id;
	u32 level;
	bool is_unified;
};

unsigned long rr_cgroup_in(struct task_struct *task, unsigned int hierarchy);
bool rr_cgroup(unsigned long cgroup, struct rr_cgroup *facts);

/* clock.c */

struct rr_clock {
	u64 ticks;	/* one moment, on our clock ... */
	u64 log_ns;	/* ... and on the kernel log's */
	u32 khz;
};

extern struct rr_clock rr_clock;

void rr_clock_start(void);
void rr_clock_stop(void);
void rr_clock_review(void);
u64 rr_now(void);

/* cpu.c */

#define RR_COMM_LEN 16

struct rr_stamp {
	u64 time;
	u32 task;	/* the pid, and from bit 22: 1 in a softirq, 2 or 3 in a hardirq */
	u32 process;
	u8 comm[RR_COMM_LEN];
	u32 cpu;
};

struct rr_moment {
	struct rr_stamp stamp;
	unsigned long flags;
};

unsigned long rr_irq_save(void);
bool rr_irq_save_and_stamp(struct rr_moment *moment);
void rr_irq_restore(unsigned long flags);
bool rr_in_nmi(void);
void rr_relax(void);
void rr_sleep(unsigned int millis);
void rr_stamp(struct rr_stamp *stamp);
u32 rr_task(void);
unsigned int rr_cpu_ids(void);

/* dump.c */

void rr_dump_write(const char *text, size_t len);
int rdma_reftrace_dump(const char *path);

/* entry.c */

int rdma_reftrace_start(void);
void rdma_reftrace_stop(void);

/* files.c */

int rr_files_create(void);
int rr_files_add(bool in_history, const char *name, const void *file);
void rr_files_remove(void);
bool rr_files_write(struct seq_file *seq, const char *text, size_t len);
int rdma_reftrace_file_open(const void *file, void **reader);
int rdma_reftrace_file_seek(void *reader, long long position);
void rdma_reftrace_file_show(void *reader, struct seq_file *seq);
void rdma_reftrace_file_close(void *reader);

/* lock.c */

#define RR_LOCK_CLASSES 5
#define RR_MUTEX_CLASSES 7

/* Room for a raw_spinlock_t, with every debugging option on. */
struct rr_lock {
	u64 words[12];
};

void rr_lock_init(struct rr_lock *lock, unsigned int class);
unsigned long rr_lock(struct rr_lock *lock);
bool rr_try_lock(struct rr_lock *lock, unsigned long *flags);
void rr_unlock(struct rr_lock *lock, unsigned long flags);
void rr_note_object_lock(bool taken);
void rr_spin(const void *word);
struct mutex *rr_mutex_new(unsigned int class);
void rr_mutex_free(struct mutex *mutex);
void rr_mutex_lock(struct mutex *mutex);
bool rr_mutex_try_lock(struct mutex *mutex);
void rr_mutex_unlock(struct mutex *mutex);
void rr_rcu_lock(void);
void rr_rcu_unlock(void);
void rr_wait_for_handlers(void);
void rr_wait_for_tasks(void);

/* log.c */

enum rr_limit {
	RR_LIMIT_FINDINGS,
	RR_LIMIT_PROVOKED,
	RR_LIMIT_MESSAGES,
};

enum rr_severity {
	RR_LOG_ERROR,
	RR_LOG_WARNING,
	RR_LOG_INFO,
};

bool rr_may_log(enum rr_limit limit);
void rr_log(enum rr_severity severity, const char *line);
void rr_watch_panics(void);
void rr_unwatch_panics(void);
void rdma_reftrace_panicking(void);

/* memory.c */

void *rr_allocate(size_t size, size_t align);
void *rr_allocate_near(size_t size, size_t align, unsigned int cpu);
void rr_free(void *memory);
size_t rr_memory_bytes(void);
unsigned long rr_percpu_alloc(size_t counters);
void rr_percpu_free(unsigned long counters);
u64 rr_percpu_sum(unsigned long counters, size_t index);
size_t rr_copy_name(char *to, unsigned long from, size_t size);
bool rr_peek(void *to, unsigned long from, size_t size);
bool rr_peek_user(void *to, unsigned long from, size_t size);

/* modules.c */

int rr_watch_modules(void);
void rr_unwatch_modules(void);
struct module *rr_module_get(const char *name);
void rr_module_put(struct module *module);
const char *rr_module_name(const struct module *module);
bool rr_module_has(const struct module *module, unsigned long address);
unsigned long rr_module_function(const struct module *module, const char *name);
unsigned long rr_module_xarray(const struct module *module, const char *name);
size_t rr_modules(struct module **modules, size_t len);
struct module *rr_module_library(const struct module *module, unsigned int index);
unsigned long rr_module_text(const struct module *module, bool is_init, size_t *size);
void rdma_reftrace_module_loading(struct module *module);
void rdma_reftrace_module_leaving(struct module *module);

/* params.c */

enum rr_param {
	RR_DEBUG_MASK,
	RR_STACK_MASK,
	RR_DEBUG_LEVEL,
	RR_STUCK_SECS,
	RR_CLEAR_FINDINGS,
	RR_CALLERS,
	RR_CHECK_WALKS,
	RR_GROWTH_SECS,
	RR_TRACK,
	RR_PROGRAM_STACKS,
	RR_RUN_CGROUP,
};

extern unsigned int rr_ring_kb, rr_max_objects, rr_max_findings, rr_max_symbols;

u64 rr_origin(void);
void rr_params_lock(void);
void rr_params_unlock(void);
int rdma_reftrace_param_set(enum rr_param param, const char *text);
int rdma_reftrace_param_get(enum rr_param param, char *buffer, size_t size);

/* task.c */

struct rr_process {
	u32 pid;
	u32 netns;
	u32 uid;
	u64 start;
	unsigned long cgroup;
	u64 cgroup_key;		/* no other cgroup has it, in any hierarchy */
	u8 comm[RR_COMM_LEN];
	u64 hash;		/* of all the above but @pid and @cgroup */
};

struct task_struct *rr_stand_in(struct task_struct *task);
struct task_struct *rr_caller(void);
struct task_struct *rr_live_thread(u32 pid);
struct task_struct *rr_parent(struct task_struct *task);
u32 rr_process_id(struct task_struct *task, u64 *start);
u64 rr_process_clock(void);
void rr_process(struct task_struct *task, struct rr_process *process);
u64 rr_process_hash(struct task_struct *task, u32 *pid);
u32 rr_thread_id(void);
bool rr_runs_for(u32 pid);
bool rr_has_ended(u32 pid, u64 start);
unsigned long rr_futex_of(u32 thread);
bool rr_stamp_of(u32 thread, struct rr_stamp *stamp);

/* blocked.c */

struct rr_sleep {
	unsigned long switches;		/* how often the thread has left a CPU */
	unsigned long stack_used;	/* where the part of its stack that is in use begins */
	unsigned long stack_end;
};

size_t rr_blocked_threads(size_t skip, u32 *ids, size_t len);
bool rr_sleep_of(u32 thread, struct rr_sleep *sleep);
unsigned int rr_stack_of(u32 thread, unsigned long *entries, unsigned int size);

/* trace.c */

/* What perf needs to know of our tracepoints for programs. */
struct rr_agent_points {
	u32 birth, reclaim;	/* their ids, or zero */
	u32 offset;		/* where our fields start in a record */
};

struct rr_birth {
	u64 serial, pinned, runs;
	u32 slot, pid, tenant;
	bool is_burst;
	char category[12];
};

extern bool rr_tracing_events;

void rr_agent_points(struct rr_agent_points *points);
bool rr_tracing_births(void);
void rr_trace_birth(const struct rr_birth *birth);
bool rr_tracing_reclaims(void);
void rr_trace_reclaim(u64 serial, const char *line);
bool rr_tracing_messages(void);
void rr_trace_event(const char *category, const char *event, u64 serial, const char *line);
void rr_trace_message(const char *category, const char *level, u64 serial, const char *line);
void rr_trace_finding(const char *category, const char *type, u64 number, const char *line);

/* verbs.c */

typedef void rr_visit_fn(unsigned long object, void *context);

void rr_devices(rr_visit_fn *visit, void *context);
bool rr_device_pin(struct ib_device *device);
void rr_device_unpin(struct ib_device *device);
u32 rr_device_remover(struct ib_device *device);
const char *rr_device_driver(const struct ib_device *device);
unsigned int rr_device_clients(struct ib_device *device);
u32 rr_device_first_port(const struct ib_device *device);
u32 rr_device_last_port(const struct ib_device *device);
bool rr_port_is_roce(const struct ib_device *device, u32 port);
struct net_device *rr_device_netdev(struct ib_device *device, u32 port);
unsigned long rr_device_gid_table(struct ib_device *device, u32 port, u32 *len);
bool rr_next_resource(unsigned long list, unsigned long *id, rr_visit_fn *visit, void *context);
unsigned long rr_resource(unsigned long list, u32 id);
unsigned long rr_resource_from(unsigned long list, unsigned long *id);
bool rr_resource_is_hidden(unsigned long resource);
bool rr_umem_is_peer(const struct ib_umem *umem);
bool rr_rtnl_is_locked(void);
int rr_netdev_refs(const struct net_device *netdev);
bool rr_netdev_is_leaving(const struct net_device *netdev);
bool rr_netdev_is_unregistered(const struct net_device *netdev);
void rr_call_harmless_functions(void);

/* open_files.c */

size_t rr_process_ids(u32 *pids, size_t len);
void rr_open_files(u32 pid, bool mapped, rr_visit_fn *visit, void *context);

/* work.c */

#define RR_WATCHDOG_HZ 2

void rr_work_start(void);
void rr_work_stop(void);
void rr_work_request(void);
void rdma_reftrace_upkeep(void);
void rdma_reftrace_watchdog(void);

#endif /* _REFTRACE_HELPERS_H */
