// SPDX-License-Identifier: GPL-2.0

//! Where each CPU keeps its newest objects. young.rs has what happens to them there.
//!
//! A CPU has two [`Ward`]s, one for processes' objects and one for modules'. A ward is a ring of
//! [`Crib`]s, which births take in turn. A crib holds an object's slot from its birth until the ring comes
//! round again, so the cribs of the dead are a graveyard too.

use super::{
    accounts::Account,
    details::RegionEntry,
    edges::Hold,
    index::Slot,
    lifecycle::Parent,
    object::Mark,
    Config,
    Ledger, //
};
use crate::{
    engine::base::{
        storage::{
            Link,
            MaskedArray,
            Shortcut, //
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

/// The edges that a young object is yet to be given. Each time says when those were its parents. An
/// object that is born later at a parent's address is another.
pub(super) struct Pending {
    pub(super) parents: ([Parent; PARENTS], Ticks),
    pub(super) fixtures: ([usize; 2], Ticks),
}

/// While it has a slot, the lock of that slot's object guards it. Otherwise only its own CPU uses it.
///
/// # Invariants
///
/// `slot` and `region` lead into the tables of the ledger whose nursery this is part of.
#[derive(Default)]
pub(super) struct Crib {
    slot: Shortcut<Slot>,
    /// An entry of the table of regions, for whichever of its objects has memory.
    region: Shortcut<RegionEntry>,
    region_index: Link,
    /// In a ward of processes: the [`Mark`] of the slot's owner.
    pid: Link,
    hash: AtomicU64,
    parents: [AtomicUsize; PARENTS],
    /// The [`Hold`] of each parent, a byte each.
    holds: AtomicU64,
    fixtures: [AtomicUsize; 2],
    times: [AtomicU64; 2],
}

impl Crib {
    #[inline(always)]
    pub(super) fn slot(&self) -> Option<&Slot> {
        // SAFETY: By the type invariant the table is dropped together with the nursery.
        unsafe { self.slot.get() }
    }

    #[inline(always)]
    pub(super) fn region(&self) -> Option<(u32, &RegionEntry)> {
        // SAFETY: As for `slot`.
        Some((self.region_index.get(), unsafe { self.region.get() }?))
    }

    /// The `ledger` is this crib's own. An `index` of zero hands the rest of the crib back to its CPU.
    pub(super) fn set_slot(&self, ledger: &Ledger, index: u32) {
        // INVARIANT: A crib is reached only through its ledger, and there is one ledger to a caller.
        self.slot.set(ledger.index.slots.get(index));
    }

    /// As `set_slot`.
    pub(super) fn set_region(&self, ledger: &Ledger, index: u32) {
        self.region_index.set(index);
        // INVARIANT: As in `set_slot`.
        self.region.set(ledger.regions.get(index));
    }

    #[inline(always)]
    pub(super) fn has_mark(&self, mark: Mark) -> bool {
        self.hash.load(Relaxed) == mark.hash && self.pid.get() == mark.pid
    }

    pub(super) fn set_mark(&self, mark: Mark) {
        self.hash.store(mark.hash, Relaxed);
        self.pid.set(mark.pid);
    }

    /// Any parents past the first [`PARENTS`] are left out.
    #[inline(always)]
    pub(super) fn set_parents(&self, parents: &[Parent], time: Ticks) {
        let parent = |index: usize| parents.get(index).copied().unwrap_or(Parent::NONE);
        let store = |index: usize| {
            self.parents
                .get(index)
                .inspect(|key| key.store(parent(index).key, Relaxed));
            parent(index).hold as u8
        };
        // The kernel's compiler options would leave a loop as it is, at ten times the cost.
        let holds = [store(0), store(1), store(2), store(3), store(4), 0, 0, 0];
        self.holds.store(u64::from_le_bytes(holds), Relaxed);
        self.times[0].store(time, Relaxed);
    }

    #[inline(always)]
    pub(super) fn set_fixtures(&self, [first, second]: [usize; 2], time: Ticks) {
        self.fixtures[0].store(first, Relaxed);
        self.fixtures[1].store(second, Relaxed);
        self.times[1].store(time, Relaxed);
    }

    pub(super) fn has_parents(&self) -> bool {
        let keys = self.parents.iter().chain(&self.fixtures);
        keys.fold(0, |all, key| all | key.load(Relaxed)) != 0
    }

    pub(super) fn pending(&self) -> Pending {
        let mut parents = [Parent::NONE; PARENTS];
        let holds = self.holds.load(Relaxed).to_le_bytes();
        for ((parent, key), hold) in parents.iter_mut().zip(&self.parents).zip(holds) {
            (parent.key, parent.hold) = (key.load(Relaxed), Hold::from_bits(hold.into()));
        }
        let fixtures = self.fixtures.each_ref().map(|key| key.load(Relaxed));
        Pending {
            parents: (parents, self.times[0].load(Relaxed)),
            fixtures: (fixtures, self.times[1].load(Relaxed)),
        }
    }
}

/// # Invariants
///
/// `account` leads into the table of the ledger whose nursery this is part of.
#[repr(align(64))]
pub(super) struct Ward {
    cribs: MaskedArray<Crib>,
    /// How many births it has had. Only its own CPU changes this.
    births: AtomicU32,
    /// None of the first so many is young any more.
    settled: AtomicU32,
    /// Its place among the nursery's wards.
    number: u32,
    /// The account that a birth here has last been counted in.
    account: Shortcut<Account>,
}

impl Ward {
    #[inline(always)]
    pub(super) fn account(&self) -> Option<&Account> {
        // SAFETY: By the type invariant the table is dropped together with the nursery.
        unsafe { self.account.get() }
    }

    /// The `ledger` is this ward's own.
    pub(super) fn set_account(&self, ledger: &Ledger, number: u16) {
        // INVARIANT: As in `Crib::set_slot`.
        self.account.set(ledger.accounts.get(number));
    }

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

impl Place {
    #[cold]
    #[inline(never)]
    fn ask_for_ward(&self) {
        if !self.is_wanted.swap(true, Relaxed) {
            Os::request_refill();
        }
    }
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
        match place.ward.get() {
            Some(ward) => self.is_open().then_some(ward),
            None => {
                place.ask_for_ward();
                None
            }
        }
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
                    account: Shortcut::default(),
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
