// SPDX-License-Identifier: GPL-2.0

//! CPUs, and counters that each has its own copy of.

use super::{
    bindings,
    error::{
        Result,
        ENOMEM, //
    }, //
};

/// One more than the highest possible CPU number.
pub(crate) fn ids() -> u32 {
    // SAFETY: It only reads a variable that is fixed at boot.
    unsafe { bindings::rr_cpu_ids() }
}

#[inline(always)]
pub(crate) fn in_nmi() -> bool {
    // SAFETY: It can be called in any context.
    unsafe { bindings::rr_in_nmi() }
}

/// Waits for all running probe handlers to return.
pub(crate) fn wait_for_handlers() {
    // SAFETY: It only sleeps.
    unsafe { bindings::rr_wait_for_handlers() };
}

/// Waits until every task has slept, and so is past the start of any function that it was in.
pub(crate) fn wait_for_tasks() {
    // SAFETY: It only sleeps.
    unsafe { bindings::rr_wait_for_tasks() };
}

pub(crate) fn sleep_millis(millis: u32) {
    // SAFETY: It only sleeps.
    unsafe { bindings::rr_sleep(millis) };
}

/// # Invariants
///
/// `counters` is a per-CPU allocation of `len` counters, which we own.
pub(crate) struct PerCpuCounters {
    counters: usize,
    len: usize,
}

impl PerCpuCounters {
    /// `len` is above zero, and small enough for the per-CPU allocator not to warn.
    pub(crate) fn new(len: usize) -> Result<Self> {
        // SAFETY: It only allocates.
        match unsafe { bindings::rr_percpu_alloc(len) } {
            0 => Err(ENOMEM),
            counters => Ok(Self { counters, len }),
        }
    }

    /// A `u64 __percpu *`, for C to add through.
    pub(crate) fn as_ptr(&self) -> *mut u64 {
        self.counters as *mut u64
    }

    pub(crate) fn sum(&self, index: usize) -> Option<u64> {
        // SAFETY: By the type invariant an index below `len` is within the allocation.
        (index < self.len).then(|| unsafe { bindings::rr_percpu_sum(self.counters, index) })
    }
}

impl Drop for PerCpuCounters {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own the allocation.
        unsafe { bindings::rr_percpu_free(self.counters) };
    }
}
