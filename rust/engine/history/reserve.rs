// SPDX-License-Identifier: GPL-2.0

//! Keeps the last lines of each type of object when another type's events overwrite them.
//!
//! All drivers' objects share one ring on each CPU. Without this, one type that has an event for
//! each request would wipe out the story of all the others. In the rings of processes' objects, the
//! type is the tenant.

use super::ring::Ring;
use crate::{
    engine::base::total,
    os::platform::{
        Array,
        NoMemory, //
    }, //
};
use core::sync::atomic::{
    AtomicU64,
    Ordering::Relaxed, //
};

/// How many more slots one event may look ahead.
const LOOK_AHEAD: usize = 64;

/// Positions wrap.
#[inline(always)]
fn is_before(position: u64, other: u64) -> bool {
    (position.wrapping_sub(other) as i64) < 0
}

/// It changes only under its ring's writer.
pub(crate) struct Reserve {
    /// Each has the title of a type, and its lines under the `seq` that they always had.
    lanes: Array<(AtomicU64, Ring)>,
    lane_slots: u64,
    /// The bits of a title that tell its type.
    pub(super) type_mask: u64,
    /// The position in the ring that follows the last line saved, or passed over.
    saved: AtomicU64,
    /// How far the lines are known to be of the same type as the one that is overwritten next.
    alike: AtomicU64,
}

impl Reserve {
    /// For a ring of so many `slots`.
    pub(super) fn new(
        cpu: u32,
        slots: usize,
        origin: u64,
        lanes: usize,
        type_mask: u64,
    ) -> Result<Self, NoMemory> {
        let lane_slots = (slots / 64).max(16);
        let lane = || Ring::new(cpu, lane_slots, origin);
        Ok(Self {
            lanes: Array::try_new(lanes, |_| Ok((AtomicU64::new(u64::MAX), lane()?)))?,
            lane_slots: lane_slots as u64,
            type_mask,
            saved: AtomicU64::new(origin),
            alike: AtomicU64::new(origin),
        })
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = &Ring> + Clone {
        self.lanes.iter().map(|(_, lane)| lane)
    }

    pub(super) fn bytes(&self) -> usize {
        let own = [size_of::<Self>(), self.lanes.bytes()];
        total(self.lanes().map(Ring::bytes).chain(own))
    }

    /// Whether the line at `position` has been saved already, or is not worth saving.
    #[inline(always)]
    pub(super) fn has_passed(&self, position: u64) -> bool {
        is_before(position, self.saved.load(Relaxed))
    }

    /// Saves the line that starts at `position`, which is about to be overwritten. It passes over all but the
    /// end of a long row of lines of one type, since their lane would keep only the last.
    #[cold]
    #[inline(never)]
    pub(super) fn save(&self, ring: &Ring, position: u64) {
        let known = Some(self.alike.load(Relaxed)).filter(|it| is_before(position, *it));
        let alike = ring.end_of_type(
            position,
            known.unwrap_or(position),
            LOOK_AHEAD,
            self.type_mask,
        );
        self.alike.store(alike, Relaxed);
        let first_kept = alike.wrapping_sub(self.lane_slots);
        if is_before(position, first_kept) {
            return self.saved.store(first_kept, Relaxed);
        }

        let Some((title, end)) = ring.line_at(position) else {
            return;
        };
        self.saved.store(end, Relaxed);
        let title = title & self.type_mask;
        let own = self.lanes.iter().find(|it| it.0.load(Relaxed) == title);
        let stalest = || self.lanes.iter().min_by_key(|(_, lane)| lane.events());
        if let Some((owner, lane)) = own.or_else(stalest) {
            owner.store(title, Relaxed);
            lane.copy_line(ring, position, end);
        }
    }
}
