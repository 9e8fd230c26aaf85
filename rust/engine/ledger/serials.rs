// SPDX-License-Identifier: GPL-2.0

//! The numbers that tell objects apart, where an address or a slot is used again.

use crate::engine::base::event::SERIAL_BITS;
use core::{
    ops::Range,
    sync::atomic::{
        AtomicU64,
        Ordering::Relaxed, //
    }, //
};

const MASK: u64 = (1 << SERIAL_BITS) - 1;

/// Numbers that one CPU has taken, and has yet to use.
pub(super) type Batch = Range<u64>;

/// The next number that nobody has taken.
#[repr(align(64))]
pub(super) struct Serials(AtomicU64);

impl Serials {
    pub(super) fn after(origin: u64) -> Self {
        Self(AtomicU64::new((origin & MASK).wrapping_add(1)))
    }

    pub(super) fn take(&self) -> u64 {
        self.take_from(&mut Batch::default(), 1)
    }

    /// Never zero. An empty `batch` first gets `len` more.
    #[inline]
    pub(super) fn take_from(&self, batch: &mut Batch, len: u64) -> u64 {
        loop {
            if batch.is_empty() {
                let first = self.0.fetch_add(len, Relaxed);
                *batch = first..first.saturating_add(len);
            }
            if let Some(serial @ 1..) = batch.next().map(|it| it & MASK) {
                return serial;
            }
        }
    }
}
