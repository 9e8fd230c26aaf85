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

/* Whether the planted fault is on that fails to release a "umem", a "doorbell" or a "lookup". */
bool forgets(const char *resource);

struct fake_context {
	struct ib_ucontext ib;
	struct rdma_user_mmap_entry *doorbell;
};

int fake_alloc_context(struct ib_ucontext *context, struct ib_udata *udata);
void fake_dealloc_context(struct ib_ucontext *context);
int fake_mmap(struct ib_ucontext *context, struct vm_area_struct *vma);
void fake_free_mapping(struct rdma_user_mmap_entry *entry);

int set_up_ports(struct ib_device *dev);

#endif
