// SPDX-License-Identifier: GPL-2.0

//! Rate limits for the kernel log.

use crate::bindings;

/// Each has its own budget, so that none can drown another.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Limit {
    Findings = bindings::RR_LIMIT_FINDINGS,
    /// Findings that a process can bring about at will.
    Provoked = bindings::RR_LIMIT_PROVOKED,
    Messages = bindings::RR_LIMIT_MESSAGES,
}

impl Limit {
    pub(crate) fn allows(self) -> bool {
        // SAFETY: `self` is one of the C enum's values.
        unsafe { bindings::rr_may_log(self as u32) }
    }
}
