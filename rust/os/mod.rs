// SPDX-License-Identifier: GPL-2.0

//! Safe types over the C helpers: all that the module needs of the kernel itself.
//!
//! Nothing here uses the `kernel` crate, so it is the same code on a kernel that has no Rust.

pub(crate) mod bindings;
pub(crate) mod blocked;
pub(crate) mod cgroup;
pub(crate) mod clock;
pub(crate) mod cpu;
pub(crate) mod debugfs;
pub(crate) mod error;
pub(crate) mod global;
pub(crate) mod hook;
pub(crate) mod kernel;
pub(crate) mod keys;
pub(crate) mod log;
pub(crate) mod memory;
pub(crate) mod module;
pub(crate) mod params;
pub(crate) mod platform;
pub(crate) mod sync;
pub(crate) mod task;
pub(crate) mod thread;
pub(crate) mod trace;
pub(crate) mod trap;
pub(crate) mod value;

pub(crate) mod work;

pub(crate) use self::kernel::Os;

/// The bytes of a C string.
///
/// # Safety
///
/// `text` ends in a NUL, and stays as it is for `'a`.
#[allow(
    clippy::disallowed_methods,
    reason = "the kernel crate's own may not be there"
)]
pub(crate) unsafe fn c_bytes<'a>(text: *const u8) -> &'a [u8] {
    // SAFETY: The caller promises this.
    unsafe { core::ffi::CStr::from_ptr(text.cast()) }.to_bytes()
}
