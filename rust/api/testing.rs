// SPDX-License-Identifier: GPL-2.0

//! Lets KUnit suites, ours and drivers', read what users would.

use crate::{
    engine::{
        Category,
        Mask, //
    },
    report::{
        self,
        File, //
    },
    state::{
        state,
        State, //
    },
    sys::buffer::Buffer, //
};
use kernel::prelude::*;

/// Renders the file at `path` in our debugfs directory, for as far as it fits.
pub(crate) fn read(state: &'static State, path: &[u8], out: &mut Buffer<'_>) -> Result {
    let file = match path.strip_prefix(b"history/") {
        Some(b"all") => Some(File::History(Mask::ALL)),
        Some(name) => Category::from_name(name).map(|it| File::History(Mask::of(&[it]))),
        None => report::TOP
            .iter()
            .find(|it| it.0.to_bytes() == path)
            .map(|it| it.1),
    };
    let mut records = file.ok_or(ENOENT)?.records(state)?;
    while records.advance() {
        records.show(out)?;
    }
    Ok(())
}

/// # Safety
///
/// `path` is a C string, and `buffer` is valid for writes of `size` bytes.
#[no_mangle]
unsafe extern "C" fn __reftrace_test_read(
    path: *const c_char,
    buffer: *mut u8,
    size: usize,
) -> isize {
    // SAFETY: The caller promises this.
    let (path, buffer) = unsafe {
        buffer.write_bytes(0, size);
        (
            CStr::from_char_ptr(path),
            core::slice::from_raw_parts_mut(buffer, size),
        )
    };
    let mut buffer = Buffer::new(buffer);
    let state = state().ok_or(ENODEV);
    match state.and_then(|it| read(it, path.to_bytes(), &mut buffer)) {
        Ok(()) => buffer.bytes().len() as isize,
        Err(error) => error.to_errno() as isize,
    }
}
