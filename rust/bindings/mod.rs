// SPDX-License-Identifier: GPL-2.0

//! The RDMA and fprobe types, which `kernel::bindings` lacks, and our C helpers.

#![allow(
    clippy::all,
    clippy::restriction,
    clippy::pedantic,
    dead_code,
    improper_ctypes,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

type __kernel_size_t = usize;
type __kernel_ssize_t = isize;

include!(env!("REFTRACE_BINDINGS"));
