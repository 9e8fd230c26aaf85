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
#include <rdma/reftrace_types.h>

struct module;

/* For each category, the least severe level being recorded; REFTRACE_OFF if it is off. */
extern u8 __reftrace_levels[REFTRACE_NR_CATEGORIES];

/* On while some category records that level. */
extern struct static_key_false __reftrace_level_keys[REFTRACE_NR_LEVELS];

/* On while the driver category is. */
extern struct static_key_false __reftrace_driver_key;

/*
 * A site's id is good until the module that @site names unloads; 0 means unknown.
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

#ifdef CONFIG_X86_64
/*
 * __reftrace_get(), _put() and _end() for __reftrace_call(). They take a struct
 * reftrace_place for the site, and change no register but the flags.
 */
void __reftrace_get_saving(void);
void __reftrace_put_saving(void);
void __reftrace_end_saving(void);
#endif

void __reftrace_link(const void *child, const void *parent);
void __reftrace_unlink(const void *child, const void *parent);

/* @count must point to an int that stays readable until the same task ends the wait. */
void __reftrace_wait_begin(const void *count, u32 site);
void __reftrace_wait_end(const void *count);

/* The function that a message names is the caller of these, so never tail-call them. */
__cold void __reftrace_printf(const struct reftrace_message *message, ...);
__cold void __reftrace_printf_on(const struct reftrace_message *message, const void *count, ...);

/*
 * For Rust: @message is the three bytes, low first. @args is a core::fmt::Arguments,
 * which only the kernel's own formatter reads, as it does for pr_info!().
 */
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
