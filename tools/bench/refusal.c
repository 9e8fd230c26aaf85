// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: refusal CHILDREN...
 *
 * Makes a PD for each argument, with that many MRs, and says "ready". For each line
 * "INDEX COUNT" that it then reads, it tries COUNT times to free that PD, and prints
 * the nanoseconds that this took.
 */

#include <time.h>

#include "verbs.h"

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	struct ibv_pd **pds = need(calloc(argc, sizeof(*pds)), "list of PDs");
	struct ibv_context *context = open_device();
	int index, count;

	setlinebuf(stdout);
	for (index = 0; index < argc - 1; index++) {
		pds[index] = make_pd(context);
		for (long children = atol(argv[index + 1]); children > 0; children--)
			make_mr(pds[index]);
	}
	puts("ready");
	while (scanf("%d %d", &index, &count) == 2 && index >= 0 && index < argc - 1) {
		long long start = now();

		while (count-- > 0)
			if (ibv_dealloc_pd(pds[index]) != EBUSY)
				errx(2, "a PD was not refused");
		printf("%lld\n", now() - start);
	}
	return 0;
}
