// SPDX-License-Identifier: GPL-2.0
/* The symbols of reftrace_abi.h. Rust defines most of them, but cannot export them. */

#include <linux/export.h>
#include <linux/percpu.h>
#include <rdma/reftrace_site.h>

#include "glue.h"
#include "stamp.h"
#include "wrapped.h"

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

/* With preemption off, the id of the event's path cannot be reclaimed before it has been stored. */
static noinline void finish(struct rr_wrapped *call, u32 site, bool is_get)
{
	preempt_disable_notrace();
	rdma_reftrace_finish(call, site, is_get);
	preempt_enable_notrace();
}

/*
 * Gets and puts are stamped here, where the CPU, the task and the clock are an
 * instruction each. From Rust they are a call.
 */
static __always_inline void stamp(bool is_get, struct rr_wrapped *call, u32 site, u32 bits,
				  bool by_tsc)
{
	typeof(rdma_reftrace_get) *record = is_get ? rdma_reftrace_get : rdma_reftrace_put;
	struct rr_unfinished left;
	unsigned long flags;
	u64 time;

	local_irq_save(flags);
	time = by_tsc ? tsc() : monotonic_ticks();
	left = record(call, site, time, actor() | bits, raw_smp_processor_id(), current->comm);
	local_irq_restore(flags);
	if (unlikely(left.call))
		finish(left.call, left.site, is_get);
}

static noinline void unusual(struct rr_wrapped *call, u32 site, bool is_get)
{
	if (in_nmi())
		rdma_reftrace_nmi(call->token);
	else if (is_get)
		stamp(true, call, site, interrupt_bits(), clock_is_tsc());
	else
		stamp(false, call, site, interrupt_bits(), clock_is_tsc());
}

static __always_inline void record(bool is_get, struct rr_wrapped *call, u32 site)
{
	/* A put that has no site is placed at its token's get. */
	if (!is_get && !site && call->token)
		site = call->token->get_site;
	if (clock_is_tsc() && likely(!in_some_interrupt()))
		stamp(is_get, call, site, 0, true);
	else
		unusual(call, site, is_get);
}

#ifdef CONFIG_X86_64

static noinline void first_use(struct rr_wrapped *call, struct reftrace_place *place, bool is_get)
{
	record(is_get, call, __reftrace_id(place));
}

static __always_inline void record_at(bool is_get, struct rr_wrapped *call,
				      struct reftrace_place *place)
{
	u32 site = READ_ONCE(place->id);

	if (likely(site))
		record(is_get, call, site);
	else
		first_use(call, place, is_get);
}

/* saving.S calls these. */
void rr_get(struct rr_wrapped *call, u32 site)
{
	record(true, call, site);
}

void rr_put(struct rr_wrapped *call, u32 site)
{
	record(false, call, site);
}

void rr_get_at(struct rr_wrapped *call, struct reftrace_place *place)
{
	record_at(true, call, place);
}

void rr_put_at(struct rr_wrapped *call, struct reftrace_place *place)
{
	record_at(false, call, place);
}

/* Its last argument is the enum reftrace_end, where the others have a token. */
void rr_end_at(struct rr_wrapped *call, struct reftrace_place *place)
{
	__reftrace_end(call->count, __reftrace_id(place), call->before, (long)call->token);
}

#define EXPORT_FROM_ASSEMBLY EXPORT_SYMBOL_GPL

EXPORT_FROM_ASSEMBLY(__reftrace_get_saving);
EXPORT_FROM_ASSEMBLY(__reftrace_put_saving);
EXPORT_FROM_ASSEMBLY(__reftrace_end_saving);

/* The frame of the driver that has called the running function. */
#define OWN_LINK ((unsigned long *)__builtin_frame_address(0))
#define CALLER_FRAME() (&(struct rr_frame){ _RET_IP_, (unsigned long)(OWN_LINK + 2), *OWN_LINK })

#else

void __reftrace_get(const void *count, u32 site, int before, struct reftrace_token_state *token)
{
	record(true, &(struct rr_wrapped){ count, before, token, .ip = _RET_IP_ }, site);
}

void __reftrace_put(const void *count, u32 site, int before, struct reftrace_token_state *token)
{
	record(false, &(struct rr_wrapped){ count, before, token, .ip = _RET_IP_ }, site);
}

#define CALLER_FRAME() (&(struct rr_frame){ .ip = _RET_IP_ })

#endif

static __always_inline u64 site_count(u32 site, int before)
{
	return (u64)(u32)before << 32 | site;
}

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
	preempt_disable_notrace();
	rdma_reftrace_add(count, site_count(site, before), change, CALLER_FRAME());
	preempt_enable_notrace();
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
