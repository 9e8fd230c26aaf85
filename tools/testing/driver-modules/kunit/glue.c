// SPDX-License-Identifier: GPL-2.0
/* Lets the Rust suites run the C macros, by name. Each is in a function call_<name>(). */

#include <linux/netdevice.h>
#include <linux/slab.h>

#include "../calls.h"

#define KUNIT_COUNTERS(X) X(first) X(second)
REFTRACE_DECLARE_COUNTERS(kunit_c, KUNIT_COUNTERS);
REFTRACE_DEFINE_COUNTERS(kunit_c, KUNIT_COUNTERS);

struct fixture {
	struct subject subject;
	refcount_t child;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_srq *srq;
	struct ib_qp *qp;
};

static struct fixture *fixture_of(struct subject *s)
{
	return container_of(s, struct fixture, subject);
}

static void detach(struct subject *s)
{
	struct fixture *f = fixture_of(s);

	if (!IS_ERR_OR_NULL(f->qp))
		ib_destroy_qp(f->qp);
	if (!IS_ERR_OR_NULL(f->srq))
		ib_destroy_srq(f->srq);
	if (!IS_ERR_OR_NULL(f->cq))
		ib_free_cq(f->cq);
	if (!IS_ERR_OR_NULL(f->pd))
		ib_dealloc_pd(f->pd);
	if (!IS_ERR_OR_NULL(s->gid))
		rdma_put_gid_attr(s->gid);
	if (s->device)
		ib_device_put(s->device);
	dev_put(s->ndev);
}

/* Takes one of each of the RDMA core's objects, on the device of d0. */
static long attach(struct subject *s)
{
	struct ib_srq_init_attr srq = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ib_qp_init_attr qp = { .qp_type = IB_QPT_RC, .cap = { 1, 1, 1, 1 } };
	struct fixture *f = fixture_of(s);

	s->ndev = dev_get_by_name(&init_net, "d0");
	s->device = s->ndev ? ib_device_get_by_netdev(s->ndev, RDMA_DRIVER_UNKNOWN) : NULL;
	if (!s->device)
		return -ENODEV;
	s->amount = 0;
	s->gid = rdma_get_gid_attr(s->device, 1, s->amount);
	f->pd = ib_alloc_pd(s->device, 0);
	f->cq = ib_alloc_cq(s->device, NULL, 4, 0, IB_POLL_DIRECT);
	if (IS_ERR(s->gid) || IS_ERR(f->pd) || IS_ERR(f->cq))
		return -EIO;
	qp.send_cq = f->cq;
	qp.recv_cq = f->cq;
	f->srq = ib_create_srq(f->pd, &srq);
	f->qp = ib_create_qp(f->pd, &qp);
	return IS_ERR(f->srq) || IS_ERR(f->qp) ? -EIO : 0;
}

static long read_both(void)
{
	struct kunit_c_counters all;

	reftrace_counters_read(kunit_c, &all);
	return all.first * 100 + all.second;
}

#define AS_IS(name, expression) expression
#define STATEMENT(name, ...) ({ __VA_ARGS__; })

