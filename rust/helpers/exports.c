// SPDX-License-Identifier: GPL-2.0
/* The symbols of reftrace_abi.h. Rust defines most of them, but cannot export them. */

#include <linux/export.h>
#include <linux/percpu.h>
#include <rdma/reftrace_site.h>

#include "glue.h"
#include "stamp.h"

/* More than the engine keeps, so that it can tell a message which it must cut. */
#define TEXT_MAX 200

u8 __reftrace_levels[REFTRACE_NR_CATEGORIES] __read_mostly;
EXPORT_SYMBOL_GPL(__reftrace_levels);

struct static_key_false __reftrace_level_keys[REFTRACE_NR_LEVELS] = {
	[0 ... REFTRACE_NR_LEVELS - 1] = STATIC_KEY_FALSE_INIT,
};
EXPORT_SYMBOL_GPL(__reftrace_level_keys);

DEFINE_STATIC_KEY_FALSE(__reftrace_driver_key);
EXPORT_SYMBOL_GPL(__reftrace_driver_key);

/* On while gets and puts record callers, or whole stacks. */
static DEFINE_STATIC_KEY_FALSE(stack_key);

static void set_key(struct static_key_false *key, bool on)
{
	if (on)
		static_branch_enable(key);
	else
		static_branch_disable(key);
}

void rr_set_level(enum reftrace_category category, enum reftrace_level level)
{
	WRITE_ONCE(__reftrace_levels[category], level);
}

void rr_set_level_key(enum reftrace_level level, bool on)
{
	set_key(&__reftrace_level_keys[level], on);
}

void rr_set_driver_key(bool on)
{
	set_key(&__reftrace_driver_key, on);
}

void rr_set_stack_key(bool on)
{
	set_key(&stack_key, on);
}

/*
 * Gets and puts are stamped here, where the CPU, the task and the clock are an
 * instruction each. From Rust they are a call.
 */
static __always_inline u64 site_count(u32 site, int before)
{
	return (u64)(u32)before << 32 | site;
}

static __always_inline void stamp(typeof(rdma_reftrace_get) *event, const void *count, u64 what,
				  struct reftrace_token_state *token, u32 bits, bool by_tsc)
{
	unsigned long flags;

	local_irq_save(flags);
	event(count, what, by_tsc ? tsc() : monotonic_ticks(), token, actor() | bits,
	      current->comm);
	local_irq_restore(flags);
}

/* The frame of the driver that has called the function whose frame pointer is @link. */
#define FRAME_ABOVE(link, ip) \
	(&(struct rr_frame){ ip, (unsigned long)((link) + 2), *(link) })

#define OWN_LINK ((unsigned long *)__builtin_frame_address(0))
#define CALLER_FRAME() FRAME_ABOVE(OWN_LINK, _RET_IP_)

static noinline void unusual(const void *count, u64 what, bool is_get,
			     struct reftrace_token_state *token)
{
	if (in_nmi())
		rdma_reftrace_nmi(token);
	else if (is_get)
		stamp(rdma_reftrace_get, count, what, token, interrupt_bits(), clock_is_tsc());
	else
		stamp(rdma_reftrace_put, count, what, token, interrupt_bits(), clock_is_tsc());
}

static __always_inline void record(bool is_get, const void *count, u32 site, int before,
				   struct reftrace_token_state *token)
{
	u64 what = site_count(site, before);

	if (clock_is_tsc() && likely(!in_some_interrupt()))
		stamp(is_get ? rdma_reftrace_get : rdma_reftrace_put, count, what, token, 0, true);
	else
		unusual(count, what, is_get, token);
}

static __always_inline void
record_from(bool is_get, const void *count, u32 site, int before,
	    struct reftrace_token_state *token, const unsigned long *link, unsigned long ip)
{
	if (!static_branch_likely(&stack_key)) {
		record(is_get, count, site, before, token);
		return;
	}
	/* With preemption off, the path's id cannot be reclaimed before it has been stored. */
	preempt_disable_notrace();
	if (!in_nmi())
		site = rdma_reftrace_path(count, !site && !is_get && token ? token->get_site : site,
					  FRAME_ABOVE(link, ip));
	record(is_get, count, site, before, token);
	preempt_enable_notrace();
}

void __reftrace_get(const void *count, u32 site, int before, struct reftrace_token_state *token)
{
	record_from(true, count, site, before, token, OWN_LINK, _RET_IP_);
}

void __reftrace_put(const void *count, u32 site, int before, struct reftrace_token_state *token)
{
	record_from(false, count, site, before, token, OWN_LINK, _RET_IP_);
}

