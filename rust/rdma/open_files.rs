// SPDX-License-Identifier: GPL-2.0

//! The files through which processes hold their contexts and CM ids.
//!
//! A file is known here by the address of its private data, which is only ever compared.

use super::device::visiting;
use crate::os::bindings as c;

/// The file of the context with this key, which may have gone.
pub(crate) fn of_context(key: usize) -> Option<usize> {
    peek!(key, context_file)
}

/// Likewise for a process's CM id.
pub(crate) fn of_cm_id(key: usize) -> Option<usize> {
    peek!(peek!(key, cm_context)?, ucma_file)
}

/// Visits the devices that a process has descriptors for, or else those that it has `mapped`.
/// May sleep, but `visit` may not.
pub(crate) fn for_each(pid: u32, mapped: bool, mut visit: impl FnMut(usize)) {
    // SAFETY: The helper uses the two only while it runs.
    visiting(&mut visit, |call, context| unsafe {
        c::rr_open_files(pid, mapped, call, context)
    });
}
