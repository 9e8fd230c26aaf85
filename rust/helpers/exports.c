// SPDX-License-Identifier: GPL-2.0
/* The symbols of reftrace_abi.h. Rust defines most of them, but cannot export them. */

#include <linux/export.h>
#include <linux/percpu.h>
#include <rdma/reftrace_site.h>

#include "glue.h"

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

/* Records a get or a put that could take no short cut. */
void rr_finish(struct rr_wrapped *call, bool is_get)
{
	if (in_nmi()) {
		rdma_reftrace_nmi(call->token);
		return;
	}
	if (call->place)
		call->site = __reftrace_id(call->place);
	/* With preemption off, the id of the event's path cannot be reclaimed before it is stored. */
	preempt_disable_notrace();
	rdma_reftrace_finish(call, is_get);
	preempt_enable_notrace();
}

#ifdef CONFIG_X86_64

/* saving.S reads the id. */
static_assert(offsetof(struct reftrace_place, id) == 0);

void rr_end(struct rr_wrapped *call);

/* saving.S calls this. It has an enum reftrace_end where a get or a put has its token. */
void rr_end(struct rr_wrapped *call)
{
	__reftrace_end(call->count, __reftrace_id(call->place), call->before, (long)call->token);
}

#define EXPORT_FROM_ASSEMBLY EXPORT_SYMBOL_GPL

EXPORT_FROM_ASSEMBLY(__reftrace_get_saving);
EXPORT_FROM_ASSEMBLY(__reftrace_put_saving);
EXPORT_FROM_ASSEMBLY(__reftrace_end_saving);

/* The frame of the driver that has called the running function. */
#define OWN_LINK ((unsigned long *)__builtin_frame_address(0))
#define CALLER_FRAME() (&(struct rr_frame){ _RET_IP_, (unsigned long)(OWN_LINK + 2), *OWN_LINK })

#else

#define WRAPPED(count, site, before, token) \
	(&(struct rr_wrapped){ site, NULL, count, before, token, .ip = _RET_IP_ })

void __reftrace_get(const void *count, u32 site, int before, struct reftrace_token_state *token)
{
	rdma_reftrace_get(WRAPPED(count, site, before, token));
}

void __reftrace_put(const void *count, u32 site, int before, struct reftrace_token_state *token)
{
	rdma_reftrace_put_anywhere(WRAPPED(count, site, before, token));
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
