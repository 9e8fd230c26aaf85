/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The types of the binary interface. Drivers include <rdma/reftrace.h>.
 *
 * rdma_reftrace's Rust code is built from this file without the kernel's headers,
 * so it includes none. Whoever includes it has defined u8, u32, u64 and size_t.
 */
#ifndef _RDMA_REFTRACE_TYPES_H
#define _RDMA_REFTRACE_TYPES_H

/**
 * enum reftrace_category - what an event or a message is about
 * @REFTRACE_DEVICE: RDMA devices
 * @REFTRACE_CONTEXT: user contexts
 * @REFTRACE_PD: protection domains
 * @REFTRACE_CQ: completion queues
 * @REFTRACE_QP: queue pairs
 * @REFTRACE_SRQ: shared receive queues
 * @REFTRACE_MR: memory regions
 * @REFTRACE_MW: memory windows
 * @REFTRACE_AH: address handles
 * @REFTRACE_XRCD: XRC domains
 * @REFTRACE_WQ: work queues
 * @REFTRACE_CM: connection manager ids
 * @REFTRACE_GID: GID table entries
 * @REFTRACE_NETDEV: the network devices under RDMA ports
 * @REFTRACE_RXE: Soft-RoCE's own objects
 * @REFTRACE_DRIVER: a driver's own counts
 * @REFTRACE_COUNTERS: the data-path counters of the stock stack
 * @REFTRACE_MAD: MAD agents, and their sends
 * @REFTRACE_MCAST: QPs' memberships of multicast groups
 * @REFTRACE_VENDOR: objects of a provider's own, which processes make
 * @REFTRACE_NR_CATEGORIES: how many there are
 *
 * Each is a bit number in ``debug_mask`` and has its own history. These are the
 * categories that a driver's messages can name; the module may have more. Append only.
 */
enum reftrace_category {
	REFTRACE_DEVICE,
	REFTRACE_CONTEXT,
	REFTRACE_PD,
	REFTRACE_CQ,
	REFTRACE_QP,
	REFTRACE_SRQ,
	REFTRACE_MR,
	REFTRACE_MW,
	REFTRACE_AH,
	REFTRACE_XRCD,
	REFTRACE_WQ,
	REFTRACE_CM,
	REFTRACE_GID,
	REFTRACE_NETDEV,
	REFTRACE_RXE,
	REFTRACE_DRIVER,
	REFTRACE_COUNTERS,
	REFTRACE_MAD,
	REFTRACE_MCAST,
	REFTRACE_VENDOR,
	REFTRACE_NR_CATEGORIES
};

/* The values of debug_level, which calls REFTRACE_VERBOSE "debug". */
enum reftrace_level {
	REFTRACE_OFF,
	REFTRACE_ERROR,
	REFTRACE_WARN,
	REFTRACE_INFO,
	REFTRACE_VERBOSE,
	REFTRACE_NR_LEVELS
};

/* What a count is, which decides what zero means. */
enum reftrace_kind {
	REFTRACE_REFCOUNT,	/* zero ends the object */
	REFTRACE_ATOMIC,	/* zero is an ordinary value */
	REFTRACE_CORE,		/* the RDMA core's; probes see it born and destroyed */
};

/* Why a count ends. */
enum reftrace_end {
	REFTRACE_END_ZERO,	/* its last put */
	REFTRACE_END_DESTROY,	/* its owner frees it, and expects zero */
	REFTRACE_END_DISCARD,	/* its owner frees it, whatever the count */
};

/* Text that needs no NUL at its end, so that Rust can pass a &str. */
struct reftrace_str {
	const char *text;
	size_t len;
};

/* A place in a driver's source. rdma_reftrace copies what it needs. */
struct reftrace_site {
	struct reftrace_str module;
	struct reftrace_str file;
	struct reftrace_str function;
	struct reftrace_str tag;
	u32 line;
	u32 kind;
};

/* The private contents of a struct reftrace_token. A zero serial pairs with nothing. */
struct reftrace_token_state {
	u64 serial;
	u32 get_site;
	u32 put_site;
};

/* The start of a message's record; its format string follows. */
struct reftrace_message {
	u8 category_and_level;	/* category << 3 | level */
	u8 line_low;
	u8 line_high;
};

/* A driver's counters. Its address names the group. */
struct reftrace_counter_group {
	u64 __percpu *values;		/* NULL until registered */
	struct reftrace_str name;
	struct reftrace_str counters;	/* their names in id order, split by spaces */
};

#endif /* _RDMA_REFTRACE_TYPES_H */
