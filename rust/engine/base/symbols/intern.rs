// SPDX-License-Identifier: GPL-2.0

//! Stores each distinct value once, under a small id, until nothing uses it.
//!
//! An id is a generation above the index of an entry. When an entry is used again its generation
//! changes, so an id that has outlived its value reads as nothing, and never as another value.
//!
//! Entries are reclaimed by mark and sweep: [`Interner::unmark_all`], then [`Interner::mark`] for
//! each id in use, then [`Interner::sweep`]. Finding or adding a value marks it too, so events go
//! on meanwhile. Reading takes no lock.

use crate::{
    engine::base::{
        lock::Lock,
        shares::{
            Shares,
            Tenant, //
        },
        storage::{
            Link,
            MaskedArray, //
        },
        total, //
    },
    os::platform::{
        Array,
        Boxed,
        LockClass,
        NoMemory,
        Os,
        Platform, //
    }, //
};
use core::sync::atomic::{
    fence,
    AtomicU32,
    Ordering::{
        Acquire,
        Relaxed,
        Release,
        SeqCst, //
    }, //
};

pub(super) type Value = [u32; 8];

/// An id fits in this many bits. It is even, and never zero.
pub(super) const ID_BITS: u32 = 24;

/// The parts of an entry's state.
const ID: u32 = (1 << ID_BITS) - 1;
const LIVE: u32 = 1 << ID_BITS;
const PINNED: u32 = LIVE << 1;
/// An entry is marked if this bit equals the table's, so flipping that unmarks them all.
const PHASE: u32 = LIVE << 2;
/// A tenant added it, and it counts toward that tenant's share.
const CHARGED: u32 = LIVE << 3;

/// A tenant may hold this many times what it leaves free.
const SHARE_MULTIPLE: u32 = 3;

/// A search without the lock that gets this far may have been led in a circle.
const CHAIN_MAX: usize = 64;

#[derive(Default)]
struct Entry {
    /// While it is free, it has the id that it will be given next.
    state: AtomicU32,
    /// The next entry in its bucket, or the next free one.
    next: Link,
    /// With [`CHARGED`], the bits of its tenant.
    tenant: Link,
    notes: [AtomicU32; 3],
    value: [AtomicU32; 8],
}

impl Entry {
    #[inline(always)]
    fn has(&self, id: u32) -> bool {
        self.state.load(Acquire) & (ID | LIVE) == id | LIVE
    }

    #[inline(always)]
    fn read(&self, id: u32) -> Option<Value> {
        let value = self
            .has(id)
            .then(|| self.value.each_ref().map(|it| it.load(Relaxed)))?;
        fence(Acquire);
        self.has(id).then_some(value)
    }
}

/// What changes at each addition, away from what readers need.
struct Room {
    /// It guards the buckets too, and has the first free entry.
    writer: Lock<u32>,
    /// Entries above this one have never been used.
    high: AtomicU32,
    used: AtomicU32,
    /// How many more additions, or failed ones, make a collection worth its cost.
    credit: AtomicU32,
    shares: Shares,
}

pub(super) struct Interner {
    /// The first is never used.
    entries: Array<Entry>,
    buckets: MaskedArray<Link>,
    /// The bits of an id that are not its generation.
    index_bits: u32,
    phase: AtomicU32,
    room: Boxed<Room>,
}

impl Interner {
    pub(super) fn new(capacity: u32) -> Result<Self, NoMemory> {
        let len = capacity.saturating_add(1);
        let ids = len.saturating_mul(2).checked_next_power_of_two();
        Ok(Self {
            index_bits: ids.filter(|it| *it < ID).ok_or(NoMemory)?.wrapping_sub(1),
            entries: Array::new(len as usize, Entry::default)?,
            buckets: MaskedArray::new(capacity as usize / 4)?,
            phase: AtomicU32::new(0),
            room: Boxed::new(|| {
                Ok(Room {
                    writer: Lock::new(LockClass::Leaf, 0),
                    high: AtomicU32::new(0),
                    used: AtomicU32::new(0),
                    credit: AtomicU32::new(capacity / 2),
                    shares: Shares::new()?,
                })
            })?,
        })
    }

    #[inline(always)]
    fn entry(&self, id: u32) -> Option<&Entry> {
        self.entries.get(((id & self.index_bits) >> 1) as usize)
    }

    /// The entry that a link leads to.
    fn linked(&self, link: u32) -> Option<&Entry> {
        self.entries.get(link as usize).filter(|_| link != 0)
    }

