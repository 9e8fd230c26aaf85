// SPDX-License-Identifier: GPL-2.0
/*
 * The RDMA device fake0, whose verbs succeed and do nothing. Unlike Soft-RoCE
 * it has XRCDs and WQs, frees a PD that is in use, and posts any length at once.
 *
 * Its parameters make it as awkward as real adapters are. Documentation/testing.rst
 * says whose behaviour each one copies.
 */

#include <linux/delay.h>
#include <linux/module.h>

#include "fake.h"

struct fake_hca {
	struct ib_device ib;
	struct ib_pd *pd;
	struct ib_cq *cq;
};

static struct fake_hca *hca;

static bool disassociates;
module_param(disassociates, bool, 0444);
MODULE_PARM_DESC(disassociates, "Cut processes off at removal, as a move between namespaces needs");

static char blocks[16];
module_param_string(blocks, blocks, sizeof(blocks), 0644);
MODULE_PARM_DESC(blocks, "create_qp, modify_qp, destroy_qp or dereg_mr hangs until this changes");

static char forgotten[16];
module_param_string(forgets, forgotten, sizeof(forgotten), 0644);
MODULE_PARM_DESC(forgets, "A planted fault: a umem, a doorbell or a lookup is not released");

unsigned int slow_ms;
module_param(slow_ms, uint, 0644);
MODULE_PARM_DESC(slow_ms, "How long create_qp and dereg_mr take");

bool one_qp_number;
module_param(one_qp_number, bool, 0644);
MODULE_PARM_DESC(one_qp_number, "Give every QP the same number");

bool gpu_memory;
module_param(gpu_memory, bool, 0444);
MODULE_PARM_DESC(gpu_memory, "Pin each MR's memory, and take an address that has none for a GPU's");

static bool early_objects;
module_param(early_objects, bool, 0444);
MODULE_PARM_DESC(early_objects, "Make a PD and a CQ before the device is registered");

static bool is_unplugged;

static int unplug(const char *value, const struct kernel_param *param)
{
	if (!hca || is_unplugged)
		return -ENODEV;
	is_unplugged = true;
	ib_unregister_device(&hca->ib);
	return 0;
}
module_param_call(unplug, unplug, NULL, NULL, 0200);
MODULE_PARM_DESC(unplug, "Write to remove the device, even while processes pin the module");

noinline void ask_firmware(const char *verb)
{
	while (sysfs_streq(blocks, verb))
		msleep(20);
}

bool forgets(const char *resource)
{
	return sysfs_streq(forgotten, resource);
}

static void disassociate(struct ib_ucontext *context)
{
}

static noinline int make_early_objects(void)
{
	struct ib_cq_init_attr attr = { .cqe = 1 };

	hca->pd = ib_alloc_pd(&hca->ib, 0);
	hca->cq = ib_create_cq(&hca->ib, NULL, NULL, NULL, &attr);
	return PTR_ERR_OR_ZERO(hca->pd) ?: PTR_ERR_OR_ZERO(hca->cq);
}

static void free_device(void)
{
	if (!IS_ERR_OR_NULL(hca->cq))
		ib_destroy_cq(hca->cq);
	if (!IS_ERR_OR_NULL(hca->pd))
		ib_dealloc_pd(hca->pd);
	ib_dealloc_device(&hca->ib);
}

static int __init fake_init(void)
{
	int err;

	hca = ib_alloc_device(fake_hca, ib);
	if (!hca)
		return -ENOMEM;
	hca->ib.num_comp_vectors = 1;
#ifdef LACKS_UVERBS_DEFAULT_MASK
	hca->ib.uverbs_cmd_mask = ~0ULL;
	hca->ib.uverbs_ex_cmd_mask = ~0ULL;
#endif
	ib_set_device_ops(&hca->ib, &fake_verbs);
	if (disassociates)
		hca->ib.ops.disassociate_ucontext = disassociate;
	err = set_up_ports(&hca->ib);
	if (!err && early_objects)
		err = make_early_objects();
	err = err ?: ib_register_device(&hca->ib, "fake0", NULL);
	if (err)
		free_device();
	return err;
}
module_init(fake_init);

static void __exit fake_exit(void)
{
	if (!is_unplugged)
		ib_unregister_device(&hca->ib);
	free_device();
}
module_exit(fake_exit);

MODULE_DESCRIPTION("An RDMA device that does nothing");
MODULE_LICENSE("GPL");
