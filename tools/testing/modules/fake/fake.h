/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FAKE_H
#define FAKE_H

#include <rdma/ib_verbs.h>

/* For a verb whose prototype differs between kernels, only in arguments that it does not use. */
#define ANY_KERNEL(verb) ((void *)(verb))

extern const struct ib_device_ops fake_verbs;

/* The parameters that make verbs awkward. main.c describes them. */
extern bool one_qp_number, gpu_memory;
extern unsigned int slow_ms;

/* Waits for as long as @verb is blocked. */
void ask_firmware(const char *verb);

int set_up_ports(struct ib_device *dev);

#endif
