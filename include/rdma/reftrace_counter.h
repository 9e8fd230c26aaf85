/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Named 64-bit per-CPU counters.
 * Drivers include <rdma/reftrace.h>.
 */
#ifndef _RDMA_REFTRACE_COUNTER_H
#define _RDMA_REFTRACE_COUNTER_H

#include <linux/build_bug.h>
#include <linux/init.h>
#include <linux/percpu.h>
#include <linux/stddef.h>
#include <linux/string.h>
#include <rdma/reftrace_site.h>

#define __reftrace_counter_field(name) u64 name;
#define __reftrace_counter_name(name) " " #name
#define __reftrace_counter_id(group, name) (offsetof(struct group##_counters, name) / sizeof(u64))
#define __reftrace_counters_in(group) (sizeof(struct group##_counters) / sizeof(u64))
#define __reftrace_group(group) (&__reftrace_counters_of_##group)

/**
 * REFTRACE_DECLARE_COUNTERS() - declare a group of counters, in a header if need be
 * @group: the group's name, an identifier
 * @list: a macro that applies its argument to each counter's name
 *
 * This also declares ``struct <group>_counters``, with a u64 for each counter::
 *
 *	#define MY_COUNTERS(X) X(sends) X(retries)
 *	REFTRACE_DECLARE_COUNTERS(my_ulp, MY_COUNTERS);
 *	REFTRACE_DEFINE_COUNTERS(my_ulp, MY_COUNTERS);
 */
#define REFTRACE_DECLARE_COUNTERS(group, list) \
	struct group##_counters { list(__reftrace_counter_field) }; \
	extern struct reftrace_counter_group __reftrace_counters_of_##group

/**
 * REFTRACE_DEFINE_COUNTERS() - define a declared group, in one file of the module
 * @group: the group
 * @list: the macro that it was declared with
 */
#ifdef REFTRACE_DISABLE
#define REFTRACE_DEFINE_COUNTERS(group, list) \
	static_assert(__reftrace_counters_in(group), list(__reftrace_counter_name))
#else
#define REFTRACE_DEFINE_COUNTERS(group, list)					\
	struct reftrace_counter_group __reftrace_counters_of_##group = {	\
		.name = __reftrace_text(#group),				\
		.counters = { &(list(__reftrace_counter_name))[1],		\
			      sizeof(list(__reftrace_counter_name)) - 2 },	\
	}
#endif

static __always_inline __must_check int
__reftrace_do_register(struct reftrace_counter_group *group)
{
	return __REFTRACE_BUILT ? __reftrace_counters_register(group, THIS_MODULE) : 0;
}

/**
 * reftrace_counters_register() - start counting
 * @group: the group
 *
 * The group goes away when the module unloads, or fails to load. A second call
 * changes nothing. May sleep.
 *
 * Return: 0, -EEXIST if another group has the same name, -EINVAL if this one has
 * more than 1024 counters, or another negative errno.
 */
#define reftrace_counters_register(group) \
	__reftrace_do_register(__reftrace_group(group))

static __always_inline void
__reftrace_do_count(struct reftrace_counter_group *group, u32 id, u64 amount)
{
	u64 __percpu *values = __REFTRACE_BUILT ? READ_ONCE(group->values) : NULL;

	if (likely(values))
		this_cpu_add(values[id], amount);
}

/**
 * reftrace_counter_add() - add to a counter, in any context
 * @group: the group
 * @name: the counter
 * @amount: how much
 *
 * Nothing is counted before the group is registered.
 */
#define reftrace_counter_add(group, name, amount) \
	__reftrace_do_count(__reftrace_group(group), __reftrace_counter_id(group, name), amount)

/**
 * reftrace_counter_inc() - add one to a counter, in any context
 * @group: the group
 * @name: the counter
 */
#define reftrace_counter_inc(group, name) \
	reftrace_counter_add(group, name, 1)

static __always_inline void
__reftrace_do_read(struct reftrace_counter_group *group, u32 first, u32 number, void *values)
{
	memset(values, 0, number * sizeof(u64));
	if (__REFTRACE_BUILT)
		__reftrace_counters_read(group, first, number, values);
}

static __always_inline u64
__reftrace_do_read_one(struct reftrace_counter_group *group, u32 id)
{
	u64 value;

	__reftrace_do_read(group, id, 1, &value);
	return value;
}

/**
 * reftrace_counter_read() - read one counter; may sleep
 * @group: the group
 * @name: the counter
 *
 * Return: its sum over all CPUs, or 0 with ``REFTRACE_DISABLE``.
 */
#define reftrace_counter_read(group, name) \
	__reftrace_do_read_one(__reftrace_group(group), __reftrace_counter_id(group, name))

/**
 * reftrace_counters_read() - read every counter; may sleep
 * @group: the group
 * @values: the ``struct <group>_counters`` to fill
 */
#define reftrace_counters_read(group, values)					\
do {										\
	struct group##_counters *__reftrace_values = (values);			\
										\
	__reftrace_do_read(__reftrace_group(group), 0,				\
			   __reftrace_counters_in(group), __reftrace_values);	\
} while (0)

static __always_inline void
__reftrace_do_dump(struct reftrace_counter_group *group, u32 first, u32 number)
{
	if (__REFTRACE_BUILT)
		__reftrace_counters_dump(group, first, number);
}

/**
 * reftrace_counter_dump() - print one counter to the kernel log; may sleep
 * @group: the group
 * @name: the counter
 */
#define reftrace_counter_dump(group, name) \
	__reftrace_do_dump(__reftrace_group(group), __reftrace_counter_id(group, name), 1)

/**
 * reftrace_counters_dump() - print every counter to the kernel log; may sleep
 * @group: the group
 */
#define reftrace_counters_dump(group) \
	__reftrace_do_dump(__reftrace_group(group), 0, __reftrace_counters_in(group))

static __always_inline void
__reftrace_do_reset(struct reftrace_counter_group *group)
{
	if (__REFTRACE_BUILT)
		__reftrace_counters_reset(group);
}

/**
 * reftrace_counters_reset() - start every counter again from zero; may sleep
 * @group: the group
 */
#define reftrace_counters_reset(group) \
	__reftrace_do_reset(__reftrace_group(group))

#endif /* _RDMA_REFTRACE_COUNTER_H */
