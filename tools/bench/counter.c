// SPDX-License-Identifier: GPL-2.0
/*
 * A QEMU plugin that counts a guest's instructions between the marks of marks.h.
 * At each stop it replaces the file that out= names: an address and a count a line.
 * It sees code that runs with interrupts off, which sampling in the guest cannot.
 */

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "modules/marks.h"

/* Debian ships no header for plugins. These are from version 4 of the interface. */
struct block;
struct instruction;

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_insn_exec_cb(struct instruction *instruction,
					    void (*call)(unsigned int, void *), int flags,
					    void *data);
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *block, void (*call)(unsigned int, void *),
					  int flags, void *data);
size_t qemu_plugin_tb_n_insns(const struct block *block);
uint64_t qemu_plugin_tb_vaddr(const struct block *block);
struct instruction *qemu_plugin_tb_get_insn(const struct block *block, size_t index);
size_t qemu_plugin_insn_data(const struct instruction *instruction, void *to, size_t size);

const int qemu_plugin_version = 4;

/* One run of instructions without a branch, as QEMU has translated it. */
struct tally {
	uint64_t address, length, runs;
	struct tally *next;
};

static struct tally *used;
static bool is_counting;
static char *path;

static void ran(unsigned int cpu, void *data)
{
	struct tally *tally = data;

	if (is_counting && !tally->runs++) {
		tally->next = used;
		used = tally;
	}
}

static void started(unsigned int cpu, void *unused)
{
	for (; used; used = used->next)
		used->runs = 0;
	is_counting = true;
}

static void stopped(unsigned int cpu, void *unused)
{
	FILE *file = fopen(path, "w");

	if (!file)
		abort();
	is_counting = false;
	for (struct tally *it = used; it; it = it->next)
		fprintf(file, "%lx %lu\n", it->address, it->runs * it->length);
	fclose(file);
}

static bool is_mark(const struct instruction *instruction, uint32_t which)
{
	unsigned char bytes[16];

	return qemu_plugin_insn_data(instruction, bytes, sizeof(bytes)) == 7 &&
	       !memcmp(bytes, "\x0f\x1f\x80", 3) && !memcmp(bytes + 3, &which, 4);
}

static void translated(uint64_t id, struct block *block)
{
	struct tally *tally = calloc(1, sizeof(*tally));

	tally->address = qemu_plugin_tb_vaddr(block);
	tally->length = qemu_plugin_tb_n_insns(block);
	qemu_plugin_register_vcpu_tb_exec_cb(block, ran, 0, tally);
	for (size_t i = 0; i < tally->length; i++) {
		struct instruction *it = qemu_plugin_tb_get_insn(block, i);

		if (is_mark(it, MARK_START))
			qemu_plugin_register_vcpu_insn_exec_cb(it, started, 0, NULL);
		if (is_mark(it, MARK_STOP))
			qemu_plugin_register_vcpu_insn_exec_cb(it, stopped, 0, NULL);
	}
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	if (argc != 1 || strncmp(argv[0], "out=", 4))
		return -1;
	path = strdup(argv[0] + 4);
	qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
	return 0;
}
