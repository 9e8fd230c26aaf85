/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BENCH_H
#define BENCH_H

#include <linux/types.h>

/**
 * struct bench_subject - one way to take and drop a reference
 * @name: its folder in debugfs
 * @create: makes object 0 or 1, or returns NULL
 * @destroy: frees one
 * @get: two call sites, each of which holds at most one reference on an object
 * @put: the two that undo them
 *
 * handles.rs has the same layout.
 */
struct bench_subject {
	const char *name;
	void *(*create)(unsigned int index);
	void (*destroy)(void *object);
	void (*get[2])(void *object);
	void (*put[2])(void *object);
};

/* Defines a subject from inline functions that take an object and the number of a site. */
#define BENCH_SUBJECT(id, create_fn, destroy_fn, get_fn, put_fn)			\
	static void bench_##id##_get0(void *object) { get_fn(object, 0); }		\
	static void bench_##id##_get1(void *object) { get_fn(object, 1); }		\
	static void bench_##id##_put0(void *object) { put_fn(object, 0); }		\
	static void bench_##id##_put1(void *object) { put_fn(object, 1); }		\
	const struct bench_subject bench_##id = {					\
		.name = #id,								\
		.create = create_fn,							\
		.destroy = destroy_fn,							\
		.get = { bench_##id##_get0, bench_##id##_get1 },			\
		.put = { bench_##id##_put0, bench_##id##_put1 },			\
	}

extern const struct bench_subject bench_bare, bench_ftrace_event, bench_ref_tracker, bench_gid;
extern const struct bench_subject bench_c_tagged, bench_c_token;
extern struct dentry *bench_dir;

struct bench_run *bench_add(const struct bench_subject *subject);
void bench_remove(struct bench_run *run);

struct ib_device *bench_get_device(void);

void bench_client_init(void);
void bench_latency_init(void);
void bench_latency_exit(void);
int bench_crowd_init(void);
void bench_crowd_exit(void);

#endif
