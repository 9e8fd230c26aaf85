/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FAKE_H
#define FAKE_H

#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

/* For a verb whose prototype differs between kernels, only in arguments that it does not use. */
#define ANY_KERNEL(verb) ((void *)(verb))

extern const struct ib_device_ops fake_verbs;
extern const struct uapi_definition fake_own_objects[];

/* The parameters that make verbs awkward. main.c describes them. */
extern bool one_qp_number, hides_qps;
extern unsigned int slow_ms;

bool is_blocked(const char *verb);

/* Waits for as long as @verb is blocked. Returns the error that it is to fail with, or zero. */
int ask_firmware(const char *verb);

int set_up_ports(struct ib_device *dev);

#endif
