// SPDX-License-Identifier: GPL-2.0

//! Processes and threads, by their ids in the first namespace.

use super::{
    bindings,
    error::Result,
    platform::{
        Array,
        Stamp, //
    }, //
};
use core::mem::MaybeUninit;

/// So many processes can start between counting them and listing them.
const NEWCOMERS: usize = 256;

#[inline(always)]
pub(crate) fn thread_id() -> u32 {
    // SAFETY: It can be called in any context.
    unsafe { bindings::rr_thread_id() }
}

/// Whether the running code was called by this process, and has not merely interrupted it.
pub(crate) fn runs_for(pid: u32) -> bool {
    // SAFETY: It can be called in any context.
    unsafe { bindings::rr_runs_for(pid) }
}

/// `start` tells the process from later ones that have its id.
pub(crate) fn has_ended(pid: u32, start: u64) -> bool {
    // SAFETY: It only looks the process up, under RCU.
    unsafe { bindings::rr_has_ended(pid, start) }
}

/// The address of the futex that a thread sleeps on, or zero.
pub(crate) fn futex_of(thread: u32) -> usize {
    // SAFETY: It only looks at the thread under RCU, in a way that cannot fault.
    unsafe { bindings::rr_futex_of(thread) }
}

/// The clock of processes' start times.
pub(crate) fn process_clock() -> u64 {
    // SAFETY: It only reads the clock.
    unsafe { bindings::rr_process_clock() }
}

/// The ids of all processes, and then zeroes. May sleep.
pub(crate) fn process_ids() -> Result<Array<u32>> {
    // SAFETY: It stores no more than it is told there is room for, and returns how many there are.
    let list = |ids: &mut [u32]| unsafe { bindings::rr_process_ids(ids.as_mut_ptr(), ids.len()) };
    let mut ids = Array::new(list(&mut []).saturating_add(NEWCOMERS), || 0)?;
    list(&mut ids);
    Ok(ids)
}

/// The present time, with the name of a thread that has not ended.
pub(crate) fn stamp_of(thread: u32) -> Option<Stamp> {
    let mut stamp = MaybeUninit::<Stamp>::uninit();
    // SAFETY: `stamp` is valid for writes, and has the layout of `struct rr_stamp`. The helper fills in all
    // of it if it returns true.
    unsafe { bindings::rr_stamp_of(thread, stamp.as_mut_ptr().cast()).then(|| stamp.assume_init()) }
}
