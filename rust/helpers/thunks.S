/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The freestanding Rust object is built for an x86 kernel that has every mitigation.
 * On one that was configured without, these stand in for the thunks that it lacks.
 */

#include <linux/linkage.h>

#if !defined(CONFIG_RETHUNK) && !defined(CONFIG_MITIGATION_RETHUNK)
SYM_FUNC_START(__x86_return_thunk)
	ret
	int3
SYM_FUNC_END(__x86_return_thunk)
#endif

#if !defined(CONFIG_RETPOLINE) && !defined(CONFIG_MITIGATION_RETPOLINE)
SYM_FUNC_START(__x86_indirect_thunk_r11)
	jmp *%r11
	int3
SYM_FUNC_END(__x86_indirect_thunk_r11)
#endif
