/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A thunk calls its function's body through a jump here. With call depth tracking, the kernel
 * puts its accounting in the padding before whatever is called, and a body has no padding.
 */

#include <linux/linkage.h>

#include "hook_thunk.h"

#ifdef USE_THUNKS

/* objtool needs the static call's key among this object's symbols. */
#define BODY(n)					\
	.pushsection .discard.addressable, "a";	\
	.quad __SCK__rr_body_call_##n;		\
	.popsection;				\
	SYM_FUNC_START(rr_body_##n);		\
	jmp __SCT__rr_body_call_##n;		\
	SYM_FUNC_END(rr_body_##n);

	.section THUNK_SECTION, "ax"
SYM_FUNC_START(rr_thunks_end)
	ENDBR
	RET
SYM_FUNC_END(rr_thunks_end)

	.text
	EACH_EXIT_THUNK(BODY)
	EACH_AROUND_THUNK(BODY)

#endif
