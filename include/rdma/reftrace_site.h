/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Call sites, tags and tokens: what every wrapper is made of.
 * Drivers include <rdma/reftrace.h>.
 */
#ifndef _RDMA_REFTRACE_SITE_H
#define _RDMA_REFTRACE_SITE_H

#include <linux/atomic.h>
#include <linux/compiler.h>
#include <linux/percpu.h>
#include <rdma/reftrace_abi.h>

#ifdef REFTRACE_DISABLE
#define __REFTRACE_BUILT false
#else
#define __REFTRACE_BUILT true
#endif

/**
 * struct reftrace_token - the receipt for one reference
 *
 * Embed one in whatever holds the reference, and pass it to the get and to the
 * put. It needs no set-up, and can be moved or used again after its put.
 * With ``REFTRACE_DISABLE`` it takes no room.
 */
struct reftrace_token {
	/* private: */
#ifndef REFTRACE_DISABLE
	struct reftrace_token_state state;
#endif
};

/* A site, and its id once it has been used. */
struct reftrace_place {
	u32 id;
	struct reftrace_site site;
};

#define __reftrace_text(literal) { literal, __builtin_strlen(literal) }

#ifdef REFTRACE_DISABLE
#define __reftrace_here(...) ((struct reftrace_place *)NULL)
#else
#define __reftrace_here(count_kind, tag_text)					\
({										\
	static struct reftrace_place __reftrace_place = {			\
		.site = {							\
			.module = __reftrace_text(KBUILD_MODNAME),		\
			.file = __reftrace_text(__FILE__),			\
			.function = { __func__, sizeof(__func__) - 1 },		\
			.tag = __reftrace_text(tag_text),			\
			.line = __LINE__,					\
			.kind = count_kind,					\
		},								\
	};									\
	&__reftrace_place;							\
})
#endif

#define __reftrace_if_token(arg, then, otherwise) \
	__builtin_choose_expr(__same_type(arg, struct reftrace_token *), then, otherwise)

#define __reftrace_sort_args(kind, a, b, ...)					\
	__reftrace_here(kind, __reftrace_if_token(a, b, a)),			\
	(struct reftrace_token_state *)						\
		__reftrace_if_token(a, a, __reftrace_if_token(b, b, NULL))

/* Turns a wrapper's optional tag and token into two arguments: a place and a token or NULL. */
#define __reftrace_pairing(kind, ...) __reftrace_sort_args(kind, ##__VA_ARGS__, "", "")

static noinline __cold __maybe_unused u32 __reftrace_first_use(struct reftrace_place *place)
{
	u32 id = __reftrace_site_define(&place->site, NULL);

	/* Pairs with the read in __reftrace_id(), on which the use of the id depends. */
	smp_store_release(&place->id, id);
	return id;
}

static __always_inline u32 __reftrace_id(struct reftrace_place *place)
{
	u32 id = READ_ONCE(place->id);

	return likely(id) ? id : __reftrace_first_use(place);
}

#ifdef CONFIG_X86_64
/*
 * The compiler does not see a call here. So a function whose wrappers are off saves no
 * register for their sake, and no call of one becomes a jump that hides its caller.
 */
#define __reftrace_call(what, count, place, before, token)			\
	asm volatile("call __reftrace_" #what "_saving" : ASM_CALL_CONSTRAINT	\
		     : "D"(count), "S"(place), "d"(before), "c"(token) : "cc", "memory")
#else
#define __reftrace_call(what, count, place, before, token) \
	__reftrace_##what(count, __reftrace_id(place), before, token)
#endif

static __always_inline void
__reftrace_get_at(const void *count, struct reftrace_place *place, int before,
		  struct reftrace_token_state *token)
{
	__reftrace_call(get, count, place, before, token);
}

static __always_inline void
__reftrace_put_at(const void *count, struct reftrace_place *place, int before,
		  struct reftrace_token_state *token)
{
	__reftrace_call(put, count, place, before, token);
}

static __always_inline void __reftrace_zero_at(const void *count, struct reftrace_place *place)
{
	__reftrace_call(end, count, place, 0, REFTRACE_END_ZERO);
}

static __always_inline bool __reftrace_on(void)
{
	return __REFTRACE_BUILT && static_branch_unlikely(&__reftrace_driver_key);
}

static __always_inline bool __reftrace_admits(enum reftrace_category category,
					      enum reftrace_level level)
{
	/* A stale value does no harm, and READ_ONCE() would not fold into the comparison. */
	return __REFTRACE_BUILT && unlikely(data_race(__reftrace_levels[category]) >= level);
}

/* After a get that was not recorded, the token must not speak for an earlier one. */
static __always_inline void __reftrace_blank(struct reftrace_token_state *token)
{
	if (__REFTRACE_BUILT && token)
		token->serial = 0;
}

#endif /* _RDMA_REFTRACE_SITE_H */
