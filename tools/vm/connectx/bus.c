// SPDX-License-Identifier: GPL-2.0
/*
 * Each adapter is the one function on a PCI domain of its own. Its BAR is RAM that
 * `memmap=` has reserved, and its MSI-X vectors are the kernel's ordinary ones.
 */
#include "model.h"

#include <linux/interrupt.h>
#include <linux/kprobes.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/msi.h>

#define MAX_ADAPTERS	4
#define MSIX_CAP	0x40
#define QUEUE_SHAPE	0x56	/* 2^5 commands of 2^6 bytes */

static unsigned long base = 0x40000000;
module_param(base, ulong, 0444);
MODULE_PARM_DESC(base, "Address of reserved RAM, 8 MiB for each adapter");

static char *links[MAX_ADAPTERS] = { "ib", "eth" };
static int count = 2;
module_param_array(links, charp, &count, 0444);
MODULE_PARM_DESC(links, "An adapter for each of these: ib or eth");

static unsigned int poll_us = 2000;
module_param(poll_us, uint, 0644);
MODULE_PARM_DESC(poll_us, "How long an idle adapter sleeps between looks at its queues");

static int busy = -1;
module_param(busy, int, 0644);
MODULE_PARM_DESC(busy, "This adapter never sleeps, and only yields the CPU, as a benchmark needs");

static int crash = -1;
module_param(crash, int, 0644);
MODULE_PARM_DESC(crash, "This adapter has a fatal error, once");

static struct adapter *adapters[MAX_ADAPTERS];

static struct adapter *adapter_of(struct pci_bus *bus)
{
	return container_of(bus->sysdata, struct adapter, sysdata);
}

static int config_read(struct pci_bus *bus, unsigned int devfn, int where, int size, u32 *value)
{
	struct adapter *a = adapter_of(bus);

	if (devfn)
		return PCIBIOS_DEVICE_NOT_FOUND;
	*value = 0;
	if (where + size <= sizeof(a->config))
		memcpy(value, a->config + where, size);
	return PCIBIOS_SUCCESSFUL;
}

static int config_write(struct pci_bus *bus, unsigned int devfn, int where, int size, u32 value)
{
	static const u32 writable[64] = {
		[PCI_COMMAND / 4] = 0xffff,
		[PCI_BASE_ADDRESS_0 / 4] = ~(BAR_SIZE - 1),
		[MSIX_CAP / 4] = (PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL) << 16,
	};
	struct adapter *a = adapter_of(bus);

	if (devfn)
		return PCIBIOS_DEVICE_NOT_FOUND;
	for (; size && where < sizeof(a->config); size--, where++, value >>= 8) {
		u8 mask = ((const u8 *)writable)[where];

		a->config[where] = (a->config[where] & ~mask) | (value & mask);
	}
	return PCIBIOS_SUCCESSFUL;
}

static struct pci_ops config_ops = { .read = config_read, .write = config_write };

static void fill_config(struct adapter *a)
{
	u32 *words = (u32 *)a->config;

	words[PCI_VENDOR_ID / 4] = 0x1017 << 16 | PCI_VENDOR_ID_MELLANOX;	/* ConnectX-5 */
	words[PCI_COMMAND / 4] = PCI_STATUS_CAP_LIST << 16 | PCI_COMMAND_MEMORY;
	words[PCI_CLASS_REVISION / 4] = (a->ethernet ? 0x0200 : 0x0207) << 16;
	words[PCI_BASE_ADDRESS_0 / 4] = a->bar;
	words[PCI_CAPABILITY_LIST / 4] = MSIX_CAP;
	words[MSIX_CAP / 4] = (VECTORS - 1) << 16 | PCI_CAP_ID_MSIX;
	words[(MSIX_CAP + PCI_MSIX_TABLE) / 4] = BAR_MSIX;
	words[(MSIX_CAP + PCI_MSIX_PBA) / 4] = BAR_MSIX_PBA;
}

void raise_interrupt(struct adapter *a, u32 vector)
{
	unsigned int irq = msi_get_virq(&a->function->dev, vector);

	if (irq)
		irq_inject_interrupt(irq);
}

/*
 * RAM cannot tell us of a write, and polling the command doorbell would lose the
 * first of two. So we listen to the function that the driver rings it with.
 */
static int on_register_write(struct kprobe *probe, struct pt_regs *regs)
{
	void *address = (void *)regs_get_kernel_argument(regs, 1);
	u32 value = regs_get_kernel_argument(regs, 0);
	size_t doorbell = offsetof(struct mlx5_init_seg, cmd_dbell);

	if (offset_in_page(address) != doorbell || !is_vmalloc_addr(address))
		return 0;
	for (int i = 0; i < count; i++) {
		struct adapter *a = READ_ONCE(adapters[i]);

		if (a && value && slow_virt_to_phys(address) == a->bar + doorbell) {
			set_bit(__ffs(value), &a->rung);
			wake_up_process(a->thread);
		}
	}
	return 0;
}

static struct kprobe doorbell_probe = {
	.symbol_name = "iowrite32be",
	.pre_handler = on_register_write,
};

