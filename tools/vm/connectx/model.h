/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A model of a ConnectX adapter, for the unmodified mlx5 drivers in a test guest.
 * Documentation/testing.rst says what it can do. One thread runs each adapter, so
 * nothing here has a lock.
 *
 * The names are the driver's:
 *
 *   BAR    the adapter's registers, as PCI shows them
 *   UAR    a page of the BAR with doorbells, which a process can map
 *   WQE    a work request in a queue; a CQE is a completion, and an EQE an event
 *   MKEY   what the firmware has for an MR; a UMR is a work request that changes one
 *   RMP    what the firmware has for an SRQ
 *   UMEM   memory that a process has pinned, for the objects that it makes through DEVX
 *   DEVX   the interface through which a process sends its own commands to the firmware
 */
#ifndef FAKE_CONNECTX_MODEL_H
#define FAKE_CONNECTX_MODEL_H

#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/mlx5/device.h>
#include <linux/mlx5/driver.h>
#include <linux/mlx5/qp.h>
#include <linux/pci.h>
#include <linux/xarray.h>

/* The BAR, in bytes. A UAR's number is that of its page. */
#define BAR_SIZE	SZ_8M
#define BAR_MSIX	0x3000
#define BAR_MSIX_PBA	0x3800
#define BAR_FIRST_UAR	4
#define BAR_MEMIC	(BAR_SIZE - SZ_128K)

#define VECTORS		16
#define COMMAND_SLOTS	32
#define ROCE_GIDS	256
#define RESERVED_LKEY	0x100
#define PORT_LID	1

enum object_kind {
	UAR, EQ, PD, XRCD, TD, CQ, QP, DCT, RMP, XRC_SRQ, MKEY, SQ, RQ, RQT, TIR, TIS,
	Q_COUNTER, UCTX, UMEM, GENERAL, KINDS
};

/* Host memory, as a list of pages. */
struct buffer {
	u64 *pages;
	u32 count;
	u32 shift;
	u64 offset;
};

/* A ring of entries within a buffer. */
struct ring {
	u64 start;
	u8 log_size;
	u8 log_stride;
	u32 next;
};

/* What a work request does with an MKEY's memory. */
enum access { LOCAL_READ, LOCAL_WRITE, REMOTE_READ, REMOTE_WRITE, ATOMIC };

/* What an object keeps from being destroyed. */
enum parent { OF_PD, OF_SEND_CQ, OF_RECV_CQ, OF_SRQ, OF_UMEM, OF_RECORD_UMEM, PARENTS };

struct object {
	enum object_kind kind;
	u32 id;
	u32 users;
	struct object *parent[PARENTS];
	u32 context[MLX5_ST_SZ_DW(qpc) + 16] __aligned(8);

	struct buffer buffer;
	u64 record;			/* Address of the doorbell record */
	struct ring send, receive;	/* An EQ or a CQ has only `send` */
	u32 user_index;
	u8 state;
	bool abandoned;			/* The driver may have freed its memory */
	bool signals_next;		/* SQ: as if BlueFlame had brought the WQE */
	u16 head;			/* SRQ: the next entry of its list */
	bool linked;			/* SRQ: each entry starts with the next one's index */
	bool cyclic;			/* SRQ: its entries are used in turn */
	u32 events;			/* CQ: completion events so far */
	u64 event_mask;			/* EQ */
	unsigned long give_up;		/* QP: when to stop waiting for its peer */
	u8 *list;			/* MKEY: its translations */
	size_t list_size;
};

struct adapter {
	int index;
	bool ethernet;

	u8 config[256];
	struct pci_sysdata sysdata;
	struct resource window, bus_numbers;
	struct pci_bus *bus;
	struct pci_dev *function;
	phys_addr_t bar;
	struct mlx5_init_seg __iomem *segment;
	void __iomem *memic;		/* Device memory */
	struct task_struct *thread;
	unsigned long rung;		/* Command slots that wait for us */
	u32 beats;
	bool dead;

	struct xarray objects[KINDS];
	u32 next_id[KINDS];
	u32 next_handle;		/* For what is not tracked, such as flow tables */
	u32 gids[ROCE_GIDS][MLX5_ST_SZ_DW(roce_addr_layout)];
	u16 mtu;
	u64 packets, bytes;
};

/* One command, copied out of the driver's mailboxes. */
struct command {
	struct adapter *a;
	void *in, *out;
	size_t in_size;
	u16 opcode;
};

#define OP(name) MLX5_CMD_OP_##name

/* The big-endian word that lies @offset bytes into a mailbox. */
static inline u32 word(void *data, size_t offset)
{
	return be32_to_cpup(data + offset);
}

/* Nearly every command has its object's number in the third word. */
static inline u32 named_id(struct command *c)
{
	return word(c->in, 8) & 0xffffff;
}

/* Where a ring's entry lies in its buffer. */
static inline u64 entry_at(struct ring *ring, u32 index)
{
	return ring->start + ((u64)(index & (BIT(ring->log_size) - 1)) << ring->log_stride);
}

static inline struct object *find(struct adapter *a, enum object_kind kind, u32 id)
{
	return xa_load(&a->objects[kind], id);
}

/* bus.c */
void raise_interrupt(struct adapter *a, u32 vector);

/* caps.c */
void fill_caps(struct adapter *a, int type, void *caps);
bool answer_port_query(struct adapter *a, u16 opcode, void *in, void *out);

/* commands.c */
bool run_commands(struct adapter *a);

/* events.c */
struct object *eq_for(struct adapter *a, u8 type);
void post_async_event(struct adapter *a, struct mlx5_eqe *eqe);
bool notify(struct adapter *a, struct object *cq);
void complete_on(struct object *cq, struct object *qp, struct mlx5_cqe64 *cqe, u8 syndrome);
void fail_qp(struct adapter *a, struct object *qp);

/* memory.c */
bool host_io(u64 address, void *data, size_t size, bool write);
bool buffer_io(struct buffer *buffer, u64 offset, void *data, size_t size, bool write);
bool key_io(struct adapter *a, u32 key, u64 address, void *data, size_t size, bool write);
bool key_allows(struct adapter *a, u32 key, struct object *user, enum access access);
bool set_translations(struct object *mkey, size_t offset, const void *data, size_t size);
u32 read_record(struct object *object, int which);

/* objects.c */
bool create_or_destroy(struct command *c, u8 *status);
void abandon(struct command *c);
void forget_objects(struct adapter *a);
void set_parent(struct object *object, enum parent role, struct object *parent);

/* queues.c */
bool run_queues(struct adapter *a);

#endif
