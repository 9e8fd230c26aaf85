/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One call of every C wrapper that has a plain twin. A file that includes this
 * gets a function call_<name>() for each, and the table calls[]. They are the
 * plain calls if it defines PLAIN, and otherwise wrapped, with the tag "why".
 */
#ifndef CALLS_H
#define CALLS_H

#include "subject.h"

#define CALLS(VOID, VALUE)								\
	VOID(refcount_inc, PAIRED, &s->ref)						\
	VALUE(refcount_inc_not_zero, PAIRED, &s->ref)					\
	VOID(refcount_add, TAGGED, 2, &s->ref)						\
	VOID(refcount_dec, PAIRED, &s->ref)						\
	VALUE(refcount_dec_and_test, PAIRED, &s->ref)					\
	VALUE(refcount_sub_and_test, TAGGED, 2, &s->ref)				\
	VALUE(refcount_dec_if_one, PAIRED, &s->ref)					\
	VALUE(refcount_dec_and_lock, PAIRED, &s->ref, &s->lock)				\
	VALUE(refcount_dec_and_lock_irqsave, PAIRED, &s->ref, &s->irq_lock, &s->flags)	\
	VALUE(refcount_dec_and_mutex_lock, PAIRED, &s->ref, &s->mutex)			\
	VOID(kref_get, PAIRED, &s->kref)						\
	VALUE(kref_get_unless_zero, PAIRED, &s->kref)					\
	VALUE(kref_put, PAIRED, &s->kref, subject_release)				\
	VALUE(kref_put_lock, PAIRED, &s->kref, subject_release, &s->lock)		\
	VALUE(kref_put_mutex, PAIRED, &s->kref, subject_release, &s->mutex)		\
	VOID(atomic_inc, PAIRED, &s->count)						\
	VALUE(atomic_inc_return, PAIRED, &s->count)					\
	VALUE(atomic_inc_not_zero, PAIRED, &s->count)					\
	VOID(atomic_add, TAGGED, s->amount, &s->count)					\
	VOID(atomic_dec, PAIRED, &s->count)						\
	VALUE(atomic_dec_return, PAIRED, &s->count)					\
	VALUE(atomic_dec_and_test, PAIRED, &s->count)					\
	VOID(atomic_sub, TAGGED, s->amount, &s->count)					\
	VALUE(atomic_sub_and_test, TAGGED, s->amount, &s->count)			\
	VALUE(ib_device_try_get, PAIRED, s->device)					\
	VALUE(ib_device_get_by_netdev, PAIRED, s->ndev, RDMA_DRIVER_UNKNOWN)		\
	VOID(ib_device_put, PAIRED, s->device)						\
	VALUE(rdma_get_gid_attr, PAIRED, s->device, 1, s->amount)			\
	VALUE(rdma_find_gid, PAIRED, s->device, &s->gid->gid, s->gid->gid_type, NULL)	\
	VALUE(rdma_find_gid_by_port, PAIRED, s->device, &s->gid->gid, s->gid->gid_type,	\
	      1, NULL)									\
	VOID(rdma_hold_gid_attr, PAIRED, s->gid)					\
	VOID(rdma_put_gid_attr, PAIRED, s->gid)

#ifdef PLAIN
#define PAIRED(name, ...) name(__VA_ARGS__)
#define TAGGED(name, ...) name(__VA_ARGS__)
#else
#define PAIRED(name, ...) reftrace_##name(__VA_ARGS__, &s->token, "why")
#define TAGGED(name, ...) reftrace_##name(__VA_ARGS__, "why")
#endif

#define DEFINE_VOID(name, form, ...) \
	static long call_##name(struct subject *s) { return form(name, __VA_ARGS__), 0; }
#define DEFINE_VALUE(name, form, ...) \
	static long call_##name(struct subject *s) { return (long)form(name, __VA_ARGS__); }
#define ENTRY_FOR(name, ...) { #name, call_##name },

CALLS(DEFINE_VOID, DEFINE_VALUE)

static const struct call calls[] __used = { CALLS(ENTRY_FOR, ENTRY_FOR) {} };

#endif /* CALLS_H */
