/* SPDX-License-Identifier: GPL-2.0 */
/* What the calls of calls.h work on. Its memory outlives its count, so misuse is harmless. */
#ifndef SUBJECT_H
#define SUBJECT_H

#include <linux/mutex.h>
#include <rdma/reftrace.h>

struct subject {
	union {
		refcount_t ref;
		struct kref kref;
		atomic_t count;
	};
	int amount;
	int releases;
	spinlock_t lock;	/* for the calls that take one */
	spinlock_t irq_lock;	/* likewise, with interrupts off */
	unsigned long flags;
	struct mutex mutex;	/* likewise */
	struct net_device *ndev;
	struct ib_device *device;
	const struct ib_gid_attr *gid;
	struct reftrace_token token;
};

struct call {
	const char *name;
	long (*run)(struct subject *s);
};

static inline void subject_release(struct kref *kref)
{
	container_of(kref, struct subject, kref)->releases++;
}

static inline void subject_init(struct subject *s)
{
	*s = (struct subject){ .amount = 2 };
	spin_lock_init(&s->lock);
	spin_lock_init(&s->irq_lock);
	mutex_init(&s->mutex);
}

/* Releases the lock that a call left held, and says whether there was one. */
static inline bool subject_unlock(struct subject *s)
{
	if (spin_is_locked(&s->lock))
		spin_unlock(&s->lock);
	else if (spin_is_locked(&s->irq_lock))
		spin_unlock_irqrestore(&s->irq_lock, s->flags);
	else if (mutex_is_locked(&s->mutex))
		mutex_unlock(&s->mutex);
	else
		return false;
	return true;
}

#endif /* SUBJECT_H */
