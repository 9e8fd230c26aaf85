/* SPDX-License-Identifier: GPL-2.0 */
/* The wrappers' ways in on x86, which keep every register. See __reftrace_call(). */

#include <linux/linkage.h>

#ifndef RET
#define RET ret
#endif

/* The function gets the four arguments, and then our frame pointer. */
.macro SAVING name, function
SYM_FUNC_START(\name)
	push %rbp
	mov %rsp, %rbp
	.irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	push %\register
	.endr
	mov %rbp, %r8
	call \function
	.irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
	pop %\register
	.endr
	pop %rbp
	RET
SYM_FUNC_END(\name)
.endm

	.text
	SAVING __reftrace_get_saving, rr_get_at
	SAVING __reftrace_put_saving, rr_put_at
	SAVING __reftrace_end_saving, rr_end_at
