// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: plugin_host LIBRARY [--wait]
 *
 * Runs a plugin in a second thread, unloads it, and stays. With --wait, it first
 * says "ready" and waits for SIGUSR1, and keeps the plugin.
 */

#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

typedef void plugin_fn(void);

static void *run_plugin(void *library)
{
	plugin_fn *start = dlsym(library, "plugin_start");

	start(); /* thread */
	return NULL;
}

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

int main(int argc, char **argv)
{
	void *library = dlopen(argv[1], RTLD_NOW);
	pthread_t thread;
	sigset_t go;
	int signal;

	if (!library)
		errx(2, "%s", dlerror());
	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	if (argc > 2) {
		say_ready();
		sigwait(&go, &signal);
	}
	if (pthread_create(&thread, NULL, run_plugin, library) || pthread_join(thread, NULL))
		errx(2, "cannot run the thread");
	if (argc == 2) {
		dlclose(library);
		say_ready();
	}
	pause();
}
