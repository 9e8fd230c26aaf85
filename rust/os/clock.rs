// SPDX-License-Identifier: GPL-2.0

//! Events carry raw ticks, of the TSC or of the monotonic clock (helpers/clock.c). They become the
//! kernel log's seconds only when somebody reads them.

use super::{
    bindings,
    platform::Ticks, //
};

const NANOS_PER_MILLI: u64 = 1_000_000;

/// While this exists, the clock is kept right across a suspend.
pub(crate) struct Clock(());

impl Clock {
    /// Chooses the source of ticks.
    ///
    /// # Safety
    ///
    /// It is called once, before anything else here.
    pub(crate) unsafe fn start() -> Self {
        // SAFETY: Nobody is reading what it writes, and its notifier is not registered yet.
        unsafe { bindings::rr_clock_start() };
        Self(())
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        // SAFETY: `start` registered the notifier that this removes.
        unsafe { bindings::rr_clock_stop() };
    }
}

/// Gives up the TSC if the kernel has found it unreliable. May sleep.
pub(crate) fn review() {
    // SAFETY: It has no preconditions.
    unsafe { bindings::rr_clock_review() };
}

fn origin() -> bindings::rr_clock {
    // SAFETY: Only `start` writes it, and that was promised to come first.
    unsafe { bindings::rr_clock }
}

#[inline(always)]
pub(crate) fn now() -> Ticks {
    // SAFETY: It can be called in any context.
    unsafe { bindings::rr_now() }
}

pub(crate) fn started() -> Ticks {
    origin().ticks
}

/// The nanoseconds from `from` to `to`, or zero if that is backwards.
pub(crate) fn span(from: Ticks, to: Ticks) -> u64 {
    let (ticks, khz) = (to.saturating_sub(from), u64::from(origin().khz));
    let millis = ticks.checked_div(khz).unwrap_or(0);
    let rest = ticks.checked_rem(khz).unwrap_or(0);
    let nanos = rest.saturating_mul(NANOS_PER_MILLI).checked_div(khz);
    (millis.saturating_mul(NANOS_PER_MILLI)).saturating_add(nanos.unwrap_or(0))
}

/// A moment in the kernel log's nanoseconds.
pub(crate) fn log_time(time: Ticks) -> u64 {
    span(started(), time).saturating_add(origin().log_ns)
}

pub(crate) fn seconds(seconds: u32) -> Ticks {
    u64::from(seconds).saturating_mul(u64::from(origin().khz).saturating_mul(1000))
}
