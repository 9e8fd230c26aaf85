// SPDX-License-Identifier: GPL-2.0

//! Safe types over the parts of the kernel that the `kernel` crate does not cover.

pub(crate) mod buffer;
pub(crate) mod clock;
pub(crate) mod code;
pub(crate) mod cpu;
pub(crate) mod data_path;
pub(crate) mod debugfs;
pub(crate) mod fprobe;
pub(crate) mod functions;
pub(crate) mod global;
pub(crate) mod keys;
pub(crate) mod log;
pub(crate) mod module;
pub(crate) mod os;
pub(crate) mod params;
pub(crate) mod trace;
mod value;
pub(crate) mod verbs;
pub(crate) mod work;

use kernel::prelude::*;

/// The bytes of a C string.
///
/// # Safety
///
/// `text` ends in a NUL, and stays as it is for `'a`.
unsafe fn c_bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: The caller promises this.
    unsafe { CStr::from_char_ptr(text) }.to_bytes()
}
