/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The steps that the wrappers of a driver's own counts share.
 * Drivers include <rdma/reftrace.h>.
 */
#ifndef _RDMA_REFTRACE_REPORT_H
#define _RDMA_REFTRACE_REPORT_H

#include <rdma/reftrace_site.h>

static __always_inline void
__reftrace_declare(atomic_t *count, int initial, const char *type, struct reftrace_place *place,
		   struct reftrace_token_state *token)
{
	atomic_set(count, initial);
	if (__reftrace_on())
		__reftrace_create(count, __reftrace_id(place), initial, token, type,
				  __builtin_strlen(type));
	else
		__reftrace_blank(token);
}

static __always_inline void
__reftrace_after_get(const atomic_t *count, int before, struct reftrace_place *place,
		     struct reftrace_token_state *token)
{
	if (__reftrace_on())
		__reftrace_get_at(count, place, before, token);
	else
		__reftrace_blank(token);
}

static __always_inline void
__reftrace_before_put(const atomic_t *count, struct reftrace_place *place,
		      struct reftrace_token_state *token)
{
	if (__reftrace_on())
		__reftrace_put_at(count, place, atomic_read(count), token);
}

static __always_inline void
__reftrace_before_sub(const atomic_t *count, int i, struct reftrace_place *place)
{
	if (__reftrace_on())
		__reftrace_add(count, __reftrace_id(place), atomic_read(count), -i);
}

/* Returns @last. */
static __always_inline bool
__reftrace_after_put(const atomic_t *count, bool last, struct reftrace_place *place)
{
	if (__REFTRACE_BUILT && last)
		__reftrace_zero_at(count, place);
	return last;
}

#endif /* _RDMA_REFTRACE_REPORT_H */
