// SPDX-License-Identifier: GPL-2.0
/* A library that plugin_host loads while it runs. It leaves a PD and an MR behind. */

#include "../verbs.h"

void plugin_start(void);

void plugin_start(void)
{
	make_mr(make_pd(open_device())); /* plugin */
	asm volatile("");
}
