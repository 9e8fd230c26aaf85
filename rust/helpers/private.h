/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The structures that the RDMA stack keeps to itself, and that probes read.
 *
 * With RDMA_DIR they come from that stack's source, if it is there. Otherwise these
 * are the layouts of mainline. Either way they are only a claim: rust/rdma checks
 * them against live objects before it believes anything that they lead to.
 */
#ifndef _REFTRACE_PRIVATE_H
#define _REFTRACE_PRIVATE_H

#include <rdma/ib_verbs.h>

#include "glue.h"

#ifdef HAVE_STACK_SOURCE

#include "private_generated.h"

/* Where a table has a pointer to its slots, or else the slots themselves. The other is zero. */
#define GID_HAS_POINTER \
	__same_type(((struct ib_gid_table *)NULL)->data_vec, struct ib_gid_table_entry **)
#define GID_SLOTS_POINTER (GID_HAS_POINTER ? offsetof(struct ib_gid_table, data_vec) : 0)
#define GID_SLOTS_INLINE (GID_HAS_POINTER ? 0 : offsetof(struct ib_gid_table, data_vec))

#else

struct rdma_restrack_root {
	struct xarray xa;
	u32 unused;
};

enum { GID_TABLE_ENTRY_VALID = 2 };

struct ib_gid_table_entry {
	struct kref kref;
	struct work_struct del_work;
	struct ib_gid_attr attr;
	void *unused[2];
	int state;
};

struct ib_gid_table {
	int sz;
	struct mutex unused_lock;
	rwlock_t unused;
	struct ib_gid_table_entry **data_vec;
};

/* Newer kernels have a small number in place of that pointer, and then the slots themselves. */
#define GID_SLOTS_POINTER offsetof(struct ib_gid_table, data_vec)
#define GID_SLOTS_INLINE offsetofend(struct ib_gid_table, data_vec)

#endif

struct rxe_pool {
	struct ib_device *rxe;
	const char *name;
	void *unused_cleanup;
	int unused_counts[3];
	size_t elem_size;
	size_t elem_offset;
};

struct rxe_pool_elem {
	struct rxe_pool *pool;
	void *obj;
	struct kref ref_cnt;
	struct list_head unused;
	struct completion complete;
	u32 index;
};

/* A wrong count from these cannot make a finding: a thread has to be seen waiting too. */
struct ib_uevent_object {
	struct ib_uobject uobject;
	void *unused_file;
	struct list_head unused;
	u32 events_reported;
};

struct ib_ucq_object {
	struct ib_uevent_object uevent;
	struct list_head unused;
	u32 comp_events_reported;
};

struct ucma_context {
	u32 id;
	struct completion unused_completion;
	refcount_t unused_refs;
	int events_reported;
	atomic_t unused_backlog;
	void *file;
	struct rdma_cm_id *cm_id;
	struct mutex unused;
	u64 uid;
};

#endif /* _REFTRACE_PRIVATE_H */