static void keep_segment(struct adapter *a)
{
	u32 queue = be32_to_cpu(__raw_readl(&a->segment->cmdq_addr_l_sz));

	/* The driver has written a new address over these read-only bits, so it starts afresh. */
	if ((queue & 0xff) != QUEUE_SHAPE) {
		queue |= QUEUE_SHAPE;
		__raw_writel(cpu_to_be32(queue), &a->segment->cmdq_addr_l_sz);
		a->dead = false;
	}
	if (READ_ONCE(crash) == a->index) {
		WRITE_ONCE(crash, -1);
		queue |= MLX5_INITIAL_SEG_NIC_INTERFACE_DISABLED << MLX5_NIC_IFC_OFFSET;
		__raw_writel(cpu_to_be32(queue), &a->segment->cmdq_addr_l_sz);
		a->dead = true;
		forget_objects(a);
	}
	if (a->dead)
		a->rung = 0;
	__raw_writel(cpu_to_be32(++a->beats), &a->segment->health_counter);
}

static int run_adapter(void *data)
{
	struct adapter *a = data;
	unsigned int idle = 0;

	while (!kthread_should_stop()) {
		ktime_t nap;

		keep_segment(a);
		if (!a->dead && (run_commands(a) | run_queues(a)))
			idle = 0;
		if (READ_ONCE(busy) == a->index) {
			yield();
			continue;
		}
		nap = (idle++ < 20 ? 100 : poll_us) * NSEC_PER_USEC;
		set_current_state(TASK_INTERRUPTIBLE);
		schedule_hrtimeout(&nap, HRTIMER_MODE_REL);
	}
	return 0;
}

static void unplug(struct adapter *a)
{
	if (a->bus) {
		pci_lock_rescan_remove();
		pci_stop_root_bus(a->bus);
		pci_remove_root_bus(a->bus);
		pci_unlock_rescan_remove();
	}
	WRITE_ONCE(adapters[a->index], NULL);
	synchronize_rcu();
	if (!IS_ERR_OR_NULL(a->thread))
		kthread_stop(a->thread);
	pci_dev_put(a->function);
	forget_objects(a);
	if (a->window.parent)
		remove_resource(&a->window);
	if (a->segment)
		iounmap(a->segment);
	if (a->memic)
		iounmap(a->memic);
	kvfree(a);
}

static int plug(struct adapter *a)
{
	LIST_HEAD(resources);
	int err;

	if (region_intersects(a->bar, BAR_SIZE, IORESOURCE_SYSTEM_RAM, IORES_DESC_NONE) !=
	    REGION_DISJOINT) {
		pr_err("boot with memmap=%dM$%#lx\n", count * BAR_SIZE / SZ_1M, base);
		return -EBUSY;
	}
	a->segment = ioremap(a->bar, BAR_FIRST_UAR * PAGE_SIZE);
	a->memic = ioremap_wc(a->bar + BAR_MEMIC, BAR_SIZE - BAR_MEMIC);
	if (!a->segment || !a->memic)
		return -ENOMEM;
	memset_io(a->segment, 0, BAR_FIRST_UAR * PAGE_SIZE);
	__raw_writel(cpu_to_be32(35 << 16 | 16), &a->segment->fw_rev);
	__raw_writel(cpu_to_be32(5 << 16 | 4030), &a->segment->cmdif_rev_fw_sub);
	keep_segment(a);
	fill_config(a);

	a->thread = kthread_run(run_adapter, a, "connectx%d", a->index);
	if (IS_ERR(a->thread))
		return PTR_ERR(a->thread);
	WRITE_ONCE(adapters[a->index], a);

	a->window = (struct resource)DEFINE_RES_MEM_NAMED(a->bar, BAR_SIZE, KBUILD_MODNAME);
	err = insert_resource(&iomem_resource, &a->window);
	if (err)
		return err;
	a->bus_numbers.flags = IORESOURCE_BUS;
	a->sysdata = (struct pci_sysdata){ .domain = 0xc0 + a->index, .node = NUMA_NO_NODE };
	pci_add_resource(&resources, &a->window);
	pci_add_resource(&resources, &a->bus_numbers);

	pci_lock_rescan_remove();
	a->bus = pci_scan_root_bus(NULL, 0, &config_ops, &a->sysdata, &resources);
	if (a->bus) {
		a->function = pci_get_slot(a->bus, 0);
		pci_bus_claim_resources(a->bus);
		pci_bus_add_devices(a->bus);
	}
	pci_unlock_rescan_remove();
	pci_free_resource_list(&resources);
	return a->function ? 0 : -ENODEV;
}

static void unplug_all(void)
{
	for (int i = count - 1; i >= 0; i--)
		if (adapters[i])
			unplug(adapters[i]);
	unregister_kprobe(&doorbell_probe);
}

static int __init plug_all(void)
{
	int err = register_kprobe(&doorbell_probe);

	for (int i = 0; i < count && !err; i++) {
		struct adapter *a = kvzalloc(sizeof(*a), GFP_KERNEL);

		if (!a) {
			err = -ENOMEM;
			break;
		}
		a->index = i;
		a->ethernet = !strcmp(links[i], "eth");
		a->bar = base + i * BAR_SIZE;
		for (int kind = 0; kind < KINDS; kind++)
			xa_init_flags(&a->objects[kind], XA_FLAGS_ALLOC);
		err = plug(a);
		if (err)
			unplug(a);
	}
	if (err)
		unplug_all();
	return err;
}

module_init(plug_all);
module_exit(unplug_all);
MODULE_DESCRIPTION("A software ConnectX adapter, for tests");
MODULE_LICENSE("GPL");
