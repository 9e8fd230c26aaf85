// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: services pool|drip|paths|flood|refuse COUNT
 *        services thread|access
 *
 * Programs that go on until a signal ends them. Each says "ready" once it has begun.
 *
 * pool    always has COUNT MRs, and renews the oldest ten times a second
 * drip    leaks COUNT MRs, ten a second
 * paths   keeps COUNT MRs, each registered through a call path of its own
 * flood   has COUNT threads that register and deregister as fast as they can
 * refuse  frees a PD that has COUNT MRs, is refused, and tidies up at once
 * thread  has a thread that registers one MR, fails to register another, and ends
 * access  registers its MR again, with only the access changed
 */

#define _GNU_SOURCE
#include <pthread.h>

#include "verbs.h"

#define TENTH_OF_A_SECOND 100000

static struct ibv_pd *pd;

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

static struct ibv_mr **make_mrs(int count)
{
	struct ibv_mr **mrs = need(calloc(count, sizeof(*mrs)), "list");

	for (int i = 0; i < count; i++)
		mrs[i] = make_mr(pd);
	return mrs;
}

static void pool(int count)
{
	struct ibv_mr **mrs = make_mrs(count);

	say_ready();
	for (int oldest = 0;; oldest = (oldest + 1) % count) {
		ibv_dereg_mr(mrs[oldest]);
		mrs[oldest] = make_mr(pd);
		usleep(TENTH_OF_A_SECOND);
	}
}

static void drip(int count)
{
	say_ready();
	while (count--) {
		make_mr(pd);
		usleep(TENTH_OF_A_SECOND);
	}
	pause();
}

/* Each bit of the path picks one of two lines, and the barriers keep the calls apart. */
__attribute__((noipa)) static void descend(unsigned int path)
{
	if (path == 1) {
		make_mr(pd);
	} else if (path & 1) {
		descend(path / 2);
		asm volatile("# odd");
	} else {
		descend(path / 2);
		asm volatile("# even");
	}
}

static void paths(int count)
{
	for (int path = 1; path <= count; path++) {
		descend(path);
		usleep(1000);
	}
}

static void *churn(void *unused)
{
	for (;;)
		ibv_dereg_mr(make_mr(pd));
	return NULL;
}

static void flood(int count)
{
	pthread_t thread;

	while (count--)
		pthread_create(&thread, NULL, churn, NULL);
}

static void refuse(int count)
{
	struct ibv_mr **mrs = make_mrs(count);

	if (!ibv_dealloc_pd(pd))
		errx(2, "the PD was freed");
	while (count--)
		ibv_dereg_mr(mrs[count]);
	ibv_dealloc_pd(pd);
}

static void *register_in_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "helper");
	make_mr(pd);
	return ibv_reg_mr(pd, (void *)4096, 64, IBV_ACCESS_LOCAL_WRITE);
}

static void thread(int unused)
{
	pthread_t helper;

	pthread_create(&helper, NULL, register_in_thread, NULL);
	pthread_join(helper, NULL);
}

static void change_access(int unused)
{
	if (!register_again(make_mr(pd), IBV_REREG_MR_CHANGE_ACCESS, pd))
		err(2, "cannot register the MR again");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(int count);
	} modes[] = {
		{ "pool", pool }, { "drip", drip }, { "paths", paths }, { "flood", flood },
		{ "refuse", refuse }, { "thread", thread }, { "access", change_access }, {},
	};

	for (int i = 0; argc > 1 && modes[i].name; i++) {
		if (!strcmp(argv[1], modes[i].name)) {
			pd = make_pd(open_device());
			modes[i].run(argc > 2 ? atoi(argv[2]) : 1);
			hold();
		}
	}
	errx(2, "usage: services pool|drip|paths|flood|refuse COUNT, or services thread|access");
}
