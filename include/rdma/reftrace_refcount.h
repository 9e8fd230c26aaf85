/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Wrappers for refcount_t and struct kref. Zero ends such an object.
 * Drivers include <rdma/reftrace.h>.
 */
#ifndef _RDMA_REFTRACE_REFCOUNT_H
#define _RDMA_REFTRACE_REFCOUNT_H

#include <linux/kref.h>
#include <linux/refcount.h>
#include <rdma/reftrace_report.h>

/* For the compiler's lock checking. Kernels that lack it have another __cond_acquires(), or none. */
#ifdef __no_context_analysis
#define __reftrace_locks_if_true(lock) __cond_acquires(true, lock)
#else
#define __reftrace_locks_if_true(lock)
#endif

static __always_inline void
__reftrace_refcount_init(refcount_t *r, int n, const char *type, struct reftrace_place *place,
			 struct reftrace_token_state *token)
{
	__reftrace_declare(&r->refs, n, type, place, token);
}

/**
 * reftrace_refcount_init() - refcount_set() on a new object, recorded as its birth
 * @r: the count
 * @n: how many references it starts with
 * @type: a string literal that names the object in reports
 * @...: how to pair
 *
 * From here on every get and put of @r is expected to go through a wrapper,
 * so convert this line last.
 */
#define reftrace_refcount_init(r, n, type, ...) \
	__reftrace_refcount_init(r, n, "" type, \
				 __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline void
__reftrace_refcount_reinit(refcount_t *r, int n, const char *type, struct reftrace_place *place,
			   struct reftrace_token_state *token)
{
	if (__REFTRACE_BUILT)
		__reftrace_end(r, __reftrace_id(place), 0, REFTRACE_END_DISCARD);
	__reftrace_refcount_init(r, n, type, place, token);
}

/**
 * reftrace_refcount_reinit() - refcount_set() on a count that is used again and again
 * @r: the count
 * @n: how many references it starts with
 * @type: a string literal that names the object in reports
 * @...: how to pair
 *
 * References that its last use never dropped, as after a cancelled request, are
 * forgotten. Call reftrace_discard() before its memory is freed.
 */
#define reftrace_refcount_reinit(r, n, type, ...) \
	__reftrace_refcount_reinit(r, n, "" type, \
				   __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline void
__reftrace_refcount_inc(refcount_t *r, struct reftrace_place *place,
			struct reftrace_token_state *token)
{
	int before;

	if (!__reftrace_on()) {
		__reftrace_blank(token);
		refcount_inc(r);
		return;
	}
	/* This is refcount_inc() with its one call last, so that no register is saved for it. */
	before = atomic_fetch_inc_relaxed(&r->refs);
	__reftrace_get_at(r, place, before, token);
	if (unlikely(before <= 0 || before == INT_MAX))
		refcount_warn_saturate(r, before ? REFCOUNT_ADD_OVF : REFCOUNT_ADD_UAF);
}

/**
 * reftrace_refcount_inc() - refcount_inc(), recorded
 * @r: the count
 * @...: how to pair
 */
#define reftrace_refcount_inc(r, ...) \
	__reftrace_refcount_inc(r, __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline __must_check bool
__reftrace_refcount_inc_not_zero(refcount_t *r, struct reftrace_place *place,
				 struct reftrace_token_state *token)
{
	int before;

	if (!__refcount_inc_not_zero(r, &before))
		return false;
	__reftrace_after_get(&r->refs, before, place, token);
	return true;
}

/**
 * reftrace_refcount_inc_not_zero() - refcount_inc_not_zero(), recorded
 * @r: the count
 * @...: how to pair
 *
 * Return: true if a reference was taken. Otherwise nothing is recorded.
 */
#define reftrace_refcount_inc_not_zero(r, ...) \
	__reftrace_refcount_inc_not_zero(r, __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline void
__reftrace_refcount_add(int i, refcount_t *r, struct reftrace_place *place)
{
	int before;

	__refcount_add(i, r, &before);
	if (__reftrace_on())
		__reftrace_add(r, __reftrace_id(place), before, i);
}

/**
 * reftrace_refcount_add() - refcount_add(), recorded
 * @i: how many references to take
 * @r: the count
 * @...: a tag, or nothing
 */
#define reftrace_refcount_add(i, r, ...) \
	__reftrace_refcount_add(i, r, __reftrace_here(REFTRACE_REFCOUNT, "" __VA_ARGS__))

static __always_inline void
__reftrace_refcount_dec(refcount_t *r, struct reftrace_place *place,
			struct reftrace_token_state *token)
{
	__reftrace_before_put(&r->refs, place, token);
	refcount_dec(r);
}

/**
 * reftrace_refcount_dec() - refcount_dec(), recorded
 * @r: the count
 * @...: how to pair
 */
#define reftrace_refcount_dec(r, ...) \
	__reftrace_refcount_dec(r, __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline __must_check bool
__reftrace_refcount_dec_and_test(refcount_t *r, struct reftrace_place *place,
				 struct reftrace_token_state *token)
{
	__reftrace_before_put(&r->refs, place, token);
	return __reftrace_after_put(&r->refs, refcount_dec_and_test(r), place);
}

/**
 * reftrace_refcount_dec_and_test() - refcount_dec_and_test(), recorded
 * @r: the count
 * @...: how to pair
 *
 * Return: true if the count is now zero.
 */
#define reftrace_refcount_dec_and_test(r, ...) \
	__reftrace_refcount_dec_and_test(r, __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline __must_check bool
__reftrace_refcount_sub_and_test(int i, refcount_t *r, struct reftrace_place *place)
{
	__reftrace_before_sub(&r->refs, i, place);
	return __reftrace_after_put(&r->refs, refcount_sub_and_test(i, r), place);
}

/**
 * reftrace_refcount_sub_and_test() - refcount_sub_and_test(), recorded
 * @i: how many references to drop
 * @r: the count
 * @...: a tag, or nothing
 *
 * Return: true if the count is now zero.
 */
#define reftrace_refcount_sub_and_test(i, r, ...) \
	__reftrace_refcount_sub_and_test(i, r, __reftrace_here(REFTRACE_REFCOUNT, "" __VA_ARGS__))

static __always_inline __must_check bool
__reftrace_refcount_dec_if_one(refcount_t *r, struct reftrace_place *place,
			       struct reftrace_token_state *token)
{
	if (!refcount_dec_if_one(r))
		return false;
	/* Not too late for a report: nobody else can free the object now. */
	if (__reftrace_on())
		__reftrace_put_at(r, place, 1, token);
	return __reftrace_after_put(&r->refs, true, place);
}

/**
 * reftrace_refcount_dec_if_one() - refcount_dec_if_one(), recorded
 * @r: the count
 * @...: how to pair
 *
 * Return: true if the count is now zero. Otherwise nothing is recorded.
 */
#define reftrace_refcount_dec_if_one(r, ...) \
	__reftrace_refcount_dec_if_one(r, __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline __must_check bool
__reftrace_refcount_dec_and_lock(refcount_t *r, spinlock_t *lock, struct reftrace_place *place,
				 struct reftrace_token_state *token)
	__reftrace_locks_if_true(lock)
{
	__reftrace_before_put(&r->refs, place, token);
	return __reftrace_after_put(&r->refs, refcount_dec_and_lock(r, lock), place);
}

/**
 * reftrace_refcount_dec_and_lock() - refcount_dec_and_lock(), recorded
 * @r: the count
 * @lock: taken before the count reaches zero
 * @...: how to pair
 *
 * Return: true, with @lock held, if the count is now zero.
 */
#define reftrace_refcount_dec_and_lock(r, lock, ...) \
	__reftrace_refcount_dec_and_lock(r, lock, \
					 __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline __must_check bool
__reftrace_refcount_dec_and_lock_irqsave(refcount_t *r, spinlock_t *lock, unsigned long *flags,
					 struct reftrace_place *place,
					 struct reftrace_token_state *token)
	__reftrace_locks_if_true(lock)
{
	__reftrace_before_put(&r->refs, place, token);
	return __reftrace_after_put(&r->refs, refcount_dec_and_lock_irqsave(r, lock, flags), place);
}

/**
 * reftrace_refcount_dec_and_lock_irqsave() - refcount_dec_and_lock_irqsave(), recorded
 * @r: the count
 * @lock: taken before the count reaches zero
 * @flags: where the interrupt state is saved
 * @...: how to pair
 *
 * Return: true, with @lock held, if the count is now zero.
 */
#define reftrace_refcount_dec_and_lock_irqsave(r, lock, flags, ...) \
	__reftrace_refcount_dec_and_lock_irqsave(r, lock, flags, \
		__reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline __must_check bool
__reftrace_refcount_dec_and_mutex_lock(refcount_t *r, struct mutex *lock,
				       struct reftrace_place *place,
				       struct reftrace_token_state *token)
	__reftrace_locks_if_true(lock)
{
	__reftrace_before_put(&r->refs, place, token);
	return __reftrace_after_put(&r->refs, refcount_dec_and_mutex_lock(r, lock), place);
}

/**
 * reftrace_refcount_dec_and_mutex_lock() - refcount_dec_and_mutex_lock(), recorded
 * @r: the count
 * @lock: taken before the count reaches zero
 * @...: how to pair
 *
 * Return: true, with @lock held, if the count is now zero.
 */
#define reftrace_refcount_dec_and_mutex_lock(r, lock, ...) \
	__reftrace_refcount_dec_and_mutex_lock(r, lock, \
					       __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

/**
 * reftrace_kref_init() - kref_init(), recorded as the object's birth
 * @kref: the count
 * @type: a string literal that names the object in reports
 * @...: how to pair
 *
 * As with reftrace_refcount_init(), convert this line last.
 */
#define reftrace_kref_init(kref, type, ...) \
	reftrace_refcount_init(&(kref)->refcount, 1, type, ##__VA_ARGS__)

/**
 * reftrace_kref_get() - kref_get(), recorded
 * @kref: the count
 * @...: how to pair
 */
#define reftrace_kref_get(kref, ...) \
	reftrace_refcount_inc(&(kref)->refcount, ##__VA_ARGS__)

static __always_inline __must_check int
__reftrace_kref_get_unless_zero(struct kref *kref, struct reftrace_place *place,
				struct reftrace_token_state *token)
{
	return __reftrace_refcount_inc_not_zero(&kref->refcount, place, token);
}

/**
 * reftrace_kref_get_unless_zero() - kref_get_unless_zero(), recorded
 * @kref: the count
 * @...: how to pair
 *
 * Return: 1 if a reference was taken. Otherwise 0, and nothing is recorded.
 */
#define reftrace_kref_get_unless_zero(kref, ...) \
	__reftrace_kref_get_unless_zero(kref, __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline int
__reftrace_kref_put(struct kref *kref, void (*release)(struct kref *kref),
		    struct reftrace_place *place, struct reftrace_token_state *token)
{
	if (__reftrace_refcount_dec_and_test(&kref->refcount, place, token)) {
		release(kref);
		return 1;
	}
	return 0;
}

/**
 * reftrace_kref_put() - kref_put(), recorded
 * @kref: the count
 * @release: called when the count reaches zero
 * @...: how to pair
 *
 * Return: 1 if @release was called, otherwise 0.
 */
#define reftrace_kref_put(kref, release, ...) \
	__reftrace_kref_put(kref, release, __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline int
__reftrace_kref_put_lock(struct kref *kref, void (*release)(struct kref *kref), spinlock_t *lock,
			 struct reftrace_place *place, struct reftrace_token_state *token)
	__reftrace_locks_if_true(lock)
{
	if (__reftrace_refcount_dec_and_lock(&kref->refcount, lock, place, token)) {
		release(kref);
		return 1;
	}
	return 0;
}

/**
 * reftrace_kref_put_lock() - kref_put_lock(), recorded
 * @kref: the count
 * @release: called when the count reaches zero
 * @lock: held when @release is called
 * @...: how to pair
 *
 * Return: 1 if @release was called, otherwise 0.
 */
#define reftrace_kref_put_lock(kref, release, lock, ...) \
	__reftrace_kref_put_lock(kref, release, lock, \
				 __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

static __always_inline int
__reftrace_kref_put_mutex(struct kref *kref, void (*release)(struct kref *kref),
			  struct mutex *lock, struct reftrace_place *place,
			  struct reftrace_token_state *token)
	__reftrace_locks_if_true(lock)
{
	if (__reftrace_refcount_dec_and_mutex_lock(&kref->refcount, lock, place, token)) {
		release(kref);
		return 1;
	}
	return 0;
}

/**
 * reftrace_kref_put_mutex() - kref_put_mutex(), recorded
 * @kref: the count
 * @release: called when the count reaches zero
 * @lock: held when @release is called
 * @...: how to pair
 *
 * Return: 1 if @release was called, otherwise 0.
 */
#define reftrace_kref_put_mutex(kref, release, lock, ...) \
	__reftrace_kref_put_mutex(kref, release, lock, \
				  __reftrace_pairing(REFTRACE_REFCOUNT, ##__VA_ARGS__))

#endif /* _RDMA_REFTRACE_REFCOUNT_H */
