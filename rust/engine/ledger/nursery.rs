// SPDX-License-Identifier: GPL-2.0

//! Where each CPU keeps its newest objects. young.rs has what happens to them there.
//!
//! A CPU has two [`Ward`]s, one for processes' objects and one for modules'. A ward is a ring of
//! [`Crib`]s, which births take in turn. A crib holds an object's slot from its birth until the ring comes
//! round again, so the cribs of the dead are a graveyard too.

use super::{
    edges::Hold,
    lifecycle::Parent,
    Config, //
};
use crate::{
    engine::base::{
        storage::{
            Link,
            MaskedArray, //
        },
        total, //
    },
    os::platform::{
        Array,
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
    AtomicU32,
    AtomicU64,
    AtomicUsize,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    }, //
};

/// An object stays young for at most this many more births in its ward. That bounds the work of a
/// check, which has to settle the young first.
pub(super) const YOUTH: u32 = 32;

/// The most parents that a crib can remember, besides the fixtures.
pub(super) const PARENTS: usize = 5;

/// A ward is large while the large ones have no more than [`ALL_CRIBS`] in all. A large ward keeps as
/// many of the dead as the graph's graveyard does.
const LARGE: u32 = super::graveyard::GRAVES;
const SMALL: u32 = 2 * YOUTH;
const ALL_CRIBS: u32 = 32768;

/// The edges that a young object is yet to be given.
pub(super) struct Pending {
    pub(super) parents: [Parent; PARENTS],
    pub(super) fixtures: [usize; 2],
    /// When these were its parents. An object that is born later at a parent's address is another.
    pub(super) time: Ticks,
}

/// While it has a slot, the lock of that slot's object guards it. Otherwise only its own CPU uses it.
#[derive(Default)]
pub(super) struct Crib {
    /// The index of its slot, or zero.
    slot: AtomicU32,
    /// An entry of the table of regions, for whichever of its objects has memory. It is zero until one has.
    pub(super) region: Link,
    parents: [AtomicUsize; PARENTS],
    /// The [`Hold`] of each parent, a byte each.
    holds: AtomicU64,
    fixtures: [AtomicUsize; 2],
    time: AtomicU64,
}

impl Crib {
    #[inline(always)]
    pub(super) fn slot(&self) -> u32 {
        self.slot.load(Acquire)
    }

    /// Storing zero hands the rest of the crib back to its CPU.
    pub(super) fn set_slot(&self, index: u32) {
        self.slot.store(index, Release);
    }

    /// Any parents past the first [`PARENTS`] are left out.
    #[inline(always)]
    pub(super) fn set_parents(&self, parents: &[Parent]) {
        let mut holds = [0; 8];
        for (index, (key, hold)) in self.parents.iter().zip(&mut holds).enumerate() {
            let parent = parents.get(index).copied().unwrap_or(Parent::NONE);
            key.store(parent.key, Relaxed);
            *hold = parent.hold as u8;
        }
        self.holds.store(u64::from_le_bytes(holds), Relaxed);
    }

    #[inline(always)]
    pub(super) fn set_fixtures(&self, [first, second]: [usize; 2], time: Ticks) {
        self.fixtures[0].store(first, Relaxed);
        self.fixtures[1].store(second, Relaxed);
        self.time.store(time, Relaxed);
    }

    pub(super) fn has_parents(&self) -> bool {
        let mut keys = self.parents.iter().chain(&self.fixtures);
        keys.any(|key| key.load(Relaxed) != 0)
    }

    pub(super) fn pending(&self) -> Pending {
        let mut parents = [Parent::NONE; PARENTS];
        let holds = self.holds.load(Relaxed).to_le_bytes();
        for ((parent, key), hold) in parents.iter_mut().zip(&self.parents).zip(holds) {
            (parent.key, parent.hold) = (key.load(Relaxed), Hold::from_bits(hold.into()));
        }
        Pending {
            parents,
            fixtures: self.fixtures.each_ref().map(|key| key.load(Relaxed)),
            time: self.time.load(Relaxed),
        }
    }
}

#[repr(align(64))]
pub(super) struct Ward {
    cribs: MaskedArray<Crib>,
    /// How many births it has had. Only its own CPU changes this.
    births: AtomicU32,
    /// None of the first so many is young any more.
    settled: AtomicU32,
    /// Its place among the nursery's wards.
    number: u32,
}

impl Ward {
    #[inline(always)]
    pub(super) fn crib(&self, birth: u32) -> &Crib {
        self.cribs.at(birth.into())
    }

