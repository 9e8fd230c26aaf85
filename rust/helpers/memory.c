// SPDX-License-Identifier: GPL-2.0
/* Allocation, and reading memory that may not be there. */

#include <linux/mm.h>
#include <linux/overflow.h>
#include <linux/percpu.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "glue.h"
#include "hook.h"

/*
 * @align is at most a page. On older kernels kmalloc() promises alignment only for
 * sizes that are a power of two. Above a page, it rounds up to one by itself.
 */
static size_t aligning(size_t size, size_t align)
{
	return align > ARCH_KMALLOC_MINALIGN && size < PAGE_SIZE ? roundup_pow_of_two(size) : size;
}

void *rr_allocate(size_t size, size_t align)
{
	/* Rounding up would waste up to half of a table. */
	if (size > SZ_16K && !is_power_of_2(size))
		return __vmalloc(size, GFP_KERNEL | __GFP_NOWARN);
	return kvmalloc(aligning(size, align), GFP_KERNEL | __GFP_NOWARN);
}

void *rr_allocate_near(size_t size, size_t align, unsigned int cpu)
{
	int node = cpu < nr_cpu_ids && cpu_possible(cpu) ? cpu_to_node(cpu) : NUMA_NO_NODE;

	/* A CPU that has yet to be plugged in can have a node that is not there either. */
	if (node != NUMA_NO_NODE && !node_online(node))
		node = NUMA_NO_NODE;
	return kvmalloc_node(aligning(size, align), GFP_KERNEL | __GFP_NOWARN, node);
}

void rr_free(void *memory)
{
	kvfree(memory);
}

size_t rr_memory_bytes(void)
{
	return totalram_pages() << PAGE_SHIFT;
}

/* Rust has no type for a per-CPU pointer, so it keeps one as a number. */
unsigned long rr_percpu_alloc(size_t counters)
{
	return (unsigned long)__alloc_percpu_gfp(array_size(counters, sizeof(u64)),
						 __alignof__(u64), GFP_KERNEL | __GFP_NOWARN);
}

void rr_percpu_free(unsigned long counters)
{
	free_percpu((u64 __percpu *)counters);
}

u64 rr_percpu_sum(unsigned long counters, size_t index)
{
	u64 __percpu *counter = (u64 __percpu *)counters + index;
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(*per_cpu_ptr(counter, cpu));
	return sum;
}

/* Copies a string that may have gone with its module. Returns its length. */
size_t rr_copy_name(char *to, unsigned long from, size_t size)
{
	size_t len = 0;

	while (len < size && rr_peek(&to[len], from + len, 1) && to[len])
		len++;
	return len;
}

/* Not every architecture refuses a user's address by itself. The kernel's have the top bit. */
bool rr_peek(void *to, unsigned long from, size_t size)
{
	return (long)from < 0 && !copy_from_kernel_nofault(to, (const void *)from, size);
}

/* Reads from the running process, if that takes no page fault. */
bool rr_peek_user(void *to, unsigned long from, size_t size)
{
	rr_hook_may_fault();
	return !copy_from_user_nofault(to, (const void __user *)from, size);
}
