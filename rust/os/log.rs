// SPDX-License-Identifier: GPL-2.0

//! The kernel log, and its rate limits.

use super::{
    bindings,
    platform::Buffer, //
};
use core::fmt;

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

#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Severity {
    Error = bindings::RR_LOG_ERROR,
    Warning = bindings::RR_LOG_WARNING,
    Info = bindings::RR_LOG_INFO,
}

/// About as much as `printk` keeps of a line.
const LINE_MAX: usize = 960;

/// Works in any context. The buffer is on the stack only while this runs.
#[inline(never)]
pub(crate) fn print(severity: Severity, line: fmt::Arguments<'_>) {
    let mut buffer = [0; LINE_MAX];
    let line = Buffer::format(&mut buffer, line);
    // SAFETY: `line` is a C string.
    unsafe { bindings::rr_log(severity as u32, line.as_c_str()) };
}

/// While this exists, C tells us of a panic.
pub(crate) struct PanicWatch(());

impl PanicWatch {
    /// # Safety
    ///
    /// There is one at a time.
    pub(crate) unsafe fn start() -> Self {
        // SAFETY: The notifier is static, and the caller promises that it is not registered.
        unsafe { bindings::rr_watch_panics() };
        Self(())
    }
}

impl Drop for PanicWatch {
    fn drop(&mut self) {
        // SAFETY: `start` registered it.
        unsafe { bindings::rr_unwatch_panics() };
    }
}
