// SPDX-License-Identifier: GPL-2.0

//! The files through which processes hold their contexts and CM ids.
//!
//! A file is known here by the address of its private data, which is only ever compared.

use super::{
    device::visiting,
    resource::no_process,
    Process, //
};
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

/// `None` if it has ended. `cgroup` is zeroes, and gets its path.
pub(crate) fn process(pid: u32, cgroup: &mut [u8]) -> Option<Process> {
    let mut facts = no_process();
    // SAFETY: The buffer is as large as stated.
    let lives = unsafe { c::rr_describe(pid, &mut facts, cgroup.as_mut_ptr(), cgroup.len()) };
    lives.then(|| facts.into())
}
