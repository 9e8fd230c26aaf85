/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Wrappers for an atomic_t that counts users or work in flight. Zero does not end it.
 * Drivers include <rdma/reftrace.h>.
 */
#ifndef _RDMA_REFTRACE_ATOMIC_H
#define _RDMA_REFTRACE_ATOMIC_H

#include <rdma/reftrace_report.h>

/**
 * reftrace_atomic_init() - atomic_set() on a new count, recorded as its birth
 * @v: the count
 * @n: its first value
 * @type: a string literal that names the object in reports
 * @...: how to pair
 *
 * From here on every change of @v is expected to go through a wrapper, so
 * convert this line last. Call reftrace_destroy() before @v is freed.
 */
#define reftrace_atomic_init(v, n, type, ...) \
	__reftrace_declare(v, n, "" type, __reftrace_pairing(REFTRACE_ATOMIC, ##__VA_ARGS__))

static __always_inline void
__reftrace_atomic_inc(atomic_t *v, struct reftrace_place *place,
		      struct reftrace_token_state *token)
{
	if (__reftrace_on()) {
		__reftrace_get_at(v, place, atomic_fetch_inc_relaxed(v), token);
	} else {
		atomic_inc(v);
		__reftrace_blank(token);
	}
}

/**
 * reftrace_atomic_inc() - atomic_inc(), recorded
 * @v: the count
 * @...: how to pair
 */
#define reftrace_atomic_inc(v, ...) \
	__reftrace_atomic_inc(v, __reftrace_pairing(REFTRACE_ATOMIC, ##__VA_ARGS__))

static __always_inline int
__reftrace_atomic_inc_return(atomic_t *v, struct reftrace_place *place,
			     struct reftrace_token_state *token)
{
	int after = atomic_inc_return(v);

	__reftrace_after_get(v, after - 1, place, token);
	return after;
}

/**
 * reftrace_atomic_inc_return() - atomic_inc_return(), recorded
 * @v: the count
 * @...: how to pair
 *
 * Return: the new value.
 */
#define reftrace_atomic_inc_return(v, ...) \
	__reftrace_atomic_inc_return(v, __reftrace_pairing(REFTRACE_ATOMIC, ##__VA_ARGS__))

static __always_inline bool
__reftrace_atomic_inc_not_zero(atomic_t *v, struct reftrace_place *place,
			       struct reftrace_token_state *token)
{
	int before = atomic_fetch_add_unless(v, 1, 0);

	if (!before)
		return false;
	__reftrace_after_get(v, before, place, token);
	return true;
}

/**
 * reftrace_atomic_inc_not_zero() - atomic_inc_not_zero(), recorded
 * @v: the count
 * @...: how to pair
 *
 * Return: true if the count rose. Otherwise nothing is recorded.
 */
#define reftrace_atomic_inc_not_zero(v, ...) \
	__reftrace_atomic_inc_not_zero(v, __reftrace_pairing(REFTRACE_ATOMIC, ##__VA_ARGS__))

static __always_inline void
__reftrace_atomic_add(int i, atomic_t *v, struct reftrace_place *place)
{
	/* A negative @i is a put, after which @v may be gone. */
	if (!__reftrace_on()) {
		atomic_add(i, v);
	} else if (i < 0) {
		__reftrace_add(v, __reftrace_id(place), atomic_read(v), i);
		atomic_add(i, v);
	} else {
		__reftrace_add(v, __reftrace_id(place), atomic_fetch_add_relaxed(i, v), i);
	}
}

/**
 * reftrace_atomic_add() - atomic_add(), recorded
 * @i: how much to add
 * @v: the count
 * @...: a tag, or nothing
 */
#define reftrace_atomic_add(i, v, ...) \
	__reftrace_atomic_add(i, v, __reftrace_here(REFTRACE_ATOMIC, "" __VA_ARGS__))

static __always_inline void
__reftrace_atomic_dec(atomic_t *v, struct reftrace_place *place,
		      struct reftrace_token_state *token)
{
	__reftrace_before_put(v, place, token);
	atomic_dec(v);
}

/**
 * reftrace_atomic_dec() - atomic_dec(), recorded
 * @v: the count
 * @...: how to pair
 */
#define reftrace_atomic_dec(v, ...) \
	__reftrace_atomic_dec(v, __reftrace_pairing(REFTRACE_ATOMIC, ##__VA_ARGS__))

static __always_inline int
__reftrace_atomic_dec_return(atomic_t *v, struct reftrace_place *place,
			     struct reftrace_token_state *token)
{
	__reftrace_before_put(v, place, token);
	return atomic_dec_return(v);
}

/**
 * reftrace_atomic_dec_return() - atomic_dec_return(), recorded
 * @v: the count
 * @...: how to pair
 *
 * Return: the new value.
 */
#define reftrace_atomic_dec_return(v, ...) \
	__reftrace_atomic_dec_return(v, __reftrace_pairing(REFTRACE_ATOMIC, ##__VA_ARGS__))

static __always_inline bool
__reftrace_atomic_dec_and_test(atomic_t *v, struct reftrace_place *place,
			       struct reftrace_token_state *token)
{
	__reftrace_before_put(v, place, token);
	return atomic_dec_and_test(v);
}

/**
 * reftrace_atomic_dec_and_test() - atomic_dec_and_test(), recorded
 * @v: the count
 * @...: how to pair
 *
 * Return: true if the count is now zero.
 */
#define reftrace_atomic_dec_and_test(v, ...) \
	__reftrace_atomic_dec_and_test(v, __reftrace_pairing(REFTRACE_ATOMIC, ##__VA_ARGS__))

static __always_inline void
__reftrace_atomic_sub(int i, atomic_t *v, struct reftrace_place *place)
{
	__reftrace_before_sub(v, i, place);
	atomic_sub(i, v);
}

/**
 * reftrace_atomic_sub() - atomic_sub(), recorded
 * @i: how much to subtract
 * @v: the count
 * @...: a tag, or nothing
 */
#define reftrace_atomic_sub(i, v, ...) \
	__reftrace_atomic_sub(i, v, __reftrace_here(REFTRACE_ATOMIC, "" __VA_ARGS__))

static __always_inline bool
__reftrace_atomic_sub_and_test(int i, atomic_t *v, struct reftrace_place *place)
{
	__reftrace_before_sub(v, i, place);
	return atomic_sub_and_test(i, v);
}

/**
 * reftrace_atomic_sub_and_test() - atomic_sub_and_test(), recorded
 * @i: how much to subtract
 * @v: the count
 * @...: a tag, or nothing
 *
 * Return: true if the count is now zero.
 */
#define reftrace_atomic_sub_and_test(i, v, ...) \
	__reftrace_atomic_sub_and_test(i, v, __reftrace_here(REFTRACE_ATOMIC, "" __VA_ARGS__))

#endif /* _RDMA_REFTRACE_ATOMIC_H */
