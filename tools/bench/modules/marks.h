/* SPDX-License-Identifier: GPL-2.0 */
/* Two instructions that do nothing. tools/bench/counter.c counts what runs between them. */

#ifndef BENCH_MARKS_H
#define BENCH_MARKS_H

#define MARK_START 0x31525252
#define MARK_STOP 0x32525252

#ifdef __x86_64__
#define mark(which) asm volatile("nopl %c0(%%rax)" : : "i"(which) : "memory")
#else
#define mark(which)
#endif

#endif
