// SPDX-License-Identifier: GPL-2.0

//! Our C helpers, as scripts/bindings declares them.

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

/// C's types as the kernel has them: `char` has no sign, and `long` is as wide as a pointer.
mod ctypes {
    pub use core::ffi::{
        c_int,
        c_uint,
        c_void, //
    };

    pub type c_char = u8;
    pub type c_ulong = usize;
}

include!(env!("REFTRACE_BINDINGS"));
