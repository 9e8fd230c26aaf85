// SPDX-License-Identifier: GPL-2.0

//! The crate's root where it is built with a `core` of its own, for a kernel that has no Rust.
//!
//! scripts/freestanding.mk builds it, and helpers/entry.c calls it. rdma_reftrace.rs is the other.

#![no_std]
#![deny(unsafe_op_in_unsafe_fn)]
// A panic is `BUG()`, and we run in other people's interrupt handlers.
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unreachable,
    clippy::unwrap_used
)]

mod api;
mod engine;
mod module;
mod observe;
mod os;
mod rdma;
mod report;
mod shared;

use module::Running;
use os::{
    error::to_status,
    global::Global, //
};

static RUNNING: Global<Running> = Global::new();

/// # Safety
///
/// Only the module's init function calls it.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_start() -> i32 {
    // SAFETY: That runs once, so `RUNNING` is empty.
    to_status(unsafe { Running::start().map(|it| RUNNING.fill(it)) })
}

/// # Safety
///
/// Only the module's exit function calls it.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_stop() {
    // SAFETY: Nothing else looks at `RUNNING`.
    unsafe { RUNNING.empty() };
}

/// Nothing can panic, but the language needs this. It makes an oops, as `BUG()` would.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: It only traps.
    unsafe {
        core::arch::asm!("ud2", options(noreturn))
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: It only traps.
    unsafe {
        core::arch::asm!("udf #0", options(noreturn))
    }
}
