// SPDX-License-Identifier: GPL-2.0

//! The work items of helpers/work.c.

use super::bindings;

/// Ticks of the watchdog in a second.
pub(crate) const WATCHDOG_HZ: u32 = bindings::RR_WATCHDOG_HZ;

/// While this exists, the watchdog ticks and upkeep is done on request.
pub(crate) struct Workers(());

impl Workers {
    pub(crate) fn start() -> Self {
        // SAFETY: It only queues a static work item.
        unsafe { bindings::rr_work_start() };
        Self(())
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // SAFETY: It only waits for static work items.
        unsafe { bindings::rr_work_stop() };
    }
}

/// Works in any context.
pub(crate) fn request_upkeep() {
    // SAFETY: It only queues a static work item.
    unsafe { bindings::rr_work_request() };
}
