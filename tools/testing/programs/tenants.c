// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: tenants COUNT [CGROUP-FOLDER]
 *
 * Runs COUNT jobs, one after another. Each frees its PD too early, is refused, and
 * then tidies up. With a folder, each has a cgroup of its own there.
 */

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "verbs.h"

static void join(const char *cgroup)
{
	int folder = open(cgroup, O_DIRECTORY);

	if (write(openat(folder, "cgroup.procs", O_WRONLY), "0", 1) != 1)
		err(2, "cannot enter %s", cgroup);
}

static int job(void)
{
	struct ibv_pd *pd = make_pd(open_device());
	struct ibv_mr *mr = make_mr(pd);

	return ibv_dealloc_pd(pd) != EBUSY || ibv_dereg_mr(mr) || ibv_dealloc_pd(pd);
}

int main(int argc, char **argv)
{
	char cgroup[PATH_MAX];
	int status;

	if (argc != 2 && argc != 3)
		errx(2, "usage: tenants COUNT [CGROUP-FOLDER]");
	/* The jobs inherit the providers, which are slow to load. */
	ibv_get_device_list(NULL);
	for (long count = atol(argv[1]); count > 0; count--) {
		snprintf(cgroup, sizeof(cgroup), "%s/job%ld", argv[2] ?: "", count);
		if (argv[2] && mkdir(cgroup, 0755))
			err(2, "cannot make %s", cgroup);
		if (!fork()) {
			if (argv[2])
				join(cgroup);
			_exit(job());
		}
		if (wait(&status) < 0 || status || (argv[2] && rmdir(cgroup)))
			errx(2, "a job failed");
	}
	return 0;
}
