// SPDX-License-Identifier: GPL-2.0
/* How NVMe over Fabrics and RDS keep their counts, put on wrappers with no tag or token. */

#include <linux/workqueue.h>

#include "faults.h"

/* A target's device is made by the first queue that needs it, and found by the later ones. */

static struct kref target;
static bool has_target;

static void free_target(struct kref *kref)
{
	has_target = false;
}

static noinline void find_get_target(void)
{
	if (has_target && reftrace_kref_get_unless_zero(&target)) /* mark: find */
		return;
	reftrace_kref_init(&target, "target");
	has_target = true;
}

static void release_queue(struct work_struct *work)
{
	reftrace_kref_put(&target, free_target);
	barrier();
}

/* The fault: a queue that is rejected returns, where it should go to the put. */
static noinline int connect_queue(bool is_rejected)
{
	find_get_target();
	if (!is_rejected)
		return 0;
	if (fixed)
		reftrace_kref_put(&target, free_target);
	return -ECONNREFUSED;
}

/* Connects @n queues and rejects one more. Then it releases them. */
int reject_queue(u64 n)
{
	static DECLARE_WORK(release, release_queue);
	u64 queues = 0;

	for (u64 i = 0; i <= n; i++)
		queues += !connect_queue(i == n);
	while (queues--) {
		schedule_work(&release);
		flush_work(&release);
	}
	return 0;
}

/* An adapter's count is raised in several places, and lowered only by one helper. */

static refcount_t adapter;

static noinline void put_adapter(void)
{
	if (reftrace_refcount_dec_and_test(&adapter))
		pr_debug("the adapter has gone\n");
	barrier();
}

static noinline void get_adapter(void)
{
	reftrace_refcount_inc(&adapter); /* mark: get-adapter */
	barrier();
}

static noinline void add_adapter(void)
{
	reftrace_refcount_init(&adapter, 1, "adapter");
	barrier();
}

static noinline void add_connection(void)
{
	reftrace_refcount_inc(&adapter);
	barrier();
}

static noinline void remove_connection(void)
{
	put_adapter();
	pr_debug("a connection has gone\n");
	barrier();
}

static noinline void update_address(void)
{
	get_adapter();
	put_adapter();
	barrier();
}

/* The fault: a mapping that fails keeps the adapter. */
static noinline void map_memory(bool fails)
{
	get_adapter();
	if (!fails || fixed)
		put_adapter();
	barrier();
}

static noinline void remove_adapter(void)
{
	put_adapter();
	barrier();
}

int fail_mapping(u64 n)
{
	add_adapter();
	for (u64 i = 0; i < n; i++) {
		add_connection();
		update_address();
		map_memory(i == n / 2);
	}
	for (u64 i = 0; i < n; i++)
		remove_connection();
	remove_adapter();
	return 0;
}

/* No fault: a request has two completions, and one that is cancelled has neither. */
int cancel_requests(u64 n)
{
	static refcount_t requests[4];

	for (u64 i = 0; i < n; i++) {
		refcount_t *request = &requests[i % ARRAY_SIZE(requests)];

		reftrace_refcount_reinit(request, 2, "request");
		if (i % 100 == 0 || i + 2 >= n)
			continue;
		reftrace_refcount_dec(request);
		if (!reftrace_refcount_dec_and_test(request))
			return -EIO;
	}
	for (int i = 0; i < ARRAY_SIZE(requests); i++)
		reftrace_discard(&requests[i]);
	return 0;
}
