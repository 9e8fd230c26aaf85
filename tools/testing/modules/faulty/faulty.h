/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FAULTY_H
#define FAULTY_H

#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "address_gid.h"

/* Writing N to /sys/kernel/debug/faulty_ulp/<name> calls @run N times. */
struct scenario {
	const char *name;
	int (*run)(struct ib_device *dev);
	bool deviceless;	/* it can run while the device is being removed */
};

#define SCENARIO(function) { #function, function }

extern const struct scenario caller_scenarios[];
extern const struct scenario connection_scenarios[];
extern const struct scenario core_bug_scenarios[];
extern const struct scenario correct_scenarios[];
extern const struct scenario object_scenarios[];
extern const struct scenario reference_scenarios[];
extern const struct scenario resource_scenarios[];
extern const struct scenario share_scenarios[];
extern const struct scenario subnet_scenarios[];
extern const struct scenario traffic_scenarios[];
extern const struct scenario wait_scenarios[];

/* Whether scenarios run as their corrected twins. */
extern bool fixed;

typedef void (*release_fn)(void *object);

/* Releases @object when the device or this module goes, newest first. */
void at_teardown(release_fn release, void *object);

/* Releases @object only if the test writes to "rescue", to end a hang. */
void at_rescue(release_fn release, void *object);

/* The planted fault: at_teardown() in the twin, and at_rescue() otherwise. */
void at_teardown_if_fixed(release_fn release, void *object);

/* Likewise, but the twin releases it at once. */
void release_now_if_fixed(release_fn release, void *object);

/* Blocks until the test writes to "rescue". The twin does not block. */
void block_unless_fixed(void);

/* The device's netdev, held by a reference that RDMA knows nothing about. */
struct net_device *get_netdev(void);

/* A tail call would take the maker off the birth stack, where the tests look for it. */
#define NO_TAIL_CALL(call) ({ typeof(call) made = (call); barrier(); made; })

struct ib_pd *make_pd(struct ib_device *dev);
struct ib_cq *make_cq(struct ib_device *dev);
struct ib_qp *make_qp(struct ib_pd *pd, struct ib_cq *cq, struct ib_srq *srq);
struct ib_qp *make_qp_of_type(struct ib_pd *pd, struct ib_cq *cq, struct ib_srq *srq,
			      enum ib_qp_type type);
struct ib_mr *make_mr(struct ib_pd *pd);
void release_mr(void *mr);
void release_pd(void *pd);
void release_cq(void *cq);
void release_qp(void *qp);

/* Makes an object, which teardown releases. */
void *keep(release_fn release, void *object);
#define KEEP(kind, ...) keep(release_##kind, make_##kind(__VA_ARGS__))

/* A CM id, and the last event that it had. */
struct endpoint {
	struct rdma_cm_id *id;
	struct completion changed;
	enum rdma_cm_event_type event;
	bool blocks;
};

struct endpoint *make_endpoint(void);
void release_endpoint(void *endpoint);
int endpoint_resolve_addr(struct endpoint *endpoint, struct ib_device *dev, u16 port);
int endpoint_resolve(struct endpoint *endpoint, struct ib_device *dev, u16 port);
int endpoint_wait(struct endpoint *endpoint, enum rdma_cm_event_type event);

#define CM_TIMEOUT_MS 60000

#endif
