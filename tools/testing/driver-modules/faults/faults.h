/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FAULTS_H
#define FAULTS_H

#include <rdma/reftrace.h>

#define FAULT_COUNTERS(X) X(task_pairs) X(softirq_pairs) X(hardirq_pairs) X(bytes) \
	X(compared) X(lives)
REFTRACE_DECLARE_COUNTERS(faults, FAULT_COUNTERS);

/* Whether the corrected twins run in place of the faults. */
extern bool fixed;

/* Each is a file in debugfs, and runs when a number is written to it. */
#define SCENARIOS(X)								\
	X(create_qp) X(late_receive) X(receive) X(drain) X(end_receives)			\
	X(listen_all) X(destroy_listener) X(end_children)			\
	X(conn_open) X(conn_hold) X(conn_unhold) X(conn_close) X(conn_leak)	\
	X(pairs) X(count_bytes) X(counters_check) X(counters_dump)		\
	X(counters_reset) X(say_levels) X(odd_names) X(compare) X(hoard)	\
	X(churn) X(new_code) X(conn_helpers) X(reject_queue) X(fail_mapping)	\
	X(cancel_requests) X(walk_stacks)

#define DECLARE_SCENARIO(name) int name(u64 n);
SCENARIOS(DECLARE_SCENARIO)

/* The object of the conn_*() scenarios, which is static so that its address comes back. */
extern struct kref conn;
void conn_release(struct kref *kref);

void say_text(const char *text);

extern const struct call *const wrapped_calls;

#endif /* FAULTS_H */
