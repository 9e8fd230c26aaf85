// SPDX-License-Identifier: GPL-2.0
/* Correct uses of counts that are hard to follow. */

#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/in.h>
#include <linux/kthread.h>
#include <linux/sched/task.h>
#include <net/sock.h>

#include "counting.h"

#define RACE_MS 3000

static DEFINE_SPINLOCK(lock);
static refcount_t contested = REFCOUNT_INIT(1);
static atomic_long_t rounds, interrupts;

/* Each kind of instruction is in it: an xadd up, a cmpxchg, an xadd of several, and an xadd down. */
static visible void contest(void)
{
	refcount_inc(&contested);
	WARN_ON(!refcount_inc_not_zero(&contested));
	WARN_ON(refcount_sub_and_test(2, &contested));
	atomic_long_inc(&rounds);
}

static enum hrtimer_restart interrupt(struct hrtimer *timer)
{
	contest();
	atomic_long_inc(&interrupts);
	hrtimer_forward_now(timer, ms_to_ktime(1));
	return HRTIMER_RESTART;
}

static int racer(void *unused)
{
	while (!kthread_should_stop()) {
		contest();
		cond_resched();
	}
	return 0;
}

/* A thread on each of two CPUs, and a timer's interrupt. */
static int race(void)
{
	struct task_struct *racers[2];
	struct hrtimer timer;

	hrtimer_setup_on_stack(&timer, interrupt, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	hrtimer_start(&timer, ms_to_ktime(1), HRTIMER_MODE_REL_HARD);
	for (int cpu = 0; cpu < ARRAY_SIZE(racers); cpu++) {
		racers[cpu] = kthread_create(racer, NULL, "racer/%d", cpu);
		kthread_bind(racers[cpu], cpu);
		wake_up_process(racers[cpu]);
	}
	msleep(RACE_MS);
	for (int cpu = 0; cpu < ARRAY_SIZE(racers); cpu++)
		kthread_stop(racers[cpu]);
	hrtimer_cancel(&timer);
	destroy_hrtimer_on_stack(&timer);
	pr_info("rounds=%ld interrupts=%ld\n", atomic_long_xchg(&rounds, 0),
		atomic_long_xchg(&interrupts, 0));
	return refcount_read(&contested) == 1 ? 0 : -EIO;
}

/* A count that changes as often as a request's does. */
static int hot_count(void)
{
	contest();
	return 0;
}

/* Its life ends in one of the kernel's functions, and not in inline code. */
static visible int put_under_lock(void)
{
	static refcount_t count;

	refcount_set(&count, 1);
	refcount_inc(&count);
	WARN_ON(refcount_dec_and_lock(&count, &lock));
	if (refcount_dec_and_lock(&count, &lock))
		spin_unlock(&lock);
	return 0;
}

/* It is freed with its first reference still in it. */
static visible int free_unreleased(void)
{
	refcount_t *count = kmalloc(sizeof(*count), GFP_KERNEL | __GFP_NOFAIL);

	refcount_set(count, 1);
	refcount_inc(count);
	refcount_dec(count);
	memzero_explicit(count, sizeof(*count));
	kfree(count);
	return 0;
}

static int idler(void *unused)
{
	return 0;
}

/* Other subsystems take and drop references on each of these, and some outlive this module. */
static visible int borrow_others(void)
{
	struct sk_buff *skb = alloc_skb(64, GFP_KERNEL | __GFP_NOFAIL);
	struct task_struct *task = kthread_create(idler, NULL, "idler");
	struct socket *socket;
	struct sock *sk;

	consume_skb(skb_get(skb));
	consume_skb(skb);
	put_net(get_net(&init_net));
	put_task_struct(get_task_struct(current));
	if (IS_ERR(task) || sock_create_kern(&init_net, AF_INET, SOCK_DGRAM, 0, &socket))
		return -ENOMEM;
	get_task_struct(task);
	kthread_stop(task);
	msleep(20);
	put_task_struct(task);

	sk = socket->sk;
	sock_hold(sk);
	sock_release(socket);
	sock_put(sk);
	/* The reference is handed over, and stays until the guest goes. */
	get_net(&init_net);
	get_task_struct(&init_task);
	return 0;
}

const struct scenario correct_scenarios[] = {
	SCENARIO(race),
	SCENARIO(hot_count),
	SCENARIO(put_under_lock),
	SCENARIO(free_unreleased),
	SCENARIO(borrow_others),
	{}
};
