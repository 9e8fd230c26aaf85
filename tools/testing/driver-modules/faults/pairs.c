// SPDX-License-Identifier: GPL-2.0
/* Healthy traffic from two CPUs at once. */

#include <linux/hrtimer.h>
#include <linux/sched.h>
#include <linux/workqueue.h>

#include "faults.h"

#define BATCH 50
#define PERIOD ms_to_ktime(2)

struct runner {
	struct work_struct work;
	u64 n;
};

static void on_two_cpus(work_func_t run, u64 n)
{
	struct runner runners[2];

	for (int cpu = 0; cpu < ARRAY_SIZE(runners); cpu++) {
		runners[cpu].n = n;
		INIT_WORK_ONSTACK(&runners[cpu].work, run);
		queue_work_on(cpu, system_long_wq, &runners[cpu].work);
	}
	for (int cpu = 0; cpu < ARRAY_SIZE(runners); cpu++) {
		flush_work(&runners[cpu].work);
		destroy_work_on_stack(&runners[cpu].work);
	}
}

static enum hrtimer_restart in_interrupt_pairs(struct hrtimer *timer)
{
	struct reftrace_token token;

	for (int i = 0; i < BATCH; i++) {
		if (in_hardirq()) {
			reftrace_kref_get(&conn, "irq");
			reftrace_kref_put(&conn, conn_release, "irq");
			reftrace_counter_inc(faults, hardirq_pairs);
		} else {
			reftrace_kref_get(&conn, &token);
			reftrace_kref_put(&conn, conn_release, &token);
			reftrace_counter_inc(faults, softirq_pairs);
		}
	}
	return HRTIMER_NORESTART;
}

/* The task arms the timers, so that they cannot starve it on a slow machine. */
static void make_pairs(struct work_struct *work)
{
	static const enum hrtimer_mode modes[] = {
		HRTIMER_MODE_REL_PINNED_HARD, HRTIMER_MODE_REL_PINNED_SOFT
	};
	u64 n = container_of(work, struct runner, work)->n;
	struct hrtimer timers[ARRAY_SIZE(modes)];

	for (int i = 0; i < ARRAY_SIZE(modes); i++)
		hrtimer_setup_on_stack(&timers[i], in_interrupt_pairs, CLOCK_MONOTONIC, modes[i]);

	for (u64 done = 0; done < n; done++) {
		struct reftrace_token token;

		reftrace_kref_get(&conn, &token, "io");
		reftrace_kref_put(&conn, conn_release, &token, "io");
		reftrace_counter_inc(faults, task_pairs);
		if (done % 1000)
			continue;
		for (int i = 0; i < ARRAY_SIZE(modes); i++)
			if (!hrtimer_active(&timers[i]))
				hrtimer_start(&timers[i], PERIOD, modes[i]);
		cond_resched();
	}

	for (int i = 0; i < ARRAY_SIZE(modes); i++) {
		hrtimer_cancel(&timers[i]);
		destroy_hrtimer_on_stack(&timers[i]);
	}
}

/* Makes @n pairs on the conn in task context, and more in the interrupts that fall among them. */
int pairs(u64 n)
{
	on_two_cpus(make_pairs, n / 2);
	return 0;
}

static void live_and_die(struct work_struct *work)
{
	struct reftrace_token token;
	struct kref ref;
	atomic_t busy;

	for (u64 i = container_of(work, struct runner, work)->n; i; i--) {
		reftrace_kref_init(&ref, "churned");
		reftrace_atomic_init(&busy, 0, "busy");
		reftrace_kref_get(&ref, &token);
		reftrace_atomic_inc(&busy, "io");
		cond_resched();
		reftrace_kref_get(&ref, "io");
		reftrace_kref_put(&ref, conn_release, &token);
		reftrace_atomic_dec(&busy, "io");
		reftrace_kref_put(&ref, conn_release, "io");
		reftrace_destroy(&busy);
		reftrace_kref_put(&ref, conn_release);
		reftrace_counter_inc(faults, lives);
	}
}

/* Makes, uses and ends @n objects on each CPU, one after another at one address. */
int churn(u64 n)
{
	on_two_cpus(live_and_die, n);
	return 0;
}

static void add_bytes(struct work_struct *work)
{
	for (u64 i = container_of(work, struct runner, work)->n; i; i--)
		reftrace_counter_add(faults, bytes, 65537);
}

/* Adds 65537 to a counter, @n times on each CPU. */
int count_bytes(u64 n)
{
	on_two_cpus(add_bytes, n);
	return 0;
}
