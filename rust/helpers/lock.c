// SPDX-License-Identifier: GPL-2.0
/* Spinlocks, mutexes and RCU. */

#include <linux/mutex.h>
#include <linux/rcupdate.h>
#include <linux/slab.h>
#include <linux/spinlock.h>

#include "glue.h"

static_assert(sizeof(raw_spinlock_t) <= sizeof(struct rr_lock));

void rr_lock_init(struct rr_lock *lock, unsigned int class)
{
	static const char *const names[RR_LOCK_CLASSES] __maybe_unused = {
		"reftrace_counts", "reftrace_waits", "reftrace_findings", "reftrace_graph",
		"reftrace_leaf",
	};
	static struct lock_class_key keys[RR_LOCK_CLASSES] __maybe_unused;
	raw_spinlock_t *raw = (raw_spinlock_t *)lock;

	raw_spin_lock_init(raw);
	lockdep_set_class_and_name(raw, &keys[class], names[class]);
}

unsigned long rr_lock(struct rr_lock *lock)
{
	unsigned long flags;

	raw_spin_lock_irqsave((raw_spinlock_t *)lock, flags);
	return flags;
}

bool rr_try_lock(struct rr_lock *lock, unsigned long *flags)
{
	return raw_spin_trylock_irqsave((raw_spinlock_t *)lock, *flags);
}

void rr_unlock(struct rr_lock *lock, unsigned long flags)
{
	raw_spin_unlock_irqrestore((raw_spinlock_t *)lock, flags);
}

#ifdef CONFIG_DEBUG_LOCK_ALLOC
void rr_note_object_lock(bool taken)
{
	static struct lock_class_key key;
	static struct lockdep_map map = {
		.name = "reftrace_object",
		.key = &key,
		.wait_type_inner = LD_WAIT_SPIN,
	};

	if (taken)
		spin_acquire(&map, 0, 0, _RET_IP_);
	else
		spin_release(&map, _RET_IP_);
}
#endif

/* One turn of the wait for an object's lock. @word is for the reader of crash dumps. */
void rr_spin(const void *word)
{
	cpu_relax();
}

struct mutex *rr_mutex_new(unsigned int class)
{
	static const char *const names[RR_MUTEX_CLASSES] = {
		"reftrace_hooks", "reftrace_groups", "reftrace_backlog", "reftrace_suspects",
		"reftrace_tracking", "reftrace_sleepers", "reftrace_providers",
	};
	static struct lock_class_key keys[RR_MUTEX_CLASSES];
	struct mutex *mutex = kmalloc(sizeof(*mutex), GFP_KERNEL);

	if (mutex)
		__mutex_init(mutex, names[class], &keys[class]);
	return mutex;
}

void rr_mutex_free(struct mutex *mutex)
{
	mutex_destroy(mutex);
	kfree(mutex);
}

void rr_mutex_lock(struct mutex *mutex)
{
	mutex_lock(mutex);
}

bool rr_mutex_try_lock(struct mutex *mutex)
{
	return mutex_trylock(mutex);
}

void rr_mutex_unlock(struct mutex *mutex)
{
	mutex_unlock(mutex);
}

void rr_rcu_lock(void)
{
	rcu_read_lock();
}

void rr_rcu_unlock(void)
{
	rcu_read_unlock();
}

/* Handlers run with preemption off, which RCU waits for. */
void rr_wait_for_handlers(void)
{
	synchronize_rcu();
}

/* Where tasks cannot be preempted, this is synchronize_rcu(). */
void rr_wait_for_tasks(void)
{
#ifdef CONFIG_TASKS_RCU
	synchronize_rcu_tasks();
#else
	synchronize_rcu();
#endif
}
