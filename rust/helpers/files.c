// SPDX-License-Identifier: GPL-2.0
/*
 * Read-only debugfs files that stream through seq_file. The kernel crate's will not
 * do: they buffer a whole file, and one that is open across rmmod crashes the kernel.
 */

#include <linux/debugfs.h>
#include <linux/kmemleak.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "glue.h"

static struct dentry *top, *history;
static const struct file_operations *operations;

static void *start(struct seq_file *seq, loff_t *position)
{
	int found = rdma_reftrace_file_seek(seq->private, *position);

	return found > 0 ? seq->private : ERR_PTR(found);
}

static void *next(struct seq_file *seq, void *reader, loff_t *position)
{
	++*position;
	return start(seq, position);
}

static void stop(struct seq_file *seq, void *reader)
{
}

/* seq_file notices an overflow by itself, and calls again with more room. */
static int show(struct seq_file *seq, void *reader)
{
	rdma_reftrace_file_show(reader, seq);
	return 0;
}

static const struct seq_operations sequence = {
	.start = start,
	.next = next,
	.stop = stop,
	.show = show,
};

static int open_file(struct inode *inode, struct file *file)
{
	void *reader;
	int error = rdma_reftrace_file_open(inode->i_private, &reader);

	if (error)
		return error;
	error = seq_open(file, &sequence);
	if (error)
		rdma_reftrace_file_close(reader);
	else
		((struct seq_file *)file->private_data)->private = reader;
	return error;
}

static int release_file(struct inode *inode, struct file *file)
{
	rdma_reftrace_file_close(((struct seq_file *)file->private_data)->private);
	return seq_release(inode, file);
}

/* Its mode is all that keeps other users from the files in it, wherever debugfs is mounted. */
static struct dentry *make_private_folder(const char *name, struct dentry *parent)
{
	struct dentry *folder = debugfs_create_dir(name, parent);

	if (!IS_ERR(folder))
		d_inode(folder)->i_mode &= ~(umode_t)0077;
	return folder;
}

int rr_files_create(void)
{
	static const struct file_operations model = {
		.owner = THIS_MODULE,
		.open = open_file,
		.read = seq_read,
		.llseek = seq_lseek,
		.release = release_file,
	};

	/*
	 * They must outlive the module. The first open of a file reads them before it
	 * checks whether the file has been removed, and nothing lets us wait for that.
	 */
	operations = kmemdup(&model, sizeof(model), GFP_KERNEL);
	if (!operations)
		return -ENOMEM;
	kmemleak_ignore(operations);

	top = make_private_folder(KBUILD_MODNAME, NULL);
	history = make_private_folder("history", top);
	if (IS_ERR(history))
		debugfs_remove(top);
	return PTR_ERR_OR_ZERO(history);
}

/* Under lockdown, Enterprise Linux 8 and 9 open a debugfs file only if its mode is exactly 0444. */
int rr_files_add(bool in_history, const char *name, const void *file)
{
	struct dentry *parent = in_history ? history : top;

	return PTR_ERR_OR_ZERO(debugfs_create_file(name, 0444, parent, (void *)file, operations));
}

/* This waits for running operations. */
void rr_files_remove(void)
{
	debugfs_remove(top);
}

/* Returns false if there was no room. */
bool rr_files_write(struct seq_file *seq, const char *text, size_t len)
{
	return !seq_write(seq, text, len);
}
