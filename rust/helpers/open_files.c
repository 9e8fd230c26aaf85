// SPDX-License-Identifier: GPL-2.0
/* Which processes have a device open now. */

#include <linux/fdtable.h>
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "glue.h"

/* Stores the ids of up to @len processes. Returns how many there are. */
size_t rr_process_ids(u32 *pids, size_t len)
{
	struct task_struct *task;
	size_t count = 0;

	rcu_read_lock();
	for_each_process(task) {
		if (task->flags & PF_KTHREAD)
			continue;
		if (count < len)
			pids[count] = task->tgid;
		count++;
	}
	rcu_read_unlock();
	return count;
}

static struct task_struct *get_thread(u32 pid)
{
	struct task_struct *thread;

	rcu_read_lock();
	thread = rr_live_thread(pid);
	if (thread)
		get_task_struct(thread);
	rcu_read_unlock();
	return thread;
}

struct visitor {
	rr_visit_fn *visit;
	void *context;
};

static int visit_file(const void *data, struct file *file, unsigned int fd)
{
	const struct visitor *visitor = data;

	if (S_ISCHR(file_inode(file)->i_mode))
		visitor->visit((unsigned long)file->private_data, visitor->context);
	return 0;
}

/* A hang may be holding the lock, so a process that has it taken is passed over. */
static void visit_mappings(struct task_struct *task, const struct visitor *visitor)
{
	struct mm_struct *mm = get_task_mm(task);
	struct vm_area_struct *area;

	if (!mm)
		return;
	if (mmap_read_trylock(mm)) {
		for (area = find_vma(mm, 0); area; area = find_vma(mm, area->vm_end))
			if (area->vm_file)
				visit_file(visitor, area->vm_file, 0);
		mmap_read_unlock(mm);
	}
	mmput(mm);
}

/*
 * Shows the private data of each character device that a process has a descriptor
 * for, or else of each that it has @mapped. May sleep, but @visit may not.
 */
void rr_open_files(u32 pid, bool mapped, rr_visit_fn *visit, void *context)
{
	const struct visitor visitor = { visit, context };
	struct task_struct *task = get_thread(pid);

	if (!task)
		return;
	if (mapped) {
		visit_mappings(task, &visitor);
	} else {
		task_lock(task);
		iterate_fd(task->files, 0, visit_file, &visitor);
		task_unlock(task);
	}
	put_task_struct(task);
}
