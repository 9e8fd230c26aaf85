/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The binary interface between rdma_reftrace and the drivers that use it.
 *
 * Drivers include <rdma/reftrace.h> and use its macros, not these functions.
 * Unless it says otherwise, each function runs in any context and never sleeps.
 */
#ifndef _RDMA_REFTRACE_ABI_H
#define _RDMA_REFTRACE_ABI_H

#include <linux/jump_label.h>
#include <linux/limits.h>
#include <linux/percpu.h>
#include <linux/types.h>

struct module;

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
 * @REFTRACE_NR_CATEGORIES: how many there are
 *
 * Each is a bit number in ``debug_mask`` and has its own history. Append only.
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

/* For each category, the least severe level being recorded; REFTRACE_OFF if it is off. */
extern u8 __reftrace_levels[REFTRACE_NR_CATEGORIES];

/* On while some category records that level. */
extern struct static_key_false __reftrace_level_keys[REFTRACE_NR_LEVELS];

/* On while the driver category is. */
extern struct static_key_false __reftrace_driver_key;

/*
 * A site's id is good for as long as rdma_reftrace is loaded; 0 means unknown.
 * A caller with nowhere to keep the id passes as @key the address of something
 * static that belongs to the site, and tries __reftrace_site_lookup() first.
 */
u32 __reftrace_site_define(const struct reftrace_site *site, const void *key);
u32 __reftrace_site_lookup(const void *key);

/* In place of @before, where the caller cannot read the count. */
#define __REFTRACE_UNKNOWN INT_MIN

/*
 * An object is named by the address of its count, or a GID entry by that of its
 * struct ib_gid_attr. Report a get after the count has risen and a put before it
 * falls, while the object is sure to exist.
 * @token may be NULL. A put with a token and site 0 is placed at the token's get.
 */
void __reftrace_create(const void *count, u32 site, int initial,
		       struct reftrace_token_state *token, const char *type, size_t type_len);
void __reftrace_get(const void *count, u32 site, int before, struct reftrace_token_state *token);
void __reftrace_put(const void *count, u32 site, int before, struct reftrace_token_state *token);
void __reftrace_add(const void *count, u32 site, int before, int change);

/* Called with the category off too, so that no object outlives itself in the ledger. */
void __reftrace_end(const void *count, u32 site, int value, enum reftrace_end why);

void __reftrace_link(const void *child, const void *parent);
void __reftrace_unlink(const void *child, const void *parent);

/* @count must point to an int that stays readable until the same task ends the wait. */
void __reftrace_wait_begin(const void *count, u32 site);
void __reftrace_wait_end(const void *count);

/* The function that a message names is the caller of these, so never tail-call them. */
__cold void __reftrace_printf(const struct reftrace_message *message, ...);
__cold void __reftrace_printf_on(const struct reftrace_message *message, const void *count, ...);

/* For Rust: @message is the three bytes, low first; @args is a core::fmt::Arguments. */
__cold void __reftrace_print_args(u32 message, const void *count, const void *args);

/* All but _add may sleep. A group is unregistered when @owner unloads. */
int __reftrace_counters_register(struct reftrace_counter_group *group, struct module *owner);
void __reftrace_counter_add(const struct reftrace_counter_group *group, u32 id, u64 amount);
void __reftrace_counters_read(const struct reftrace_counter_group *group, u32 first, u32 number,
			      u64 *values);
void __reftrace_counters_dump(const struct reftrace_counter_group *group, u32 first, u32 number);
void __reftrace_counters_reset(const struct reftrace_counter_group *group);

/*
 * Probes ignore a get or put whose caller has "reftrace_unprobed" in its symbol.
 * A wrapper around a probed function calls it from such a function, not inlined
 * and not as a tail call, and reports the event itself with a REFTRACE_CORE site.
 */

#endif /* _RDMA_REFTRACE_ABI_H */
