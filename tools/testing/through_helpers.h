/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One caller that leaks and ten that do not, which all take and drop their references
 * through the same one, two or three helpers. The includer defines struct reference,
 * take_now(), drop_now() and lose().
 */
#ifndef _TESTING_THROUGH_HELPERS_H
#define _TESTING_THROUGH_HELPERS_H

#include <linux/module.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

static unsigned int helpers = 1;
module_param(helpers, uint, 0644);
MODULE_PARM_DESC(helpers, "How many helpers a reference is taken through, from 1 to 3");

/* Each caller stores its own number here, which keeps compilers from merging them. */
static int last_caller;

#define HELPER(name, inner)				\
static noinline void name(struct reference *reference)	\
{							\
	inner(reference);				\
	barrier();					\
}

HELPER(take_1, take_now)
HELPER(take_2, take_1)
HELPER(take_3, take_2)
HELPER(drop_1, drop_now)
HELPER(drop_2, drop_1)
HELPER(drop_3, drop_2)

#define THROUGH(verb, reference) ({			\
	if (helpers == 1)				\
		verb##_1(reference);			\
	else if (helpers == 2)				\
		verb##_2(reference);			\
	else						\
		verb##_3(reference);			\
	barrier();					\
})

struct holder {
	struct llist_node node;
	struct work_struct work;
	struct reference reference;
};

static LLIST_HEAD(holders);

#define USES_BRIEFLY(number)				\
static noinline void use_##number(void)			\
{							\
	struct reference reference;			\
							\
	THROUGH(take, &reference);			\
	WRITE_ONCE(last_caller, number);		\
	THROUGH(drop, &reference);			\
}

#define HANDS_TO_WORKER(number)						\
static void finish_##number(struct work_struct *work)			\
{									\
	THROUGH(drop, &container_of(work, struct holder, work)->reference);	\
	WRITE_ONCE(last_caller, -(number));				\
}									\
									\
static noinline void start_##number(struct holder *holder)		\
{									\
	THROUGH(take, &holder->reference);				\
	INIT_WORK(&holder->work, finish_##number);			\
	schedule_work(&holder->work);					\
}

#define HOLDS_ON(number)						\
static noinline void hold_##number(void)				\
{									\
	struct holder *holder = kzalloc(sizeof(*holder), GFP_KERNEL | __GFP_NOFAIL);	\
									\
	THROUGH(take, &holder->reference);				\
	WRITE_ONCE(last_caller, number);				\
	llist_add(&holder->node, &holders);				\
}

USES_BRIEFLY(1)
USES_BRIEFLY(2)
USES_BRIEFLY(3)
USES_BRIEFLY(4)
HANDS_TO_WORKER(5)
HANDS_TO_WORKER(6)
HANDS_TO_WORKER(7)
HOLDS_ON(8)
HOLDS_ON(9)
HOLDS_ON(10)

/* The fault: the return for an error skips the drop. */
static noinline void keep_on_error(bool fails)
{
	struct reference reference;

	THROUGH(take, &reference);
	if (fails && !fixed) {
		lose(&reference);
		return;
	}
	THROUGH(drop, &reference);
}

static noinline void drop_holders(void)
{
	struct holder *holder, *next;

	llist_for_each_entry_safe(holder, next, llist_del_all(&holders), node) {
		THROUGH(drop, &holder->reference);
		kfree(holder);
	}
}

/* The workers' references overlap with the others. One of the faulty caller's is lost. */
static noinline void run_callers(unsigned int rounds, unsigned int faulty_rounds)
{
	struct holder *work = kcalloc(3, sizeof(*work), GFP_KERNEL | __GFP_NOFAIL);

	for (unsigned int round = 0; round < rounds; round++) {
		start_5(&work[0]);
		use_1();
		start_6(&work[1]);
		use_2();
		if (round < faulty_rounds)
			keep_on_error(round == faulty_rounds / 2);
		use_3();
		start_7(&work[2]);
		use_4();
		for (int i = 0; i < 3; i++)
			flush_work(&work[i].work);
	}
	kfree(work);
}

/* Some hold on from before the fault, and some from after it, until drop_holders(). */
static noinline void leak_among_callers(unsigned int faulty_rounds, unsigned int holds)
{
	for (int round = 0; round < 2; round++) {
		if (round)
			run_callers(40, faulty_rounds);
		for (int i = 0; i < holds; i++) {
			hold_8();
			hold_9();
			hold_10();
		}
	}
}

#endif /* _TESTING_THROUGH_HELPERS_H */