#define MORE_CALLS(VOID, VALUE)								\
	VOID(refcount_init, PAIRED, &s->ref, 1, "subject")				\
	VOID(kref_init, PAIRED, &s->kref, "subject")					\
	VOID(atomic_init, TAGGED, &s->count, 0, "subject")				\
	VOID(untagged_init, AS_IS, reftrace_refcount_init(&s->ref, 1, "subject"))	\
	VOID(untagged_get, AS_IS, reftrace_refcount_inc(&s->ref))			\
	VALUE(untagged_put, AS_IS, reftrace_refcount_dec_and_test(&s->ref))		\
	VOID(tagged_get, AS_IS, reftrace_refcount_inc(&s->ref, "timer"))		\
	VALUE(tagged_put, AS_IS, reftrace_refcount_dec_and_test(&s->ref, "timer"))	\
	VALUE(tagged_put_again, AS_IS, reftrace_refcount_dec_and_test(&s->ref, "timer"))\
	VOID(tag_then_token, AS_IS, reftrace_refcount_inc(&s->ref, "why", &s->token))	\
	VOID(late_get, AS_IS, reftrace_atomic_inc(&s->count, "late"))			\
	VOID(late_put, AS_IS, reftrace_atomic_dec(&s->count, "late"))			\
	VOID(hidden_get, AS_IS, refcount_inc(&s->ref))					\
	VOID(hidden_put, AS_IS, refcount_dec(&s->ref))					\
	VOID(negate, STATEMENT, s->amount = -s->amount)					\
	VOID(choose_no_slot, STATEMENT, s->amount = -1)					\
	VOID(destroy_refcount, AS_IS, reftrace_destroy(&s->ref))			\
	VOID(destroy_kref, AS_IS, reftrace_destroy(&s->kref))				\
	VOID(destroy_atomic, AS_IS, reftrace_destroy(&s->count))			\
	VOID(discard, AS_IS, reftrace_discard(&s->ref))					\
	VOID(child_init, AS_IS, reftrace_refcount_init(&fixture_of(s)->child, 1, "child"))\
	VALUE(child_put, AS_IS, reftrace_refcount_dec_and_test(&fixture_of(s)->child))	\
	VOID(link, AS_IS, reftrace_link(&fixture_of(s)->child, &s->ref))		\
	VOID(unlink, AS_IS, reftrace_unlink(&fixture_of(s)->child, &s->ref))		\
	VOID(link_to_pd, AS_IS, reftrace_link(&fixture_of(s)->child, fixture_of(s)->pd))\
	VOID(wait_begin, AS_IS, reftrace_wait_begin(&s->count))				\
	VOID(wait_end, AS_IS, reftrace_wait_end(&s->count))				\
	VALUE(attach, AS_IS, attach(s))							\
	VALUE(device_count, AS_IS, refcount_read(&s->device->refcount))			\
	VOID(hide_verbs, STATEMENT, s->device->kverbs_provider = false)			\
	VOID(show_verbs, STATEMENT, s->device->kverbs_provider = true)			\
	VOID(pd_inc, AS_IS, reftrace_usecnt_inc(fixture_of(s)->pd, "why"))		\
	VOID(pd_dec, AS_IS, reftrace_usecnt_dec(fixture_of(s)->pd, "why"))		\
	VOID(cq_inc, AS_IS, reftrace_usecnt_inc(fixture_of(s)->cq, "why"))		\
	VOID(cq_dec, AS_IS, reftrace_usecnt_dec(fixture_of(s)->cq, "why"))		\
	VOID(srq_inc, AS_IS, reftrace_usecnt_inc(fixture_of(s)->srq, "why"))		\
	VOID(srq_dec, AS_IS, reftrace_usecnt_dec(fixture_of(s)->srq, "why"))		\
	VOID(qp_inc, AS_IS, reftrace_usecnt_inc(fixture_of(s)->qp, &s->token, "why"))	\
	VOID(qp_dec, AS_IS, reftrace_usecnt_dec(fixture_of(s)->qp, &s->token))		\
	VOID(err, STATEMENT, reftrace_err(REFTRACE_DRIVER, "plain %d", 7))		\
	VOID(err_on, STATEMENT, reftrace_err_on(REFTRACE_DRIVER, &s->kref, "on %s", "it"))\
	VOID(err_on_pd, STATEMENT, reftrace_err_on(REFTRACE_PD, fixture_of(s)->pd, "on a PD"))\
	VALUE(register, AS_IS, reftrace_counters_register(kunit_c))			\
	VOID(count_one, AS_IS, reftrace_counter_inc(kunit_c, first))			\
	VOID(count_five, AS_IS, reftrace_counter_add(kunit_c, second, 5))		\
	VALUE(read_second, AS_IS, reftrace_counter_read(kunit_c, second))		\
	VALUE(read_both, AS_IS, read_both())						\
	VOID(reset, AS_IS, reftrace_counters_reset(kunit_c))

MORE_CALLS(DEFINE_VOID, DEFINE_VALUE)

static const struct call more_calls[] = { MORE_CALLS(ENTRY_FOR, ENTRY_FOR) {} };

/* What subject.rs reads after a call. */
struct outcome {
	long result;
	int count;
	int releases;
	bool locked;
};

struct subject *subject_new(void);
void subject_free(struct subject *s);
bool subject_call(struct subject *s, const char *name, size_t len, struct outcome *outcome);

struct subject *subject_new(void)
{
	struct fixture *fixture = kzalloc_obj(*fixture);

	if (!fixture)
		return NULL;
	subject_init(&fixture->subject);
	return &fixture->subject;
}

void subject_free(struct subject *s)
{
	detach(s);
	kfree(fixture_of(s));
}

static const struct call *find(const struct call *call, const char *name, size_t len)
{
	for (; call->name; call++)
		if (strlen(call->name) == len && !memcmp(call->name, name, len))
			return call;
	return NULL;
}

bool subject_call(struct subject *s, const char *name, size_t len, struct outcome *outcome)
{
	const struct call *call = find(calls, name, len) ?: find(more_calls, name, len);

	if (!call)
		return false;
	outcome->result = call->run(s);
	outcome->locked = subject_unlock(s);
	outcome->count = atomic_read(&s->count);
	outcome->releases = s->releases;
	return true;
}
