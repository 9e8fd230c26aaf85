// SPDX-License-Identifier: GPL-2.0
/* The doorbell page that each context of fake0 can map. */

#include <linux/mm.h>
#include <linux/module.h>

#include "fake.h"

int fake_alloc_context(struct ib_ucontext *ib, struct ib_udata *udata)
{
	struct fake_context *context = container_of(ib, struct fake_context, ib);
	int err;

	context->doorbell = kzalloc_obj(*context->doorbell);
	if (!context->doorbell)
		return -ENOMEM;
	err = rdma_user_mmap_entry_insert_range(ib, context->doorbell, PAGE_SIZE, 0, 1);
	if (err)
		kfree(context->doorbell);
	return err;
}

void fake_dealloc_context(struct ib_ucontext *ib)
{
	if (!forgets("doorbell"))
		rdma_user_mmap_entry_remove(container_of(ib, struct fake_context, ib)->doorbell);
}

void fake_free_mapping(struct rdma_user_mmap_entry *entry)
{
	kfree(entry);
}

/* It refuses to map the page for writing. */
int fake_mmap(struct ib_ucontext *ib, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(ib, vma);
	int err = -EPERM;

	if (!entry)
		return -EINVAL;
	if (!(vma->vm_flags & VM_WRITE))
		err = rdma_user_mmap_io(ib, vma, page_to_pfn(ZERO_PAGE(0)), PAGE_SIZE,
					vma->vm_page_prot, entry);
	else if (forgets("lookup"))
		return err;
	rdma_user_mmap_entry_put(entry);
	return err;
}