    #[inline(always)]
    pub(super) fn get(&self, id: u32) -> Option<Value> {
        self.entry(id)?.read(id)
    }

    /// Three words that go with a value, but are no part of it and can change. They start as zero.
    #[inline]
    pub(super) fn notes(&self, id: u32) -> Option<&[AtomicU32; 3]> {
        self.entry(id).filter(|it| it.has(id)).map(|it| &it.notes)
    }

    /// The first of them.
    #[inline]
    pub(super) fn note(&self, id: u32) -> Option<&AtomicU32> {
        self.notes(id).map(|[first, ..]| first)
    }

    fn bucket(&self, value: &Value) -> &Link {
        let hash = value.iter().fold(0u32, |hash, word| {
            (hash.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9)
        });
        self.buckets.at((hash >> 12).into())
    }

    fn search(&self, value: &Value, steps: usize) -> Option<u32> {
        let mut entry = self.linked(self.bucket(value).get())?;
        for _ in 0..steps {
            let id = entry.state.load(Acquire) & ID;
            let mut words = entry.value.iter().zip(value);
            if words.all(|(its, ours)| its.load(Relaxed) == *ours) {
                fence(Acquire);
                return self.mark(id).map(|_| id);
            }
            entry = self.linked(entry.next.get())?;
        }
        None
    }

    pub(super) fn find(&self, value: &Value) -> Option<u32> {
        self.search(value, CHAIN_MAX).or_else(|| {
            let _writer = self.room.writer.lock();
            self.search(value, usize::MAX)
        })
    }

    /// Returns `None` when full.
    pub(super) fn intern(&self, value: &Value) -> Option<u32> {
        self.search(value, CHAIN_MAX)
            .or_else(|| self.add(value, None))
    }

    /// Returns `None` if the tenant has had its share of all but `reserved` entries.
    pub(super) fn intern_for(&self, tenant: Tenant, value: &Value, reserved: u32) -> Option<u32> {
        self.find(value).or_else(|| {
            let free = self.capacity().saturating_sub(self.used());
            let usage = self.room.shares.usage(tenant);
            if usage.allows_more(free.saturating_sub(reserved), SHARE_MULTIPLE) {
                return self.add(value, Some(tenant));
            }
            self.spend_credit();
            None
        })
    }

    fn spend_credit(&self) {
        let spend = |credit: u32| credit.checked_sub(1);
        let _ = self.room.credit.fetch_update(Relaxed, Relaxed, spend);
    }

    #[cold]
    fn add(&self, value: &Value, tenant: Option<Tenant>) -> Option<u32> {
        let (room, mut free) = (&*self.room, self.room.writer.lock());
        if let Some(id) = self.search(value, usize::MAX) {
            return Some(id);
        }
        self.spend_credit();
        let (index, entry) = match self.linked(*free) {
            Some(entry) => (core::mem::replace(&mut *free, entry.next.get()), entry),
            None => {
                let index = room.high.load(Relaxed).wrapping_add(1);
                let entry = self.linked(index)?;
                room.high.store(index, Relaxed);
                (index, entry)
            }
        };
        room.used.fetch_add(1, Relaxed);

        // A reader that sees any of the new value must also see that the old id has gone.
        fence(Release);
        for (to, from) in entry.value.iter().zip(value) {
            to.store(*from, Relaxed);
        }
        entry.notes.iter().for_each(|it| it.store(0, Relaxed));
        let id = entry.state.load(Relaxed) & ID | index << 1;
        let bucket = self.bucket(value);
        entry.next.set(bucket.get());
        let mut state = id | LIVE | self.phase.load(SeqCst);
        if let Some(tenant) = tenant {
            entry.tenant.set(tenant.bits());
            room.shares.add(tenant, 1);
            state |= CHARGED;
        }
        entry.state.store(state, Release);
        bucket.set(index);
        Some(id)
    }

    /// Returns whether it was unmarked, or `None` if it has gone.
    #[inline]
    pub(super) fn mark(&self, id: u32) -> Option<bool> {
        let (state, phase) = (&self.entry(id)?.state, self.phase.load(SeqCst));
        let is_ours = |state: u32| state & (ID | LIVE) == id | LIVE;
        let marked = |it: u32| (is_ours(it) && it & PHASE != phase).then_some(it ^ PHASE);
        match state.fetch_update(SeqCst, SeqCst, marked) {
            Ok(_) => Some(true),
            Err(state) => is_ours(state).then_some(false),
        }
    }