    /// The number of the next birth, for its own CPU.
    #[inline(always)]
    pub(super) fn next(&self) -> u32 {
        self.births.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn count_birth(&self, birth: u32) {
        self.births.store(birth.wrapping_add(1), Release);
    }

    /// What [`Nursery::crib_at`] finds the crib of this birth by.
    pub(super) fn address(&self, birth: u32) -> u32 {
        self.number.wrapping_mul(LARGE).wrapping_add(birth % LARGE)
    }

    /// Visits the cribs whose objects may be young, oldest first. `settle` must see that they are not.
    pub(super) fn settle(&self, mut settle: impl FnMut(&Crib)) {
        let births = self.births.load(Acquire);
        let new = births.wrapping_sub(self.settled.load(Acquire)).min(YOUTH);
        if new != 0 {
            (1..=new)
                .rev()
                .for_each(|age| settle(self.crib(births.wrapping_sub(age))));
            self.settled.store(births, Release);
        }
    }

    /// All its cribs, oldest first.
    pub(super) fn cribs(&self) -> impl Iterator<Item = &Crib> {
        let next = self.next();
        (0..self.cribs.len() as u32).map(move |offset| self.crib(next.wrapping_add(offset)))
    }
}

/// A ward takes memory only once its CPU has had a birth for it.
struct Place {
    ward: OnceBox<Ward>,
    is_wanted: AtomicBool,
}

pub(super) struct Nursery {
    /// By CPU: the ward of modules' objects, then that of processes'.
    places: Array<Place>,
    /// How many cribs the large wards have.
    large_cribs: AtomicU32,
    /// Whether objects can be born young. The young do not count toward `max_objects` or toward their
    /// tenants' shares, so it is open only while neither could keep an object out.
    is_open: AtomicBool,
    /// It is open while the graph has fewer live objects than this.
    room: u32,
}

impl Nursery {
    #[inline(never)]
    pub(super) fn new(config: &Config) -> Result<Self, NoMemory> {
        let wards = config.cpus.saturating_mul(2);
        let room = (config.max_objects / 2).saturating_sub(wards.saturating_mul(YOUTH));
        Ok(Self {
            places: Array::new(wards as usize, || Place {
                ward: OnceBox::new(),
                is_wanted: AtomicBool::new(false),
            })?,
            large_cribs: AtomicU32::new(0),
            is_open: AtomicBool::new(room > 0),
            room,
        })
    }

    /// The most slots that its cribs can hold.
    pub(super) fn capacity(&self) -> u32 {
        let wards = self.places.len() as u32;
        let large = wards.saturating_mul(LARGE).min(ALL_CRIBS);
        large.saturating_add(wards.saturating_mul(SMALL))
    }

    /// `None` if the nursery is closed, or the ward has yet to be built.
    #[inline(always)]
    pub(super) fn ward(&self, cpu: u32, of_processes: bool) -> Option<&Ward> {
        let place = self
            .places
            .get((cpu as usize) << 1 | usize::from(of_processes))?;
        let ward = place.ward.get();
        if ward.is_none() && !place.is_wanted.swap(true, Relaxed) {
            Os::request_refill();
        }
        ward.filter(|_| self.is_open())
    }

    pub(super) fn wards(&self) -> impl Iterator<Item = &Ward> {
        self.places.iter().filter_map(|place| place.ward.get())
    }

    #[inline]
    pub(super) fn crib_at(&self, address: u32) -> Option<&Crib> {
        let ward = self.places.get((address / LARGE) as usize)?.ward.get()?;
        Some(ward.crib(address))
    }

    /// Closes it if the graph now has too many `live` objects.
    pub(super) fn close(&self, live: u32) {
        if live >= self.room && self.is_open() {
            self.is_open.store(false, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Opens it again if the graph now has few enough.
    pub(super) fn reopen(&self, live: u32) {
        if live < self.room && !self.is_open() {
            self.is_open.store(true, Relaxed);
        }
    }

    /// Builds the wards that births have asked for. May sleep.
    pub(super) fn refill(&self) -> Result<(), NoMemory> {
        for (number, place) in (0..=u32::MAX).zip(self.places.iter()) {
            if place.ward.get().is_none() && place.is_wanted.swap(false, Relaxed) {
                let add = |all: u32| all.checked_add(LARGE).filter(|all| *all <= ALL_CRIBS);
                let large = self.large_cribs.fetch_update(Relaxed, Relaxed, add);
                let cribs = large.map_or(SMALL, |_| LARGE) as usize;
                place.ward.fill(Boxed::holding(Ward {
                    cribs: MaskedArray::near(Some(number / 2), cribs)?,
                    births: AtomicU32::new(0),
                    settled: AtomicU32::new(0),
                    number,
                })?);
            }
        }
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        let wards = self.wards().map(|ward| ward.cribs.bytes());
        total(wards.chain([self.places.bytes()]))
    }
}
