// SPDX-License-Identifier: GPL-2.0
/*
 * Faults in a driver that uses the wrappers. Tests find the lines that should
 * be blamed by their "mark:" comments.
 */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "faults.h"

REFTRACE_DEFINE_COUNTERS(faults, FAULT_COUNTERS);

bool fixed;
module_param(fixed, bool, 0600);
MODULE_PARM_DESC(fixed, "Run the corrected twins");

static struct scenario {
	const char *name;
	int (*run)(u64 n);
} scenarios[] = {
#define SCENARIO_ENTRY(name) { #name, name },
	SCENARIOS(SCENARIO_ENTRY)
};

static struct dentry *folder;

static int run_scenario(void *data, u64 n)
{
	struct scenario *scenario = data;

	return scenario->run(n);
}
DEFINE_DEBUGFS_ATTRIBUTE(scenario_fops, NULL, run_scenario, "%llu\n");

static ssize_t say_write(struct file *file, const char __user *from, size_t size, loff_t *position)
{
	char *text = memdup_user_nul(from, size);

	if (IS_ERR(text))
		return PTR_ERR(text);
	say_text(text);
	kfree(text);
	return size;
}

static const struct file_operations say_fops = {
	.owner = THIS_MODULE,
	.write = say_write,
};

static bool counts = true;
module_param(counts, bool, 0444);
MODULE_PARM_DESC(counts, "Register the counters, which only one copy of this module can");

static int __init faults_init(void)
{
	int ret;

	/* Too early to count, which must do no harm. */
	reftrace_counter_inc(faults, bytes);
	ret = counts ? reftrace_counters_register(faults) : 0;
	if (ret)
		return ret;

	folder = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("say", 0200, folder, NULL, &say_fops);
	for (int i = 0; i < ARRAY_SIZE(scenarios); i++)
		debugfs_create_file_unsafe(scenarios[i].name, 0200, folder, &scenarios[i],
					   &scenario_fops);
	return 0;
}
module_init(faults_init);

static void __exit faults_exit(void)
{
	debugfs_remove(folder);
}
module_exit(faults_exit);

MODULE_DESCRIPTION("Planted faults for the rdma_reftrace wrappers");
MODULE_LICENSE("GPL");
