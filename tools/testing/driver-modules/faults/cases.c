// SPDX-License-Identifier: GPL-2.0
/* Shapes of fault that real drivers have had. */

#include <linux/completion.h>
#include <linux/wait_bit.h>

#include "faults.h"

/* An error path and the clean-up both drop the QP's reference to its domain. */

static struct domain {
	struct kref ref;
	bool released;
} domain;

static struct reftrace_token qp_token;

static void domain_release(struct kref *kref)
{
	domain.released = true;
}

static void qp_init_by_tag(void)
{
	reftrace_kref_get(&domain.ref, "qp"); /* mark: tag-get */
	if (!fixed)
		reftrace_kref_put(&domain.ref, domain_release, "qp"); /* mark: tag-first */
}

static void qp_cleanup_by_tag(void)
{
	reftrace_kref_put(&domain.ref, domain_release, "qp"); /* mark: tag-second */
}

static void qp_init_by_token(void)
{
	reftrace_kref_get(&domain.ref, &qp_token); /* mark: token-get */
	if (!fixed)
		reftrace_kref_put(&domain.ref, domain_release, &qp_token); /* mark: token-first */
}

static void qp_cleanup_by_token(void)
{
	reftrace_kref_put(&domain.ref, domain_release, &qp_token); /* mark: token-second */
}

/* @by_token chooses how the references pair. */
int create_qp(u64 by_token)
{
	domain.released = false;
	reftrace_kref_init(&domain.ref, "domain");
	if (by_token) {
		qp_init_by_token();
		qp_cleanup_by_token();
	} else {
		qp_init_by_tag();
		qp_cleanup_by_tag();
	}
	/* A real owner would not know, and the kernel would warn of an underflow here. */
	if (!domain.released)
		reftrace_kref_put(&domain.ref, domain_release);
	return 0;
}

/* An early return skips the decrement of a count that teardown waits for. */

static atomic_t receiving;

static void post_receives(bool needed)
{
	reftrace_atomic_inc(&receiving); /* mark: receiving */
	if (!needed && !fixed)
		return;
	if (reftrace_atomic_dec_and_test(&receiving))
		wake_up_var(&receiving);
}

/* Posts @n times; the one in the middle has nothing to do. */
int receive(u64 n)
{
	reftrace_atomic_init(&receiving, 0, "receiving");
	for (u64 i = 0; i < n; i++)
		post_receives(i != n / 2);
	return 0;
}

int drain(u64 unused)
{
	reftrace_wait_begin(&receiving); /* mark: drain */
	wait_var_event(&receiving, !atomic_read(&receiving));
	reftrace_wait_end(&receiving);
	reftrace_destroy(&receiving);
	return 0;
}

int end_receives(u64 unused)
{
	if (reftrace_atomic_dec_and_test(&receiving))
		wake_up_var(&receiving);
	return 0;
}

/* A receive is posted after the teardown that should have been the last to see the count. */
int late_receive(u64 unused)
{
	reftrace_atomic_init(&receiving, 0, "receiving");
	post_receives(true);
	if (fixed)
		post_receives(true);
	reftrace_destroy(&receiving); /* mark: too-early */
	if (!fixed)
		post_receives(true);
	return 0;
}

/* A listen that fails half way leaves the children that it made holding their parent. */

static refcount_t listener, children[2];
static DECLARE_COMPLETION(listener_unused);

static void listener_put(void)
{
	if (reftrace_refcount_dec_and_test(&listener, "child"))
		complete(&listener_unused);
}

static void adopt(refcount_t *child)
{
	reftrace_refcount_inc(&listener, "child"); /* mark: adopt */
	reftrace_link(child, &listener);
}

int end_children(u64 unused)
{
	for (int i = 0; i < ARRAY_SIZE(children); i++)
		if (reftrace_refcount_dec_and_test(&children[i]))
			listener_put();
	return 0;
}

int listen_all(u64 unused)
{
	reftrace_refcount_init(&listener, 1, "listener");
	reftrace_refcount_init(&children[0], 1, "child"); /* mark: first-child */
	adopt(&children[0]);
	reftrace_refcount_init(&children[1], 1, "child"); /* mark: second-child */
	adopt(&children[1]);

	/* The third device refuses. */
	return fixed ? end_children(0) : 0;
}

int destroy_listener(u64 unused)
{
	if (reftrace_refcount_dec_and_test(&listener))
		complete(&listener_unused);
	reftrace_wait_begin(&listener);
	wait_for_completion(&listener_unused);
	reftrace_wait_end(&listener);
	return 0;
}
