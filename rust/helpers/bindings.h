/* SPDX-License-Identifier: GPL-2.0 */
/* What bindgen reads. It includes no kernel header, so one result serves every kernel. */

/* bindgen knows these names, and gives Rust's own types for them. */
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
typedef __SIZE_TYPE__ size_t;

#define u8 uint8_t
#define u32 uint32_t
#define u64 uint64_t
#define bool _Bool
#define __percpu

#include "../../include/rdma/reftrace_types.h"
#include "helpers.h"
#include "layout.h"
