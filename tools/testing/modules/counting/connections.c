// SPDX-License-Identifier: GPL-2.0
/* A connection's kref, and the faults in it that need no wait to show. */

#include <linux/module.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>

#include "address_gid.h"
#include "counting.h"

static bool with_objects;
module_param(with_objects, bool, 0644);
MODULE_PARM_DESC(with_objects, "Give each connection a PD and a bound CM id");

/* Memory is freed only when the module goes, so that a late put is survivable. */
struct allocation {
	struct connection connection;
	struct llist_node node;
	unsigned int kept;
};

static LLIST_HEAD(allocations);

static int ignore_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return 0;
}

static visible void make_objects(struct connection *connection)
{
	struct sockaddr_in6 address = {};
	union ib_gid gid;

	WARN_ON(rdma_query_gid(device, PORT, address_gid(device), &gid));
	rdma_gid2ip((struct sockaddr *)&address, &gid);
	connection->pd = ib_alloc_pd(device, 0);
	connection->id = rdma_create_id(&init_net, ignore_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	WARN_ON(rdma_bind_addr(connection->id, (struct sockaddr *)&address));
}

static visible void complete_request(struct work_struct *work)
{
	put_connection(container_of(work, struct connection, work));
	NO_TAIL_CALL();
}

visible struct connection *open_connection(void)
{
	struct allocation *allocation = kzalloc(sizeof(*allocation), GFP_KERNEL | __GFP_NOFAIL);
	struct connection *connection = &allocation->connection;

	llist_add(&allocation->node, &allocations);
	kref_init(&connection->ref);
	init_completion(&connection->released);
	INIT_WORK(&connection->work, complete_request);
	if (with_objects)
		make_objects(connection);
	return connection;
}

static visible void release_connection(struct kref *ref)
{
	struct connection *connection = container_of(ref, struct connection, ref);

	if (connection->pd)
		ib_dealloc_pd(xchg(&connection->pd, NULL));
	complete(&connection->released);
}

visible void get_connection(struct connection *connection)
{
	kref_get(&connection->ref);
}

visible bool put_connection(struct connection *connection)
{
	return kref_put(&connection->ref, release_connection);
}

/* A worker drops the request's reference. */
visible void submit_request(struct connection *connection)
{
	get_connection(connection);
	schedule_work(&connection->work);
	flush_work(&connection->work);
	NO_TAIL_CALL();
}

/* The fault: an error path returns without its put. */
visible void keep_on_error(struct connection *connection)
{
	get_connection(connection);
	if (fixed)
		put_connection(connection);
	else
		container_of(connection, struct allocation, connection)->kept++;
	NO_TAIL_CALL();
}

/* The fault: an error path drops a reference that it never took. */
static visible void drop_on_error(struct connection *connection)
{
	if (!fixed)
		put_connection(connection);
	NO_TAIL_CALL();
}

/* As in the kernel's clients, the id cannot be destroyed from within the release. */
void destroy_id(struct connection *connection)
{
	struct rdma_cm_id *id = xchg(&connection->id, NULL);

	if (id)
		rdma_destroy_id(id);
}

static visible void close_connection(struct connection *connection)
{
	if (put_connection(connection))
		destroy_id(connection);
	NO_TAIL_CALL();
}

static visible int live(void (*fault)(struct connection *))
{
	struct connection *connection = open_connection();

	submit_request(connection);
	if (fault)
		fault(connection);
	if (kref_read(&connection->ref))
		submit_request(connection);
	close_connection(connection);
	NO_TAIL_CALL();
	return 0;
}

static int good_life(void)
{
	return live(NULL);
}

static int leaky_life(void)
{
	return live(keep_on_error);
}

static int short_life(void)
{
	return live(drop_on_error);
}

/* The fault: a get after the last put. */
static visible int revive(void)
{
	struct connection *connection = open_connection();

	submit_request(connection);
	close_connection(connection);
	if (!fixed)
		kref_get(&connection->ref);
	NO_TAIL_CALL();
	return 0;
}

/* The warning of its put is a tail call, and its caller is the kernel. */
static visible void put_in_worker(struct work_struct *work)
{
	kref_put(&container_of(work, struct connection, work)->ref, release_connection);
}

/* The fault: a worker puts after the last put. */
static int put_late(void)
{
	struct connection *connection = open_connection();

	if (!fixed)
		close_connection(connection);
	INIT_WORK(&connection->work, put_in_worker);
	schedule_work(&connection->work);
	flush_work(&connection->work);
	return 0;
}

static int rescue(void)
{
	struct allocation *allocation;

	llist_for_each_entry(allocation, allocations.first, node) {
		for (; allocation->kept; allocation->kept--)
			put_connection(&allocation->connection);
		if (!allocation->connection.pd)
			destroy_id(&allocation->connection);
	}
	return 0;
}

/* A connection that is still held keeps its memory, as it would in a real client. */
void free_connections(void)
{
	struct allocation *allocation, *next;

	llist_for_each_entry_safe(allocation, next, llist_del_all(&allocations), node)
		if (!allocation->kept)
			kfree(allocation);
}

const struct scenario connection_scenarios[] = {
	SCENARIO(good_life),
	SCENARIO(leaky_life),
	SCENARIO(short_life),
	SCENARIO(revive),
	SCENARIO(put_late),
	SCENARIO(rescue),
	{}
};
