// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: workload WORK MILLISECONDS [ARGUMENT]
 *
 * Repeats an operation for at least that long, after one burst to warm up. Prints the operations
 * in all, those that were timed, and the nanoseconds for which the CPU was busy with the timed
 * ones, whichever task it ran. The tables that end lives.c and traffic.c list each WORK.
 * RDMA_DEV and ADDRESS pick the device.
 */

#include <sched.h>
#include <time.h>

#include "../modules/marks.h"
#include "workload.h"

#define BURST 50
/* Time for the work that the last operations have deferred, such as RCU's callbacks. */
#define DRAIN_US 100000

const char *argument;

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* A clock that stands still while the CPU is idle. */
static long long busy_time(void)
{
	FILE *file = need(fopen("/sys/kernel/debug/bench/busy_ns", "r"), "busy clock");
	long long time;

	check(fscanf(file, "%lld", &time) == 1 ? 0 : EIO, "read the busy clock");
	fclose(file);
	return time;
}

/* Keeps the model of mlx5_1 from sleeping between looks at its queues, if the guest has one. */
static void hurry_adapter(bool on)
{
	FILE *file = fopen("/sys/module/fake_connectx/parameters/busy", "w");

	if (file)
		check(fputs(on ? "1" : "-1", file) < 0 ? -1 : fclose(file), "set the adapter's pace");
}

/* The kernel's workers have our real-time priority, so they run only when we sleep or yield. */
static long burst(const struct work *work)
{
	for (int left = work->objects ? 1 : BURST; left; left--)
		work->operation();
	sched_yield();
	return work->objects ?: BURST;
}

static const struct work *find(const struct work *table, const char *name)
{
	for (; table->name; table++)
		if (!strcmp(table->name, name))
			return table;
	return NULL;
}

int main(int argc, char **argv)
{
	const struct work *work = argc < 3 ? NULL : find(lives, argv[1]) ?: find(traffic, argv[1]);
	long long start, end;
	long warm, timed = 0;

	if (!work)
		errx(2, "usage: workload WORK MILLISECONDS [ARGUMENT]");
	argument = argv[3];
	hurry_adapter(true);
	work->prepare();
	warm = burst(work);

	end = now() + atol(argv[2]) * 1000000;
	start = busy_time();
	mark(MARK_START);
	while (now() < end)
		timed += burst(work);
	hurry_adapter(false);
	usleep(DRAIN_US);
	mark(MARK_STOP);
	printf("%ld %ld %lld\n", warm + timed, timed, busy_time() - start);
	return 0;
}
