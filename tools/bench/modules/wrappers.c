// SPDX-License-Identifier: GPL-2.0
/* The C wrappers, paired by tag and by token. */

#include <linux/module.h>
#include <linux/slab.h>
#include <rdma/reftrace.h>

#include "bench.h"

struct object {
	refcount_t count;
	struct reftrace_token tokens[2];
};

static void *create(unsigned int index)
{
	struct object *object = kzalloc_obj(*object);

	if (object)
		reftrace_refcount_init(&object->count, 1, "bench", "life");
	return object;
}

static void destroy(void *data)
{
	struct object *object = data;

	if (reftrace_refcount_dec_and_test(&object->count, "life"))
		kfree(object);
}

static __always_inline void tagged_get(struct object *object, int site)
{
	if (site)
		reftrace_refcount_inc(&object->count, "second");
	else
		reftrace_refcount_inc(&object->count, "first");
}

static __always_inline void tagged_put(struct object *object, int site)
{
	if (site ? reftrace_refcount_dec_and_test(&object->count, "second") :
		   reftrace_refcount_dec_and_test(&object->count, "first"))
		kfree(object);
}

static __always_inline void token_get(struct object *object, int site)
{
	if (site)
		reftrace_refcount_inc(&object->count, &object->tokens[1]);
	else
		reftrace_refcount_inc(&object->count, &object->tokens[0]);
}

static __always_inline void token_put(struct object *object, int site)
{
	if (site ? reftrace_refcount_dec_and_test(&object->count, &object->tokens[1]) :
		   reftrace_refcount_dec_and_test(&object->count, &object->tokens[0]))
		kfree(object);
}

BENCH_SUBJECT(c_tagged, create, destroy, tagged_get, tagged_put);
BENCH_SUBJECT(c_token, create, destroy, token_get, token_put);

static struct bench_run *tagged, *token;

static int __init wrappers_init(void)
{
	int error;

	tagged = bench_add(&bench_c_tagged);
	token = bench_add(&bench_c_token);
	error = tagged && token ? bench_crowd_init() : -ENOMEM;
	if (error) {
		bench_remove(token);
		bench_remove(tagged);
	}
	return error;
}
module_init(wrappers_init);

static void __exit wrappers_exit(void)
{
	bench_crowd_exit();
	bench_remove(token);
	bench_remove(tagged);
}
module_exit(wrappers_exit);

MODULE_DESCRIPTION("Benchmarks of rdma_reftrace's C wrappers");
MODULE_LICENSE("GPL");
