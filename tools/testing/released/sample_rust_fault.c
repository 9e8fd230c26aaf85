// SPDX-License-Identifier: GPL-2.0
/*
 * The Rust sample's fault= parameter. Rust's parameters are numbers, so this
 * looks the word up and hands its position to the one called fault_number.
 */

#include <linux/module.h>
#include <linux/string.h>

static int set_fault(const char *text, const struct kernel_param *param)
{
	static const char * const names[] = { "none", "leak", "over-put" };
	int found = sysfs_match_string(names, text);
	const char number[] = { '0' + found, '\0' };

	if (found < 0) {
		pr_err(KBUILD_MODNAME ": fault must be none, leak or over-put\n");
		return found;
	}
	for (unsigned int i = 0; i < THIS_MODULE->num_kp; i++) {
		const struct kernel_param *other = &THIS_MODULE->kp[i];

		if (!strcmp(other->name, "fault_number"))
			return other->ops->set(number, other);
	}
	return -ENOENT;
}
module_param_call(fault, set_fault, NULL, NULL, 0);
MODULE_PARM_DESC(fault, "The bug to plant: none, leak or over-put");
