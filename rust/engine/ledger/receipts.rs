// SPDX-License-Identifier: GPL-2.0

//! The resources that come and go too often to be objects, such as the `rdma_rw` context of each I/O.
//!
//! Such a resource gets a *receipt* when it is made, which is handed back when it is released. A receipt says
//! only who made the resource, when, and for which *holder*: the QP, context or device that the resource
//! must not outlive. Nothing happens when a holder dies. The watchdog finds the receipts that are left.
//!
//! Issuing and redeeming take no lock and touch no shared counter. A key has one bucket in each *level*, and
//! a new, larger level is added when a bucket of the last is nearly full.

use super::Ledger;
use crate::{
    engine::base::{
        drops::{
            Reason,
            Scope, //
        },
        kinds::Category,
        mask::Mask,
        storage::{
            Link,
            MaskedArray, //
        },
        symbols::{
            Marker,
            Name,
            SiteId, //
        },
        total, //
    },
    os::platform::{
        Boxed,
        NoMemory,
        OnceBox,
        Os,
        Platform,
        Ticks, //
    }, //
};
use core::sync::atomic::{
    AtomicBool,
    AtomicU16,
    AtomicU64,
    AtomicU8,
    AtomicUsize,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    }, //
};

/// How many buckets the first level has, and each later one.
const FIRST_BUCKETS: usize = 2048;
const LATER_BUCKETS: [usize; 4] = [1 << 13, 1 << 15, 1 << 17, 1 << 17];

/// A bucket's keys fill one cache line. Taking any of the last few places asks for another level.
const WAYS: usize = 8;
const SPARE_WAYS: usize = 2;

/// The key of a place that is being filled in.
const BUSY: usize = 1;

/// Memory is counted in units of so many bytes.
const UNIT: u64 = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    pub(crate) category: Category,
    /// The slot of its holder.
    pub(crate) holder: u32,
    /// The call path that made the resource.
    pub(crate) path: SiteId,
    /// How many bytes it keeps in memory.
    pub(crate) pinned: u64,
    pub(crate) born: Ticks,
}

#[derive(Default)]
struct Slip {
    born: AtomicU64,
    /// Once it is an orphan, the name of its holder's device.
    holder: Link,
    path: Link,
    units: Link,
    /// How many more times it has been issued than redeemed, after the first.
    repeats: AtomicU16,
    category: AtomicU8,
    /// At how many looks its holder has been dead.
    orphaned: AtomicU8,
}

#[derive(Default)]
#[repr(align(64))]
struct Bucket {
    keys: [AtomicUsize; WAYS],
    slips: [Slip; WAYS],
}

/// A place in a bucket.
pub(crate) struct Place<'a>(&'a AtomicUsize, &'a Slip);

impl Bucket {
    #[inline(always)]
    fn places(&self) -> impl Iterator<Item = Place<'_>> {
        self.keys
            .iter()
            .zip(&self.slips)
            .map(|(key, slip)| Place(key, slip))
    }

    #[inline(always)]
    fn find(&self, key: usize) -> Option<Place<'_>> {
        self.places().find(|place| place.0.load(Relaxed) == key)
    }

    /// Takes a free place. Also returns whether the bucket is nearly full.
    #[inline(always)]
    fn claim(&self) -> Option<(Place<'_>, bool)> {
        let claim = |key: &AtomicUsize| {
            key.load(Relaxed) == 0 && key.compare_exchange(0, BUSY, Acquire, Relaxed).is_ok()
        };
        let (way, place) = self
            .places()
            .enumerate()
            .find(|(_, place)| claim(place.0))?;
        Some((place, way >= WAYS - SPARE_WAYS))
    }
}

impl Place<'_> {
    /// The key and the receipt that are here, if any.
    pub(crate) fn read(&self) -> Option<(usize, Receipt)> {
        let (key, slip) = (
            Some(self.0.load(Acquire)).filter(|key| *key > BUSY)?,
            self.1,
        );
        let receipt = Receipt {
            category: Category::from_number(slip.category.load(Relaxed).into())?,
            holder: slip.holder.get(),
            path: SiteId(slip.path.get()),
            pinned: u64::from(slip.units.get()).saturating_mul(UNIT),
            born: slip.born.load(Relaxed),
        };
        Some((key, receipt))
    }

    /// For an orphan: its device, and at how many looks its holder has been dead.
    pub(crate) fn orphaned(&self) -> Option<(Name, u8)> {
        Some((Name(self.1.holder.get()), self.1.orphaned.load(Relaxed)))
            .filter(|(_, looks)| *looks != 0)
    }

    pub(crate) fn set_orphaned(&self, dev: Name, looks: u8) {
        self.1.holder.set(dev.0);
        self.1.orphaned.store(looks, Relaxed);
    }

    /// Frees the place, if it still has this key. Returns whether it had.
    pub(crate) fn take(&self, key: usize) -> bool {
        self.0.compare_exchange(key, 0, Release, Relaxed).is_ok()
    }
}

type Level = MaskedArray<Bucket>;

pub(crate) struct Receipts {
    first: Level,
    later: [OnceBox<Level>; LATER_BUCKETS.len()],
    wants_level: AtomicBool,
}

#[inline(always)]
fn bucket(level: &Level, key: usize) -> &Bucket {
    level.at((key as u64).wrapping_mul(0x61c8_8646_80b5_83eb) >> 40)
}

