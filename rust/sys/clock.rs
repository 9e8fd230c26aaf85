// SPDX-License-Identifier: GPL-2.0

//! Events carry raw ticks: the TSC where the kernel trusts it, and otherwise monotonic
//! nanoseconds. They become the kernel log's seconds only when somebody reads them.

use crate::{
    bindings,
    engine::platform::Ticks, //
};

const NANOS_PER_MILLI: u64 = 1_000_000;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Clock(bindings::rr_clock);

impl Clock {
    /// Chooses the source of ticks. Call it once, before any is read.
    pub(crate) fn start() -> Self {
        let mut clock = bindings::rr_clock {
            ticks: 0,
            log_ns: 0,
            khz: 0,
        };
        // SAFETY: `clock` is valid for writes.
        unsafe { bindings::rr_clock_init(&mut clock) };
        Self(clock)
    }

    pub(crate) fn now() -> Ticks {
        // SAFETY: It can be called in any context.
        unsafe { bindings::rr_now() }
    }

    pub(crate) fn started(&self) -> Ticks {
        self.0.ticks
    }

    /// The nanoseconds from `from` to `to`, or zero if that is backwards.
    pub(crate) fn span(&self, from: Ticks, to: Ticks) -> u64 {
        let (ticks, khz) = (to.saturating_sub(from), u64::from(self.0.khz));
        let millis = ticks.checked_div(khz).unwrap_or(0);
        let rest = ticks.checked_rem(khz).unwrap_or(0);
        let nanos = rest.saturating_mul(NANOS_PER_MILLI).checked_div(khz);
        (millis.saturating_mul(NANOS_PER_MILLI)).saturating_add(nanos.unwrap_or(0))
    }

    /// A moment in the kernel log's nanoseconds.
    pub(crate) fn log_time(&self, time: Ticks) -> u64 {
        self.span(self.0.ticks, time).saturating_add(self.0.log_ns)
    }

    pub(crate) fn seconds(&self, seconds: u32) -> Ticks {
        u64::from(seconds).saturating_mul(u64::from(self.0.khz).saturating_mul(1000))
    }
}
