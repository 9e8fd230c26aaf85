/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Messages that go to the history and, when asked, to the kernel log.
 * Drivers include <rdma/reftrace.h>.
 */
#ifndef _RDMA_REFTRACE_MESSAGE_H
#define _RDMA_REFTRACE_MESSAGE_H

#include <linux/build_bug.h>
#include <linux/printk.h>
#include <rdma/reftrace_object.h>

/* Checks a message's arguments, and leaves nothing. */
#define __reftrace_check(category, key, fmt, ...)					\
do {											\
	static_assert((unsigned int)(category) < REFTRACE_NR_CATEGORIES);		\
	(void)sizeof(key);								\
	no_printk(fmt, ##__VA_ARGS__);							\
} while (0)

/*
 * Moves the error path out of line, our test included, as a call to printk()
 * would. Only a call to a cold function does that in GCC, so this is one that
 * lasts until the paths have been weighed. It is never made, and so not defined.
 */
__cold __attribute_const__ int __reftrace_never_called(void);

#define __reftrace_cold_path()								\
do {											\
	if (__builtin_constant_p(__reftrace_never_called()))				\
		barrier();								\
} while (0)

/*
 * The record holds no pointer and no padding, and the function's name is found
 * from the return address, which the barrier keeps from being lost to a tail call.
 */
#ifdef REFTRACE_DISABLE
#define __reftrace_emit(...) do { } while (0)
#else
#define __reftrace_emit(print, category, level, fmt, ...)				\
do {											\
	static const struct {								\
		struct reftrace_message head;						\
		char format[sizeof(fmt)];						\
	} __reftrace_record __aligned(1) = {						\
		{ (category) << 3 | (level), __LINE__ & 0xff, __LINE__ >> 8 & 0xff },	\
		fmt,									\
	};										\
											\
	if ((level) == REFTRACE_ERROR)							\
		__reftrace_cold_path();							\
	if (__reftrace_admits(category, level)) {					\
		print(&__reftrace_record.head, ##__VA_ARGS__);				\
		barrier();								\
	}										\
} while (0)
#endif

#define __reftrace_say(category, level, fmt, ...)					\
do {											\
	__reftrace_check(category, NULL, fmt, ##__VA_ARGS__);				\
	__reftrace_emit(__reftrace_printf, category, level, fmt, ##__VA_ARGS__);	\
} while (0)

#define __reftrace_say_on(category, level, object, fmt, ...)				\
do {											\
	__reftrace_check(category, __reftrace_key(object), fmt, ##__VA_ARGS__);		\
	__reftrace_emit(__reftrace_printf_on, category, level, fmt,			\
			__reftrace_key(object), ##__VA_ARGS__);				\
} while (0)

#if defined(REFTRACE_DEBUG) && !defined(REFTRACE_DISABLE)
#define __reftrace_debug(category, fmt, ...)						\
do {											\
	if (static_branch_unlikely(&__reftrace_level_keys[REFTRACE_VERBOSE]))		\
		__reftrace_say(category, REFTRACE_VERBOSE, fmt, ##__VA_ARGS__);		\
} while (0)
#define __reftrace_debug_on(category, object, fmt, ...)					\
do {											\
	if (static_branch_unlikely(&__reftrace_level_keys[REFTRACE_VERBOSE]))		\
		__reftrace_say_on(category, REFTRACE_VERBOSE, object, fmt, ##__VA_ARGS__); \
} while (0)
#else
#define __reftrace_debug(category, fmt, ...) \
	__reftrace_check(category, NULL, fmt, ##__VA_ARGS__)
#define __reftrace_debug_on(category, object, fmt, ...) \
	__reftrace_check(category, __reftrace_key(object), fmt, ##__VA_ARGS__)
#endif

/**
 * reftrace_err() - record an error
 * @category: a constant of &enum reftrace_category
 * @fmt: a printf format, as a string literal; it needs no newline
 * @...: its arguments, evaluated only if the message is recorded
 *
 * It is in the history whenever @category is on, and in the kernel log as well
 * if ``debug_level`` is ``error`` or more. Text past 192 bytes is cut.
 */
#define reftrace_err(category, fmt, ...) \
	__reftrace_say(category, REFTRACE_ERROR, fmt, ##__VA_ARGS__)

/**
 * reftrace_err_on() - reftrace_err(), naming an object
 * @category: a constant of &enum reftrace_category
 * @object: the object that it is about
 * @fmt: a printf format, as a string literal; it needs no newline
 * @...: its arguments, evaluated only if the message is recorded
 */
#define reftrace_err_on(category, object, fmt, ...) \
	__reftrace_say_on(category, REFTRACE_ERROR, object, fmt, ##__VA_ARGS__)

/**
 * reftrace_warn() - record a warning, if ``debug_level`` is ``warn`` or more
 * @category: a constant of &enum reftrace_category
 * @fmt: a printf format, as a string literal; it needs no newline
 * @...: its arguments, evaluated only if the message is recorded
 */
#define reftrace_warn(category, fmt, ...) \
	__reftrace_say(category, REFTRACE_WARN, fmt, ##__VA_ARGS__)

/**
 * reftrace_warn_on() - reftrace_warn(), naming an object
 * @category: a constant of &enum reftrace_category
 * @object: the object that it is about
 * @fmt: a printf format, as a string literal; it needs no newline
 * @...: its arguments, evaluated only if the message is recorded
 */
#define reftrace_warn_on(category, object, fmt, ...) \
	__reftrace_say_on(category, REFTRACE_WARN, object, fmt, ##__VA_ARGS__)

/**
 * reftrace_info() - record a notice, if ``debug_level`` is ``info`` or more
 * @category: a constant of &enum reftrace_category
 * @fmt: a printf format, as a string literal; it needs no newline
 * @...: its arguments, evaluated only if the message is recorded
 */
#define reftrace_info(category, fmt, ...) \
	__reftrace_say(category, REFTRACE_INFO, fmt, ##__VA_ARGS__)

/**
 * reftrace_info_on() - reftrace_info(), naming an object
 * @category: a constant of &enum reftrace_category
 * @object: the object that it is about
 * @fmt: a printf format, as a string literal; it needs no newline
 * @...: its arguments, evaluated only if the message is recorded
 */
#define reftrace_info_on(category, object, fmt, ...) \
	__reftrace_say_on(category, REFTRACE_INFO, object, fmt, ##__VA_ARGS__)

/**
 * reftrace_dbg() - record a data-path message, if ``debug_level`` is ``debug``
 * @category: a constant of &enum reftrace_category
 * @fmt: a printf format, as a string literal; it needs no newline
 * @...: its arguments, evaluated only if the message is recorded
 *
 * Without ``REFTRACE_DEBUG`` its arguments are checked and it leaves no code or
 * text. With it, the cost while nobody listens is one no-op instruction.
 */
#define reftrace_dbg(category, fmt, ...) \
	__reftrace_debug(category, fmt, ##__VA_ARGS__)

/**
 * reftrace_dbg_on() - reftrace_dbg(), naming an object
 * @category: a constant of &enum reftrace_category
 * @object: the object that it is about
 * @fmt: a printf format, as a string literal; it needs no newline
 * @...: its arguments, evaluated only if the message is recorded
 */
#define reftrace_dbg_on(category, object, fmt, ...) \
	__reftrace_debug_on(category, object, fmt, ##__VA_ARGS__)

#endif /* _RDMA_REFTRACE_MESSAGE_H */
