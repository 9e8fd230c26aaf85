// SPDX-License-Identifier: GPL-2.0

//! The rings of all categories and CPUs.

pub(crate) mod merge;
mod reserve;
pub(crate) mod ring;

use super::base::{
    event::{
        Label,
        Op,
        Record,
        SiteCount,
        TENANT_TAG, //
    },
    kinds::{
        Category,
        Trait, //
    },
    mask::Mask,
    symbols::Marker, //
};
use crate::os::platform::{
    Array,
    NoMemory,
    Os,
    Platform,
    Stamp, //
};
use core::sync::atomic::{
    AtomicU64,
    Ordering::Relaxed, //
};
use merge::Merge;
use ring::{
    Ring,
    SLOT_BYTES, //
};

/// How many types of drivers' objects, or tenants, keep their last lines in a ring.
const LANES: usize = 8;

/// The size of the ring of a category that has no events.
const UNUSED_SLOTS: usize = 8;

pub(crate) struct History {
    /// By CPU, then by category.
    rings: Array<Ring>,
    slots: usize,
    /// When each category last had a message. No run is folded across one.
    barriers: [AtomicU64; Category::COUNT],
}

impl History {
    /// Rounds `ring_bytes` down to a power of two.
    pub(super) fn new(cpus: u32, ring_bytes: usize, origin: u64) -> Result<Self, NoMemory> {
        let slots = 1usize.wrapping_shl((ring_bytes / SLOT_BYTES).checked_ilog2().unwrap_or(0));
        let rings = (cpus as usize).saturating_mul(Category::COUNT);
        Ok(Self {
            rings: Array::try_new(rings, |index| {
                Os::relax();
                let cpu = (index / Category::COUNT) as u32;
                let category = Category::from_number(index % Category::COUNT);
                let is_unused = category.is_some_and(|kind| kind.is(Trait::Receipt));
                let ring = Ring::new(cpu, if is_unused { UNUSED_SLOTS } else { slots }, origin)?;
                match category {
                    Some(Category::Driver) => ring.with_reserve(cpu, LANES, u64::MAX),
                    // Small rings are those of hosts with very many CPUs, where memory adds up.
                    Some(category) if Mask::VERBS.has(category) => {
                        ring.with_reserve(cpu, (slots / 128).clamp(1, LANES), TENANT_TAG)
                    }
                    _ => Ok(ring),
                }
            })?,
            slots,
            barriers: Default::default(),
        })
    }

    #[inline(always)]
    pub(super) fn ring(&self, category: Category, cpu: u32) -> Option<&Ring> {
        let first = (cpu as usize).wrapping_mul(Category::COUNT);
        self.rings.get(first.wrapping_add(category as usize))
    }

    #[inline(always)]
    pub(super) fn barrier(&self, category: Category) -> impl Fn() -> u64 + '_ {
        move || {
            self.barriers
                .get(category as usize)
                .map_or(0, |it| it.load(Relaxed))
        }
    }

    /// The caller has had this CPU to itself since it made the record's stamp.
    pub(super) fn push(&self, category: Category, record: &Record) {
        if let Some(ring) = self.ring(category, record.stamp.cpu) {
            ring.push(record, self.barrier(category));
        }
    }

    /// As `push`, from the event's parts.
    #[inline(always)]
    pub(super) fn write(
        &self,
        category: Category,
        stamp: &Stamp,
        label: &Label,
        op: Op,
        site_count: SiteCount,
    ) {
        if let Some(ring) = self.ring(category, stamp.cpu) {
            ring.write(stamp, label, op, site_count, self.barrier(category));
        }
    }

    /// As for `push`.
    pub(super) fn push_message(&self, category: Category, record: &Record, text: &[u8]) {
        if let Some(barrier) = self.barriers.get(category as usize) {
            barrier.fetch_max(record.stamp.time, Relaxed);
        }
        if let Some(ring) = self.ring(category, record.stamp.cpu) {
            ring.push_message(record, text);
        }
    }

    fn rings(&self, mask: Mask) -> impl Iterator<Item = (Category, u32, &Ring)> + Clone {
        (0..=u32::MAX)
            .zip(self.rings.chunks(Category::COUNT))
            .flat_map(|(cpu, rings)| {
                let named = Category::ALL.into_iter().zip(rings);
                named.map(move |(category, ring)| (category, cpu, ring))
            })
            .filter(move |(category, ..)| mask.has(*category))
    }

    /// Copies the history of some categories as it is now. May sleep.
    pub(crate) fn read(&self, mask: Mask) -> Result<Merge, NoMemory> {
        Merge::new(self.rings(mask))
    }

    /// May sleep.
    pub(crate) fn mark_symbols(&self, marker: &mut Marker<'_>) {
        // The categories with names of their own, and so the most names, come last.
        for (_, cpu, ring) in Category::ALL.iter().flat_map(|it| self.rings((*it).into())) {
            Os::relax();
            let used = ring.lanes().chain([ring]).filter(|it| it.events() != 0);
            let slots = used.flat_map(Ring::contents);
            for record in slots.filter_map(|it| it.decode(cpu)) {
                marker.event(record.label.name(), record.site);
            }
        }
    }

    pub(crate) fn events(&self, category: Category) -> u64 {
        let rings = self.rings(Mask::of(&[category]));
        rings.fold(0, |sum, (.., ring)| sum.wrapping_add(ring.events()))
    }

    pub(crate) fn ring_bytes(&self) -> usize {
        self.slots.saturating_mul(SLOT_BYTES)
    }

    pub(super) fn bytes(&self) -> usize {
        let rings = self.rings.iter().map(Ring::bytes);
        rings.fold(self.rings.bytes(), usize::saturating_add)
    }
}
