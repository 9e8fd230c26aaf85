// SPDX-License-Identifier: GPL-2.0

//! The numbers that tell objects apart, where an address or a slot is used again.

use crate::engine::base::event::SERIAL_BITS;
use core::{
    ops::Range,
    sync::atomic::{
        AtomicU64,
        Ordering::{
            Acquire,
            Relaxed,
            Release, //
        }, //
    }, //
};

const MASK: u64 = (1 << SERIAL_BITS) - 1;

/// Numbers that one CPU has taken, and has yet to use.
pub(super) type Batch = Range<u64>;

#[repr(align(64))]
pub(super) struct Serials {
    /// The next number that nobody has taken.
    next: AtomicU64,
    /// What `next` was when [`Self::if_any_taken`] last did its work.
    seen: AtomicU64,
}

impl Serials {
    pub(super) fn after(origin: u64) -> Self {
        let first = (origin & MASK).wrapping_add(1);
        Self {
            next: AtomicU64::new(first),
            seen: AtomicU64::new(first),
        }
    }

    /// Runs `work`, unless it has been done since the last number was taken. `work` sees all that was
    /// written before any number was taken.
    pub(super) fn if_any_taken(&self, work: impl FnOnce()) {
        let next = self.next.load(Acquire);
        if self.seen.load(Acquire) != next {
            work();
            self.seen.store(next, Release);
        }
    }

    /// Never zero.
    #[inline(always)]
    pub(super) fn take(&self) -> u64 {
        loop {
            if let serial @ 1.. = self.next.fetch_add(1, Release) & MASK {
                return serial;
            }
        }
    }

    /// Never zero. An empty `batch` first gets `len` more.
    #[inline]
    pub(super) fn take_from(&self, batch: &mut Batch, len: u64) -> u64 {
        loop {
            if batch.is_empty() {
                let first = self.next.fetch_add(len, Relaxed);
                *batch = first..first.saturating_add(len);
            }
            if let Some(serial @ 1..) = batch.next().map(|it| it & MASK) {
                return serial;
            }
        }
    }
}
