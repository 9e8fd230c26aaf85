// SPDX-License-Identifier: GPL-2.0
/*
 * A small RDMA client that uses the rdma_reftrace wrappers.
 *
 * For each device it opens a session with a PD and a CQ, then a route for each
 * GID of port 1. The first empty GID slot sends it down an error path, which
 * records a message, and is where fault= plants a bug.
 */

#include <linux/module.h>
#include <linux/slab.h>
#include <rdma/reftrace.h>

#ifndef kzalloc_obj
#define kzalloc_obj(object) kzalloc(sizeof(object), GFP_KERNEL)
#endif

#define MAX_ROUTES 16

#define SAMPLE_COUNTERS(X) X(sessions) X(routes) X(failed_lookups)
REFTRACE_DECLARE_COUNTERS(sample_c, SAMPLE_COUNTERS);
REFTRACE_DEFINE_COUNTERS(sample_c, SAMPLE_COUNTERS);

enum { FAULT_NONE, FAULT_LEAK, FAULT_OVER_PUT };
static int fault;

static int set_fault(const char *text, const struct kernel_param *param)
{
	static const char * const names[] = { "none", "leak", "over-put" };
	int found = sysfs_match_string(names, text);

	if (found < 0) {
		pr_err(KBUILD_MODNAME ": fault must be none, leak or over-put\n");
		return found;
	}
	fault = found;
	return 0;
}
module_param_call(fault, set_fault, NULL, NULL, 0);
MODULE_PARM_DESC(fault, "The bug to plant: none, leak or over-put");

struct route {
	const struct ib_gid_attr *gid;
	struct reftrace_token gid_token;
	struct reftrace_token session_token;
};

struct session {
	struct kref ref;
	atomic_t lookups;
	struct ib_pd *pd;
	struct ib_cq *cq;
	int nr_routes;
	struct route routes[MAX_ROUTES];
};

static struct ib_client sample_client;

static void session_free(struct kref *ref)
{
	struct session *session = container_of(ref, struct session, ref);

	reftrace_destroy(&session->lookups);
	kfree(session);
}

static int route_open(struct session *session, struct ib_device *device, int index)
{
	struct route *route = &session->routes[index];

	reftrace_kref_get(&session->ref, &route->session_token, "route");

	reftrace_atomic_inc(&session->lookups, "lookup");
	route->gid = reftrace_rdma_get_gid_attr(device, 1, index, &route->gid_token);
	reftrace_atomic_dec(&session->lookups, "lookup");

	if (IS_ERR(route->gid)) {
		reftrace_err_on(REFTRACE_DRIVER, &session->ref, "no GID in slot %d: %pe", index,
				route->gid);
		reftrace_counter_inc(sample_c, failed_lookups);
		if (fault == FAULT_OVER_PUT)
			reftrace_atomic_dec(&session->lookups, "lookup");
		if (fault != FAULT_LEAK)
			reftrace_kref_put(&session->ref, session_free, &route->session_token);
		return PTR_ERR(route->gid);
	}

	reftrace_dbg(REFTRACE_DRIVER, "slot %d routes from %pI6c", index, route->gid->gid.raw);
	reftrace_counter_inc(sample_c, routes);
	return 0;
}

static void route_close(struct session *session, struct route *route)
{
	reftrace_rdma_put_gid_attr(route->gid, &route->gid_token);
	reftrace_kref_put(&session->ref, session_free, &route->session_token);
}

static int sample_add(struct ib_device *device)
{
	struct session *session;
	int ret;

	session = kzalloc_obj(*session);
	if (!session)
		return -ENOMEM;
	reftrace_kref_init(&session->ref, "session");
	reftrace_atomic_init(&session->lookups, 0, "lookups");

	session->pd = ib_alloc_pd(device, 0);
	if (IS_ERR(session->pd)) {
		ret = PTR_ERR(session->pd);
		goto put_session;
	}
	session->cq = ib_alloc_cq(device, session, 16, 0, IB_POLL_WORKQUEUE);
	if (IS_ERR(session->cq)) {
		ret = PTR_ERR(session->cq);
		goto free_pd;
	}

	while (session->nr_routes < MAX_ROUTES && !route_open(session, device, session->nr_routes))
		session->nr_routes++;

	reftrace_counter_inc(sample_c, sessions);
	ib_set_client_data(device, &sample_client, session);
	return 0;

free_pd:
	ib_dealloc_pd(session->pd);
put_session:
	reftrace_err_on(REFTRACE_DRIVER, device, "no session: %d", ret);
	reftrace_kref_put(&session->ref, session_free);
	return ret;
}

static void sample_remove(struct ib_device *device, void *data)
{
	struct session *session = data;

	while (session->nr_routes)
		route_close(session, &session->routes[--session->nr_routes]);
	ib_free_cq(session->cq);
	ib_dealloc_pd(session->pd);
	reftrace_kref_put(&session->ref, session_free);
}

static struct ib_client sample_client = {
	.name = KBUILD_MODNAME,
	.add = sample_add,
	.remove = sample_remove,
};

static int __init sample_init(void)
{
	return reftrace_counters_register(sample_c) ?: ib_register_client(&sample_client);
}
module_init(sample_init);

static void __exit sample_exit(void)
{
	ib_unregister_client(&sample_client);
}
module_exit(sample_exit);

MODULE_DESCRIPTION("Sample RDMA client in C, with tracked references");
MODULE_LICENSE("GPL");
