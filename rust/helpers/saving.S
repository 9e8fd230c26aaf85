/* SPDX-License-Identifier: GPL-2.0 */
/* The wrappers' ways in on x86. See __reftrace_call() for those that keep every register. */

#include <linux/linkage.h>

#ifndef RET
#define RET ret
#endif

/*
 * Makes a struct rr_wrapped of the return address and the arguments, in place of the first
 * argument. The second, which is a site or a place, stays where it is.
 */
.macro PUSH_WRAPPED
	push %rbp
#ifdef CONFIG_FRAME_POINTER
	mov %rsp, %rbp
#endif
	push %rcx
	push %rdx
	push %rdi
	mov %rsp, %rdi
.endm

.macro PLAIN name, function
SYM_FUNC_START(\name)
	PUSH_WRAPPED
	call \function
	add $24, %rsp
	pop %rbp
	RET
SYM_FUNC_END(\name)
.endm

.macro SAVING name, function
SYM_FUNC_START(\name)
	PUSH_WRAPPED
	.irp register, rax, rsi, r8, r9, r10, r11
	push %\register
	.endr
	call \function
	.irp register, r11, r10, r9, r8, rsi, rax, rdi, rdx, rcx, rbp
	pop %\register
	.endr
	RET
SYM_FUNC_END(\name)
.endm

	.text
	PLAIN __reftrace_get, rr_get
	PLAIN __reftrace_put, rr_put
	SAVING __reftrace_get_saving, rr_get_at
	SAVING __reftrace_put_saving, rr_put_at
	SAVING __reftrace_end_saving, rr_end_at
