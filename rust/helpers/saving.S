/* SPDX-License-Identifier: GPL-2.0 */
/* The wrappers' ways in on x86. See __reftrace_call() for those that keep every register. */

#include <linux/linkage.h>

#ifndef RET
#define RET ret
#endif

/* Makes a struct rr_wrapped of the return address and the arguments, and points %rdi to it. */
.macro PUSH_WRAPPED place, site
	push %rbp
#ifdef CONFIG_FRAME_POINTER
	mov %rsp, %rbp
#endif
	push %rcx
	push %rdx
	push %rdi
	pushq \place
	pushq \site
	mov %rsp, %rdi
.endm

.macro PLAIN name, function
SYM_FUNC_START(\name)
	PUSH_WRAPPED $0, %rsi
	call \function
	add $40, %rsp
	pop %rbp
	RET
SYM_FUNC_END(\name)
.endm

.macro SAVING name, function
SYM_FUNC_START(\name)
	PUSH_WRAPPED %rsi, (%rsi)
	.irp register, rax, r8, r9, r10, r11
	push %\register
	.endr
	call \function
	/* The first value that %rsi gets is the site, which is not wanted. */
	.irp register, r11, r10, r9, r8, rax, rsi, rsi, rdi, rdx, rcx, rbp
	pop %\register
	.endr
	RET
SYM_FUNC_END(\name)
.endm

	.text
	PLAIN __reftrace_get, rdma_reftrace_get
	PLAIN __reftrace_put, rdma_reftrace_put_anywhere
	SAVING __reftrace_get_saving, rdma_reftrace_get
	SAVING __reftrace_put_saving, rdma_reftrace_put
	SAVING __reftrace_end_saving, rr_end