#ifdef CONFIG_X86_64

/* saving.S calls these. */
void rr_get_at(const void *count, struct reftrace_place *place, int before,
	       struct reftrace_token_state *token, const unsigned long *link)
{
	record_from(true, count, __reftrace_id(place), before, token, link, link[1]);
}

void rr_put_at(const void *count, struct reftrace_place *place, int before,
	       struct reftrace_token_state *token, const unsigned long *link)
{
	record_from(false, count, __reftrace_id(place), before, token, link, link[1]);
}

void rr_end_at(const void *count, struct reftrace_place *place, int value, enum reftrace_end why)
{
	__reftrace_end(count, __reftrace_id(place), value, why);
}

#define EXPORT_FROM_ASSEMBLY EXPORT_SYMBOL_GPL

EXPORT_FROM_ASSEMBLY(__reftrace_get_saving);
EXPORT_FROM_ASSEMBLY(__reftrace_put_saving);
EXPORT_FROM_ASSEMBLY(__reftrace_end_saving);

#endif

void __reftrace_create(const void *count, u32 site, int initial,
		       struct reftrace_token_state *token, const char *type, size_t type_len)
{
	preempt_disable_notrace();
	rdma_reftrace_create(count, site_count(site, initial), token, type, type_len,
			     CALLER_FRAME());
	preempt_enable_notrace();
}

void __reftrace_add(const void *count, u32 site, int before, int change)
{
	rdma_reftrace_add(count, site_count(site, before), change, CALLER_FRAME());
}

static __printf(4, 0) void vmessage(u32 message, const void *count, unsigned long caller,
				    const char *format, va_list args)
{
	char text[TEXT_MAX];

	rdma_reftrace_message(message, count, caller, text,
			      vscnprintf(text, sizeof(text), format, args));
}

static u32 packed(const struct reftrace_message *message)
{
	return message->category_and_level | message->line_low << 8 | message->line_high << 16;
}

void __reftrace_printf(const struct reftrace_message *message, ...)
{
	va_list args;

	va_start(args, message);
	vmessage(packed(message), NULL, _RET_IP_, (const char *)(message + 1), args);
	va_end(args);
}
EXPORT_SYMBOL_GPL(__reftrace_printf);

void __reftrace_printf_on(const struct reftrace_message *message, const void *count, ...)
{
	va_list args;

	va_start(args, count);
	vmessage(packed(message), count, _RET_IP_, (const char *)(message + 1), args);
	va_end(args);
}
EXPORT_SYMBOL_GPL(__reftrace_printf_on);

#ifdef CONFIG_RUST
/*
 * A Rust driver shares its core library with the kernel, and perhaps not with us. So
 * the kernel formats @args, through the conversion that it has for Rust's own messages.
 */
void __reftrace_print_args(u32 message, const void *count, const void *args)
{
	static const char rust_arguments[] = "%pA";
	char text[TEXT_MAX];

	rdma_reftrace_message(message, count, _RET_IP_, text,
			      scnprintf(text, sizeof(text), rust_arguments, args));
}
EXPORT_SYMBOL_GPL(__reftrace_print_args);
#endif

void __reftrace_counter_add(const struct reftrace_counter_group *group, u32 id, u64 amount)
{
	u64 __percpu *values = READ_ONCE(group->values);

	if (likely(values))
		this_cpu_add(values[id], amount);
}
EXPORT_SYMBOL_GPL(__reftrace_counter_add);

#define EXPORT_FROM_RUST EXPORT_SYMBOL_GPL

EXPORT_FROM_RUST(__reftrace_site_define);
EXPORT_FROM_RUST(__reftrace_site_lookup);
EXPORT_FROM_RUST(__reftrace_create);
EXPORT_FROM_RUST(__reftrace_get);
EXPORT_FROM_RUST(__reftrace_put);
EXPORT_FROM_RUST(__reftrace_add);
EXPORT_FROM_RUST(__reftrace_end);
EXPORT_FROM_RUST(__reftrace_link);
EXPORT_FROM_RUST(__reftrace_unlink);
EXPORT_FROM_RUST(__reftrace_wait_begin);
EXPORT_FROM_RUST(__reftrace_wait_end);
EXPORT_FROM_RUST(__reftrace_counters_register);
EXPORT_FROM_RUST(__reftrace_counters_read);
EXPORT_FROM_RUST(__reftrace_counters_dump);
EXPORT_FROM_RUST(__reftrace_counters_reset);

#if IS_BUILTIN(CONFIG_KUNIT)
EXPORT_FROM_RUST(__reftrace_test_read);
#endif