    /// A pinned value counts as marked.
    pub(super) fn pin(&self, id: u32, pinned: bool) {
        let change = |state: u32| {
            let new = state & !PINNED | if pinned { PINNED } else { 0 };
            (state & (ID | LIVE) == id | LIVE).then_some(new)
        };
        if let Some(entry) = self.entry(id) {
            let _ = entry.state.fetch_update(SeqCst, SeqCst, change);
        }
    }

    /// Keeps `id`, which may have gone already, from coming round again for another value.
    pub(super) fn retire(&self, id: u32) {
        self.mark(id.wrapping_sub(self.index_bits).wrapping_sub(1) & ID);
    }

    pub(super) fn unmark_all(&self) {
        let _writer = self.room.writer.lock();
        self.phase.fetch_xor(PHASE, SeqCst);
    }

    fn is_marked(&self, state: u32) -> bool {
        state & PINNED != 0 || state & PHASE == self.phase.load(Relaxed)
    }

    /// The states of the live entries that come after `id`. May sleep.
    fn states(&self, id: u32) -> impl Iterator<Item = u32> + '_ {
        let first = ((id & self.index_bits) >> 1).saturating_add(1);
        let entries = self
            .entries
            .get(first as usize..=self.room.high.load(Relaxed) as usize);
        let states = entries.into_iter().flatten().map(|it| {
            Os::relax();
            it.state.load(Acquire)
        });
        states.filter(|it| it & LIVE != 0)
    }

    /// The ids that come after `id`, or all of them after zero. May sleep.
    pub(super) fn ids_after(&self, id: u32) -> impl Iterator<Item = u32> + '_ {
        self.states(id).map(|it| it & ID)
    }

    /// May sleep.
    pub(super) fn marked(&self) -> impl Iterator<Item = u32> + '_ {
        let states = self.states(0).filter(|it| self.is_marked(*it));
        states.map(|it| it & ID)
    }

    /// Frees what is not marked. May sleep.
    pub(super) fn sweep(&self) {
        for state in self.states(0) {
            match self.is_marked(state) {
                // One that is only pinned has to be in phase for the next round.
                true => drop(self.mark(state & ID)),
                false => drop(self.free(state)),
            }
        }
        let room = self.capacity().saturating_sub(self.used());
        self.room.credit.store((room / 2).max(1), Relaxed);
    }

    /// Does nothing if the entry has been marked since it had this state.
    fn free(&self, state: u32) -> Option<()> {
        let (id, mut free) = (state & ID, self.room.writer.lock());
        let (index, entry) = ((id & self.index_bits) >> 1, self.entry(id)?);
        let mut link = self.bucket(&entry.read(id)?);
        while link.get() != index {
            link = &self.linked(link.get())?.next;
        }
        let next_id = id.wrapping_add(self.index_bits).wrapping_add(1) & ID;
        let freed = entry.state.compare_exchange(state, next_id, SeqCst, SeqCst);
        freed.ok()?;
        link.set(entry.next.get());
        entry.next.set(core::mem::replace(&mut *free, index));
        self.room.used.fetch_sub(1, Relaxed);
        if state & CHARGED != 0 {
            let tenant = Tenant::from_bits(entry.tenant.get());
            self.room.shares.add(tenant, -1);
        }
        Some(())
    }

    pub(super) fn wants_collection(&self) -> bool {
        self.room.credit.load(Relaxed) == 0
    }

    pub(super) fn capacity(&self) -> u32 {
        self.entries.len().saturating_sub(1) as u32
    }

    pub(super) fn used(&self) -> u32 {
        self.room.used.load(Relaxed)
    }

    /// Whether the last eighth of the table is all that is left. If so, a collection is due.
    pub(super) fn is_scarce(&self) -> bool {
        let scarce = self.capacity().saturating_sub(self.used()) < self.capacity() / 8;
        if scarce {
            self.ask_for_collection();
        }
        scarce
    }

    /// Whether the tenant holds so much of the table that it is worth a collection to get that back.
    pub(super) fn is_crowded_by(&self, tenant: Tenant) -> bool {
        self.room.shares.usage(tenant).total() > self.capacity() / 8
    }

    pub(super) fn ask_for_collection(&self) {
        self.room.credit.store(0, Relaxed);
    }

    pub(super) fn bytes(&self) -> usize {
        total([
            self.entries.bytes(),
            self.buckets.bytes(),
            self.room.shares.bytes(),
        ])
    }
}
