// SPDX-License-Identifier: GPL-2.0

//! Keeps the last lines of each type of object when another type's events overwrite them.
//!
//! All drivers' objects share one ring on each CPU. Without this, one type that has an event for
//! each request would wipe out the story of all the others.

use super::ring::Ring;
use crate::os::platform::{
    Array,
    NoMemory, //
};
use core::sync::atomic::{
    AtomicU64,
    Ordering::Relaxed, //
};

const TYPES: usize = 8;

/// It changes only under its ring's writer.
pub(crate) struct Reserve {
    /// Each has the title of a type, and its lines under the `seq` that they always had.
    lanes: Array<(AtomicU64, Ring)>,
    /// The position in the ring that follows the last line saved.
    saved: AtomicU64,
}

impl Reserve {
    /// For a ring of so many `slots`.
    pub(super) fn new(cpu: u32, slots: usize, origin: u64) -> Result<Self, NoMemory> {
        let lane = || Ring::new(cpu, (slots / 64).max(16), origin);
        Ok(Self {
            lanes: Array::try_new(TYPES, |_| Ok((AtomicU64::new(u64::MAX), lane()?)))?,
            saved: AtomicU64::new(origin),
        })
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = &Ring> + Clone {
        self.lanes.iter().map(|(_, lane)| lane)
    }

    /// Saves the line that starts at `position`, which is about to be overwritten.
    #[cold]
    #[inline(never)]
    pub(super) fn save(&self, ring: &Ring, position: u64) {
        if (position.wrapping_sub(self.saved.load(Relaxed)) as i64) < 0 {
            return;
        }
        let Some((title, end)) = ring.line_at(position) else {
            return;
        };
        self.saved.store(end, Relaxed);
        let own = self.lanes.iter().find(|it| it.0.load(Relaxed) == title);
        let stalest = || self.lanes.iter().min_by_key(|(_, lane)| lane.events());
        if let Some((owner, lane)) = own.or_else(stalest) {
            owner.store(title, Relaxed);
            lane.copy_line(ring, position, end);
        }
    }
}
