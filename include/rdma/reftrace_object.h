/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a driver can say about an object: its parents, its waits and its end.
 * Drivers include <rdma/reftrace.h>.
 */
#ifndef _RDMA_REFTRACE_OBJECT_H
#define _RDMA_REFTRACE_OBJECT_H

#include <linux/kref.h>
#include <rdma/ib_verbs.h>
#include <rdma/reftrace_site.h>

/* The address that names an object. */
#define __reftrace_key(object)							\
	((const void *)(object) +						\
	 _Generic(*(object),							\
		  refcount_t : 0,						\
		  atomic_t : 0,							\
		  struct kref : offsetof(struct kref, refcount),		\
		  struct ib_device : offsetof(struct ib_device, refcount),	\
		  struct ib_pd : offsetof(struct ib_pd, usecnt),		\
		  struct ib_cq : offsetof(struct ib_cq, usecnt),		\
		  struct ib_srq : offsetof(struct ib_srq, usecnt),		\
		  struct ib_qp : offsetof(struct ib_qp, usecnt),		\
		  struct ib_gid_attr : 0))

/* A count of the driver's own and an untagged place for it, as two arguments. */
#define __reftrace_count_here(count)						\
	__reftrace_key(count),							\
	__reftrace_here(_Generic(*(count),					\
				 refcount_t : REFTRACE_REFCOUNT,		\
				 struct kref : REFTRACE_REFCOUNT,		\
				 atomic_t : REFTRACE_ATOMIC), "")

static __always_inline void
__reftrace_finish(const atomic_t *count, struct reftrace_place *place, enum reftrace_end why)
{
	if (__REFTRACE_BUILT)
		__reftrace_end(count, __reftrace_id(place), atomic_read(count), why);
}

/**
 * reftrace_destroy() - say that a count is about to be freed, and should be zero
 * @count: a pointer to a refcount_t, a &struct kref or an atomic_t
 *
 * Any reference that is left, the first one included, is a leak. A refcount_t or
 * a kref whose last put went through a wrapper has ended already.
 */
#define reftrace_destroy(count) \
	__reftrace_finish(__reftrace_count_here(count), REFTRACE_END_DESTROY)

/**
 * reftrace_discard() - say that a count is about to be freed, whatever its value
 * @count: a pointer to a refcount_t, a &struct kref or an atomic_t
 *
 * This is for an error path that frees a half-made object without a put.
 */
#define reftrace_discard(count) \
	__reftrace_finish(__reftrace_count_here(count), REFTRACE_END_DISCARD)

static __always_inline void
__reftrace_do_link(const void *child, const void *parent)
{
	if (__reftrace_on())
		__reftrace_link(child, parent);
}

/**
 * reftrace_link() - say that one object holds another
 * @child: an object
 * @parent: the object that it holds
 *
 * No count changes. Findings about @parent list @child, with its birth site,
 * until @child ends or is unlinked.
 */
#define reftrace_link(child, parent) \
	__reftrace_do_link(__reftrace_key(child), __reftrace_key(parent))

static __always_inline void
__reftrace_do_unlink(const void *child, const void *parent)
{
	if (__REFTRACE_BUILT)
		__reftrace_unlink(child, parent);
}

/**
 * reftrace_unlink() - undo reftrace_link() for a child that lives on
 * @child: an object
 * @parent: the object that it no longer holds
 */
#define reftrace_unlink(child, parent) \
	__reftrace_do_unlink(__reftrace_key(child), __reftrace_key(parent))

static __always_inline void
__reftrace_do_wait_begin(const atomic_t *count, struct reftrace_place *place)
{
	if (__reftrace_on())
		__reftrace_wait_begin(count, __reftrace_id(place));
}

/**
 * reftrace_wait_begin() - say that this task now waits for a count to reach zero
 * @count: a pointer to a refcount_t, a &struct kref or an atomic_t
 *
 * A wait that outlasts ``stuck_secs`` is reported while it still hangs. The same
 * task must call reftrace_wait_end(), and @count must not be freed before that.
 */
#define reftrace_wait_begin(count) \
	__reftrace_do_wait_begin(__reftrace_count_here(count))

static __always_inline void
__reftrace_do_wait_end(const atomic_t *count)
{
	if (__REFTRACE_BUILT)
		__reftrace_wait_end(count);
}

/**
 * reftrace_wait_end() - say that the wait is over
 * @count: what was passed to reftrace_wait_begin()
 */
#define reftrace_wait_end(count) \
	__reftrace_do_wait_end(__reftrace_key(count))

#endif /* _RDMA_REFTRACE_OBJECT_H */
