// SPDX-License-Identifier: GPL-2.0
/* Other modules: their functions, and their coming and going. */

#include <linux/kobject.h>
#include <linux/module.h>

#include "glue.h"

static int module_event(struct notifier_block *block, unsigned long state, void *module)
{
	if (module == THIS_MODULE)
		return NOTIFY_DONE;
	if (state == MODULE_STATE_GOING)
		rdma_reftrace_module_leaving(module);
	else
		rdma_reftrace_module_loading(module);
	return NOTIFY_DONE;
}

static struct notifier_block module_block = {
	.notifier_call = module_event,
	/* Before those of fprobe and kprobes, which drop a leaving module's probes in silence. */
	.priority = 1,
};

int rr_watch_modules(void)
{
	return register_module_notifier(&module_block);
}

void rr_unwatch_modules(void)
{
	unregister_module_notifier(&module_block);
}

/* Pins the module of this name. One that has only begun to load is not found. */
struct module *rr_module_get(const char *name)
{
	struct kobject *folder = kset_find_obj(THIS_MODULE->mkobj.kobj.kset, name);
	struct module *module;

	if (!folder)
		return NULL;
	/* What is built in has a folder in /sys/module too, and no module. */
	module = container_of(folder, struct module_kobject, kobj)->mod;
	if (!try_module_get(module))
		module = NULL;
	kobject_put(folder);
	return module;
}

void rr_module_put(struct module *module)
{
	module_put(module);
}

/*
 * Stores up to @len of the other modules that have not begun to unload, and returns how many there
 * are. None is pinned, but each stays until rdma_reftrace_module_leaving() has returned for it.
 */
size_t rr_modules(struct module **modules, size_t len)
{
	struct kset *folders = THIS_MODULE->mkobj.kobj.kset;
	struct kobject *folder;
	size_t count = 0;

	spin_lock(&folders->list_lock);
	list_for_each_entry(folder, &folders->list, entry) {
		struct module *module = container_of(folder, struct module_kobject, kobj)->mod;

		if (!module || module == THIS_MODULE || !module_is_live(module))
			continue;
		if (count < len)
			modules[count] = module;
		count++;
	}
	spin_unlock(&folders->list_lock);
	return count;
}

/* What follows target_list in a struct module_use, which newer kernels keep to themselves. */
struct use {
	struct list_head node;
	struct module *source, *target;
};

/* One of the modules whose symbols @module uses, or NULL past the last. We are left out. */
struct module *rr_module_library(const struct module *module, unsigned int index)
{
#ifdef CONFIG_MODULE_UNLOAD
	struct use *use;

	list_for_each_entry(use, &module->target_list, node)
		if (use->source == module && use->target != THIS_MODULE && !index--)
			return use->target;
#endif
	return NULL;
}

/* Where its code starts, or that of its init functions. */
unsigned long rr_module_text(const struct module *module, bool is_init, size_t *size)
{
#ifdef HAVE_MODULE_MEMORY
	const struct module_memory *text = &module->mem[is_init ? MOD_INIT_TEXT : MOD_TEXT];

	*size = text->size;
#else
	const struct module_layout *text = is_init ? &module->init_layout : &module->core_layout;

	*size = text->text_size;
#endif
	return (unsigned long)text->base;
}

const char *rr_module_name(const struct module *module)
{
	return module->name;
}

bool rr_module_is_patch(const struct module *module)
{
	return is_livepatch_module((struct module *)module);
}

/* Whether its init function has still to finish. */
bool rr_module_is_coming(const struct module *module)
{
	return module->state == MODULE_STATE_COMING;
}

bool rr_module_has(const struct module *module, unsigned long address)
{
	return within_module(address, module);
}

/* Zero unless exactly one symbol has this name and type, and this size if that is not zero. */
static unsigned long find(const struct module *module, const char *name, int type, size_t size)
{
	const struct mod_kallsyms *table;
	unsigned long address = 0;
	unsigned int found = 0;

	rcu_read_lock();
	table = rcu_dereference_raw(module->kallsyms);
	for (unsigned int index = 0; index < table->num_symtab; index++) {
		const Elf_Sym *symbol = &table->symtab[index];

		if (ELF_ST_TYPE(symbol->st_info) == type && symbol->st_shndx != SHN_UNDEF &&
		    (!size || symbol->st_size == size) &&
		    !strcmp(table->strtab + symbol->st_name, name)) {
			address = symbol->st_value;
			found++;
		}
	}
	rcu_read_unlock();
	return found == 1 ? address : 0;
}

/* A compiler that changes a function's arguments also changes its name, to name.isra.0 or so. */
unsigned long rr_module_function(const struct module *module, const char *name)
{
	return find(module, name, STT_FUNC, 0);
}

/* A module has the names of its variables only with CONFIG_KALLSYMS_ALL. */
unsigned long rr_module_xarray(const struct module *module, const char *name)
{
	return find(module, name, STT_OBJECT, sizeof(struct xarray));
}
