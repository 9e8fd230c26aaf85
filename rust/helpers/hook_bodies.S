/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A thunk calls its function's body through a jump here. With call depth tracking, the kernel
 * puts its accounting in the padding before whatever is called, and a body has no padding.
 */

#include <linux/linkage.h>

#include "hook_thunk.h"

#ifdef USE_THUNKS

/* SYM_FUNC_START() would add an ENDBR on some kernels. Before Linux 6.2, nothing is padded. */
#ifndef SYM_F_ALIGN
#define SYM_F_ALIGN SYM_A_ALIGN
#endif

/* objtool needs the static call's key among this object's symbols. */
#define BODY(n)							\
	.pushsection .discard.addressable, "a";			\
	.quad __SCK__rr_body_call_##n;				\
	.popsection;						\
	SYM_START(rr_body_##n, SYM_L_GLOBAL, SYM_F_ALIGN);	\
	jmp __SCT__rr_body_call_##n;				\
	SYM_FUNC_END(rr_body_##n);

	.section THUNK_SECTION, "ax"
SYM_FUNC_START(rr_thunks_end)
	ENDBR
	RET
SYM_FUNC_END(rr_thunks_end)

	.text
	EACH_BRIEF_THUNK(BODY)
	EACH_EXIT_THUNK(BODY)
	EACH_AROUND_THUNK(BODY)

#endif
