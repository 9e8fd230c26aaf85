// SPDX-License-Identifier: GPL-2.0

//! The functions of include/rdma/reftrace_abi.h, which says what each is for.

pub(crate) mod counters;
mod counts;
mod messages;
#[cfg(CONFIG_KUNIT = "y")]
pub(crate) mod testing;

use crate::bindings::reftrace_str;

/// # Safety
///
/// `text` is null, or valid for `len` bytes during `'a`.
unsafe fn bytes<'a>(text: *const u8, len: usize) -> &'a [u8] {
    match text.is_null() {
        true => &[],
        // SAFETY: The caller promises this.
        false => unsafe { core::slice::from_raw_parts(text, len) },
    }
}

/// # Safety
///
/// As for [`bytes`].
unsafe fn text(text: &reftrace_str) -> &[u8] {
    // SAFETY: The caller promises this.
    unsafe { bytes(text.text, text.len) }
}
