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
};

static struct fake_hca *hca;

static bool disassociates;
module_param(disassociates, bool, 0444);
MODULE_PARM_DESC(disassociates, "Cut processes off at removal, as a move between namespaces needs");

static char blocks[16];
module_param_string(blocks, blocks, sizeof(blocks), 0644);
MODULE_PARM_DESC(blocks, "destroy_qp, dereg_mr, modify_qp or drain hangs until this changes");

static char fails[16];
module_param_string(fails, fails, sizeof(fails), 0644);
MODULE_PARM_DESC(fails, "destroy_qp, dereg_mr or modify_qp fails with EIO");

unsigned int slow_ms;
module_param(slow_ms, uint, 0644);
MODULE_PARM_DESC(slow_ms, "How long dereg_mr takes");

bool one_qp_number;
module_param(one_qp_number, bool, 0644);
MODULE_PARM_DESC(one_qp_number, "Give every QP the same number");

bool hides_qps;
module_param(hides_qps, bool, 0644);
MODULE_PARM_DESC(hides_qps, "Keep new QPs out of restrack");

static bool own_objects;
module_param(own_objects, bool, 0444);
MODULE_PARM_DESC(own_objects, "Offer processes a kind of object of its own");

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

bool is_blocked(const char *verb)
{
	return sysfs_streq(blocks, verb);
}

noinline int ask_firmware(const char *verb)
{
	while (is_blocked(verb))
		msleep(20);
	return sysfs_streq(fails, verb) ? -EIO : 0;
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
		hca->ib.ops.disassociate_ucontext = hca->ib.ops.dealloc_ucontext;
	if (own_objects)
		hca->ib.driver_def = fake_own_objects;
	err = set_up_ports(&hca->ib) ?: ib_register_device(&hca->ib, "fake0", NULL);
	if (err)
		ib_dealloc_device(&hca->ib);
	return err;
}
module_init(fake_init);

static void __exit fake_exit(void)
{
	if (!is_unplugged)
		ib_unregister_device(&hca->ib);
	ib_dealloc_device(&hca->ib);
}
module_exit(fake_exit);

MODULE_DESCRIPTION("An RDMA device that does nothing");
MODULE_LICENSE("GPL");
