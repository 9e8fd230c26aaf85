// SPDX-License-Identifier: GPL-2.0

//! The host's memory, and reading from addresses that may have nothing there.

use super::bindings;

pub(crate) fn total_bytes() -> usize {
    // SAFETY: It only reads a counter.
    unsafe { bindings::rr_memory_bytes() }
}

/// Fills `bytes` from `address`. Returns whether it could.
pub(crate) fn peek_into(address: usize, bytes: &mut [u8]) -> bool {
    // SAFETY: The buffer is as large as stated, and the helper survives a bad source.
    unsafe { bindings::rr_peek(bytes.as_mut_ptr().cast(), address, bytes.len()) }
}

pub(crate) fn peek<const N: usize>(address: usize) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    peek_into(address, &mut bytes).then_some(bytes)
}

pub(crate) fn peek_word(address: usize) -> Option<usize> {
    peek(address).map(usize::from_ne_bytes)
}

/// Reads from the running process, whose other threads may be changing what is there.
pub(crate) fn peek_user(address: usize) -> Option<u32> {
    let mut bytes = [0; 4];
    // SAFETY: The buffer is as large as stated, and the helper survives a bad source.
    let is_read =
        unsafe { bindings::rr_peek_user(bytes.as_mut_ptr().cast(), address, bytes.len()) };
    is_read.then(|| u32::from_ne_bytes(bytes))
}

/// As much of a C string as fits, and can be read. It may change or go meanwhile.
pub(crate) fn copy_name(address: usize, buffer: &mut [u8]) -> &[u8] {
    // SAFETY: The buffer is as large as stated, and the helper survives a bad source.
    let len = unsafe { bindings::rr_copy_name(buffer.as_mut_ptr(), address, buffer.len()) };
    buffer.get(..len).unwrap_or(&[])
}
