/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _RDMA_REFTRACE_H
#define _RDMA_REFTRACE_H

/**
 * DOC: rdma_reftrace for C drivers
 *
 * This is the only header that a driver includes. A wrapper is the plain call's
 * name with ``reftrace_`` in front. It takes the same arguments, evaluates each
 * once, and keeps the plain call's result, ordering and saturation.
 *
 * Where a wrapper says "how to pair", it takes up to two more arguments, in
 * either order:
 *
 * - A tag: a string literal that says why the reference is held. A put releases
 *   a get that has the same tag.
 * - A pointer to a &struct reftrace_token. A put releases the very get that
 *   filled the token.
 *
 * The add and sub wrappers take only a tag. One call that changes a count by
 * more than 1024 is not recorded, and leaves the count ``partial``.
 *
 * Where a macro takes "an object", that is a pointer to a refcount_t, a
 * &struct kref or an atomic_t, or to a &struct ib_device, &struct ib_pd,
 * &struct ib_cq, &struct ib_srq, &struct ib_qp or &struct ib_gid_attr.
 *
 * ``-DREFTRACE_DISABLE`` leaves only the plain calls: no messages, no counters
 * and no dependency on rdma_reftrace. ``-DREFTRACE_DEBUG`` compiles in
 * reftrace_dbg(). All the files of one module must agree on the first.
 */

#include <rdma/reftrace_atomic.h>
#include <rdma/reftrace_counter.h>
#include <rdma/reftrace_message.h>
#include <rdma/reftrace_object.h>
#include <rdma/reftrace_refcount.h>
#include <rdma/reftrace_verbs.h>

#endif /* _RDMA_REFTRACE_H */
