/* SPDX-License-Identifier: GPL-2.0 */
#ifndef COUNTING_H
#define COUNTING_H

#include <linux/kref.h>
#include <rdma/rdma_cm.h>

/* Writing N to /sys/kernel/debug/counting_ulp/<name> calls @run N times. */
struct scenario {
	const char *name;
	int (*run)(void);
};

#define SCENARIO(function) { #function, function }

extern const struct scenario connection_scenarios[];
extern const struct scenario correct_scenarios[];
extern const struct scenario sleeper_scenarios[];

/* Whether scenarios run as their corrected twins. */
extern bool fixed;

/* The device that the parameter "dev" names. */
extern struct ib_device *device;

/* Tests look for these functions by name, and for their frames on stacks. */
#define visible noinline __noclone
#define NO_TAIL_CALL() barrier()

/* Its last put destroys its RDMA objects, as that of a real client's connection does. */
struct connection {
	struct kref ref;
	struct ib_pd *pd;
	struct rdma_cm_id *id;
	struct completion released;
	struct work_struct work;
};

struct connection *open_connection(void);
void get_connection(struct connection *connection);
bool put_connection(struct connection *connection);
void submit_request(struct connection *connection);
void keep_on_error(struct connection *connection);

void destroy_id(struct connection *connection);
void free_connections(void);

#endif