impl Receipts {
    pub(super) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            first: MaskedArray::new(FIRST_BUCKETS)?,
            later: [const { OnceBox::new() }; LATER_BUCKETS.len()],
            wants_level: AtomicBool::new(false),
        })
    }

    fn later(&self) -> impl Iterator<Item = &Level> {
        self.later.iter().map_while(OnceBox::get)
    }

    fn levels(&self) -> impl Iterator<Item = &Level> {
        core::iter::once(&self.first).chain(self.later())
    }

    pub(super) fn bytes(&self) -> usize {
        total(self.levels().map(Level::bytes))
    }

    /// May sleep.
    pub(super) fn refill(&self) -> Result<(), NoMemory> {
        let next = self
            .later
            .iter()
            .zip(LATER_BUCKETS)
            .find(|(level, _)| level.get().is_none());
        if let Some((level, buckets)) = next.filter(|_| self.wants_level.load(Relaxed)) {
            level.fill(Boxed::new(|| MaskedArray::new(buckets))?);
            self.wants_level.store(false, Relaxed);
        }
        Ok(())
    }

    #[inline(always)]
    fn find(&self, key: usize) -> Option<Place<'_>> {
        match bucket(&self.first, key).find(key) {
            None if self.later[0].get().is_some() => self.find_later(key),
            found => found,
        }
    }

    #[inline(never)]
    fn find_later(&self, key: usize) -> Option<Place<'_>> {
        self.later().find_map(|level| bucket(level, key).find(key))
    }

    #[inline(always)]
    fn claim(&self, key: usize) -> Option<Place<'_>> {
        match bucket(&self.first, key).claim() {
            Some((place, false)) => Some(place),
            crowded => self.claim_in_crowd(key, crowded.map(|(place, _)| place)),
        }
    }

    /// `first` is the place that has been taken in the first level, if there was one.
    #[cold]
    #[inline(never)]
    fn claim_in_crowd<'a>(&'a self, key: usize, first: Option<Place<'a>>) -> Option<Place<'a>> {
        let last = bucket(self.levels().last()?, key);
        let place = first.or_else(|| {
            self.later()
                .find_map(|level| Some(bucket(level, key).claim()?.0))
        });
        let free = last
            .keys
            .iter()
            .filter(|key| key.load(Relaxed) == 0)
            .count();
        if free < SPARE_WAYS && !self.wants_level.swap(true, Relaxed) {
            Os::request_refill();
        }
        place
    }

    /// Hands a receipt back. Returns false if there is none for `key`. Works in any context.
    #[inline(always)]
    pub(crate) fn redeem(&self, key: usize) -> bool {
        let Some(place) = self.find(key).filter(|_| key > BUSY) else {
            return false;
        };
        match place.1.repeats.load(Relaxed).checked_sub(1) {
            Some(fewer) => place.1.repeats.store(fewer, Relaxed),
            None => _ = place.take(key),
        }
        true
    }

    /// Gives a receipt to the object in the slot `holder`, which has been born just before `now`.
    pub(crate) fn hand_over(&self, key: usize, holder: u32, now: Ticks) {
        if let Some(Place(_, slip)) = self.find(key).filter(|_| holder != 0) {
            slip.born.store(now, Release);
            slip.holder.set(holder);
        }
    }

    /// How many buckets there are.
    pub(crate) fn buckets(&self) -> usize {
        total(self.levels().map(Level::len))
    }

    /// The places in these buckets, which are numbered through all the levels. May sleep.
    pub(crate) fn places(
        &self,
        buckets: core::ops::Range<usize>,
    ) -> impl Iterator<Item = Place<'_>> {
        let bucket = |mut number: usize| {
            Os::relax();
            self.levels()
                .find_map(|level| match number.checked_sub(level.len()) {
                    Some(rest) => {
                        number = rest;
                        None
                    }
                    None => Some(level.at(number as u64)),
                })
        };
        buckets.map_while(bucket).flat_map(Bucket::places)
    }

    /// May sleep.
    pub(super) fn mark_symbols(&self, marker: &Marker<'_>) {
        for place in self.places(0..usize::MAX) {
            place
                .read()
                .inspect(|(_, receipt)| marker.site(receipt.path));
            place.orphaned().inspect(|(dev, _)| marker.name(*dev));
        }
    }
}

impl Ledger {
    /// Keeps a receipt for the resource at `key`. If there is one already, that earlier one stays, and now has to
    /// be redeemed once more. The caller keeps others from issuing or redeeming this key meanwhile.
    #[inline(always)]
    pub(crate) fn issue(&self, key: usize, receipt: &Receipt) {
        if let Some(Place(_, earlier)) = self.receipts.find(key) {
            let repeats = earlier.repeats.load(Relaxed).saturating_add(1);
            return earlier.repeats.store(repeats, Relaxed);
        }
        let Some(Place(place, slip)) = self.receipts.claim(key) else {
            // Only this one resource goes unchecked.
            return self.coverage.drops.add(
                Scope::All,
                Mask::from(receipt.category),
                Reason::Receipts,
                1,
            );
        };
        slip.born.store(receipt.born, Relaxed);
        slip.holder.set(receipt.holder);
        slip.path.set(receipt.path.0);
        slip.units.set((receipt.pinned / UNIT) as u32);
        slip.repeats.store(0, Relaxed);
        slip.category.store(receipt.category as u8, Relaxed);
        slip.orphaned.store(0, Relaxed);
        place.store(key, Release);
    }

    /// Runs `change`, which issues or redeems receipts for `key`, where several threads may do so at once.
    pub(crate) fn in_turn<R>(&self, key: usize, change: impl FnOnce() -> R) -> R {
        let _turn = self.families.stripe(key).0.lock();
        change()
    }
}
