// SPDX-License-Identifier: GPL-2.0

//! The hardware watchpoints of helpers/watchpoint.c.

use super::{
    bindings,
    error::{
        to_result,
        Result, //
    }, //
};

/// While this exists, C tells us of each inline get of a count.
///
/// # Invariants
///
/// The number came from `rr_watchpoint_add`.
pub(crate) struct Watchpoint(usize);

impl Watchpoint {
    /// May sleep.
    pub(crate) fn new(count: usize) -> Result<Self> {
        let mut watchpoint = 0;
        // SAFETY: It reads nothing at `count`. The helper has a lock of its own.
        to_result(unsafe { bindings::rr_watchpoint_add(&mut watchpoint, count) })?;
        Ok(Self(watchpoint))
    }
}

impl Drop for Watchpoint {
    fn drop(&mut self) {
        // SAFETY: This is the type invariant. The helper has a lock of its own.
        unsafe { bindings::rr_watchpoint_remove(self.0) };
    }
}
