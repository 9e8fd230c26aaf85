// SPDX-License-Identifier: GPL-2.0

//! The slots that objects live in, and the hash table that finds one by address.
//!
//! Lookups take no lock but the object's own. Slots are never freed, so a lookup that races with a
//! removal at worst strays into another chain; it checks its hit under the object's lock, and
//! repeats a miss under the bucket's. That lock is the low bit of the bucket, so that CPUs which
//! work on different addresses share no cache line. Nothing is taken inside it.

use super::{
    graph::Graph,
    object::{
        Handle,
        Object, //
    }, //
};
use crate::{
    engine::base::{
        lock::{
            ObjectGuard,
            ObjectLock, //
        },
        storage::{
            Link,
            MaskedArray,
            Table, //
        }, //
    },
    os::platform::{
        NoMemory,
        Os,
        Platform, //
    }, //
};
use core::{
    ptr,
    sync::atomic::{
        AtomicPtr,
        AtomicUsize,
        Ordering::{
            Acquire,
            Relaxed,
            Release, //
        }, //
    }, //
};

/// A lockless walk that gets this far may have been led in a circle.
const CHAIN_MAX: usize = 64;

/// When the ledger is full. It seldom is, and an object that is in use goes to the front of its chain.
const OBJECTS_PER_BUCKET: u32 = 4;

/// Set in a bucket while its chain is changed, or searched in earnest.
const LOCKED: usize = 1;

#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Slot {
    /// The object's address, or zero while it is not hashed. It changes under its lock.
    key: AtomicUsize,
    chain: AtomicPtr<Slot>,
    /// Its own place in the table, once it has been used.
    index: Link,
    /// Its children, if it has any.
    pub(crate) family: Link,
    /// The first edge that leads from it.
    pub(crate) parents: Link,
    /// The next grave, or the next free slot. For a slot of the nursery's, the address of its crib.
    pub(crate) next: Link,
    pub(crate) object: ObjectLock<Object>,
}

impl Slot {
    /// Tells a slot its own place in the table, before it is first inserted.
    pub(super) fn prepare(&self, index: u32) {
        self.index.set(index);
    }

    #[inline(always)]
    pub(super) fn index(&self) -> u32 {
        self.index.get()
    }

    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        self.key.load(Relaxed)
    }

    /// Locks its object. The graph lock has turned interrupts off already.
    #[inline(always)]
    pub(super) fn lock_within(&self, _graph: &Graph) -> ObjectGuard<'_, Object> {
        self.object.lock_alone()
    }
}

/// # Invariants
///
/// Each bucket, but for [`LOCKED`], and each slot's `chain`, is null or points to one of `slots`.
pub(crate) struct Index {
    pub(crate) slots: Table<Slot>,
    buckets: MaskedArray<AtomicPtr<Slot>>,
}

impl Index {
    pub(crate) fn new(slots: u32, objects: u32) -> Result<Self, NoMemory> {
        Ok(Self {
            slots: Table::new(slots)?,
            buckets: MaskedArray::new((objects / OBJECTS_PER_BUCKET).max(2) as usize)?,
        })
    }

    #[inline(always)]
    fn bucket(&self, key: usize) -> &AtomicPtr<Slot> {
        let hash = (key as u64).wrapping_mul(0x61c8_8646_80b5_83eb);
        self.buckets.at(hash >> 32)
    }

    /// The first slot in the bucket of `key`.
    #[inline(always)]
    fn first(&self, key: usize) -> Option<&Slot> {
        let first = self.bucket(key).load(Acquire).map_addr(|it| it & !LOCKED);
        // SAFETY: By the type invariant it is null or one of our slots, which stay as long as we do.
        unsafe { first.as_ref() }
    }

    #[inline(always)]
    fn follow(&self, slot: &Slot) -> Option<&Slot> {
        // SAFETY: As in `first`.
        unsafe { slot.chain.load(Acquire).as_ref() }
    }

    #[inline(always)]
    fn walk(&self, key: usize, steps: usize) -> Option<&Slot> {
        let mut slot = self.first(key)?;
        for _ in 0..steps {
            if slot.key() == key {
                return Some(slot);
            }
            slot = self.follow(slot)?;
        }
        None
    }

    /// The caller has this CPU to itself.
    #[inline(always)]
    fn lock_chain(&self, key: usize) -> Chain<'_> {
        let bucket = self.bucket(key);
        let lock = |it: *mut Slot| (it.addr() & LOCKED == 0).then(|| it.map_addr(|it| it | LOCKED));
        let first = loop {
            match bucket.fetch_update(Acquire, Relaxed, lock) {
                Ok(first) => break first,
                Err(_) => core::hint::spin_loop(),
            }
        };
        // INVARIANT: We have just locked it.
        Chain {
            index: self,
            bucket,
            // SAFETY: As in `first`.
            first: unsafe { first.as_ref() },
        }
    }

    /// Where `key` is, though by the time that slot is locked it may have left.
    #[inline(always)]
    fn search(&self, key: usize) -> Option<&Slot> {
        match self.first(key)? {
            first if first.key() == key => Some(first),
            _ => self.search_chain(key),
        }
    }

    #[inline(never)]
    fn search_chain(&self, key: usize) -> Option<&Slot> {
        self.walk(key, CHAIN_MAX).or_else(|| {
            Os::alone(|| {
                let _chain = self.lock_chain(key);
                self.walk(key, usize::MAX)
            })
        })
    }

    /// The index of the slot of an object that cannot die meanwhile, or zero. It takes no lock.
    #[inline(always)]
    pub(super) fn slot_of(&self, key: usize) -> u32 {
        self.search(key).map_or(0, Slot::index)
    }

    /// Locks the object at `key`, live or dead. It misses none.
    #[inline(always)]
    pub(super) fn lock_slot_at(&self, key: usize) -> Option<(&Slot, ObjectGuard<'_, Object>)> {
        let slot = self.search(key)?;
        let object = slot.object.lock();
        (slot.key() == key && key != 0).then_some((slot, object))
    }

    /// The same, with the slot's index.
    #[inline(always)]
    pub(super) fn lock_at(&self, key: usize) -> Option<(u32, ObjectGuard<'_, Object>)> {
        let (slot, object) = self.lock_slot_at(key)?;
        Some((slot.index.get(), object))
    }

    /// As `lock_slot_at`, for a caller that has this CPU to itself.
    #[inline]
    pub(super) fn find(&self, key: usize) -> Option<(&Slot, ObjectGuard<'_, Object>)> {
        let slot = self.search(key)?;
        let object = slot.object.lock_alone();
        (slot.key() == key && key != 0).then_some((slot, object))
    }

    /// Locks an object, live or in the graveyard, unless its slot has been reused.
    #[inline]
    pub(crate) fn lock(&self, handle: Handle) -> Option<(&Slot, ObjectGuard<'_, Object>)> {
        let slot = self.slots.get(handle.index)?;
        let object = slot.object.lock();
        (object.label.serial == handle.serial).then_some((slot, object))
    }

    /// The same for a caller that has this CPU to itself.
    #[inline(always)]
    pub(super) fn lock_alone(&self, handle: Handle) -> Option<(&Slot, ObjectGuard<'_, Object>)> {
        let slot = self.slots.get(handle.index)?;
        let object = slot.object.lock_alone();
        (object.label.serial == handle.serial).then_some((slot, object))
    }

    /// The caller holds the slot's lock.
    pub(super) fn insert(&self, index: u32, slot: &Slot, key: usize) {
        if let Some(ours) = self.slots.get(index).filter(|it| ptr::eq(*it, slot)) {
            ours.index.set(index);
            ours.key.store(key, Relaxed);
            self.lock_chain(key).push(ours);
        }
    }

    /// As `insert`, for a slot that is prepared. `None` if another slot has this key.
    ///
    /// # Safety
    ///
    /// `ours` is one of `slots`.
    #[inline(always)]
    pub(super) unsafe fn insert_if_absent(&self, ours: &Slot, key: usize) -> Option<()> {
        let mut chain = self.lock_chain(key);
        if chain.first.is_some() && self.walk(key, usize::MAX).is_some() {
            return None;
        }
        ours.key.store(key, Relaxed);
        chain.push(ours);
        Some(())
    }

    /// The caller holds the slot's lock.
    #[inline]
    pub(super) fn remove(&self, slot: &Slot) {
        let key = slot.key();
        if key != 0 {
            slot.key.store(0, Relaxed);
            self.lock_chain(key).take(|it| ptr::eq(it, slot));
        }
    }

    /// Puts an object that is in use ahead of the others in its chain, which are likely to be idle
    /// and so out of the CPU's caches. The caller holds its lock.
    pub(super) fn promote(&self, key: usize) {
        if self.first(key).is_some_and(|it| it.key() != key) {
            let mut chain = self.lock_chain(key);
            if let Some(slot) = chain.take(|it| it.key() == key) {
                chain.push(slot);
            }
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.slots.bytes().saturating_add(self.buckets.bytes())
    }
}

/// The slots in one bucket. Lookups see a change of the first once this is dropped.
///
/// # Invariants
///
/// It is the one that locked `bucket`, and `first` is one of the slots of `index`.
struct Chain<'a> {
    index: &'a Index,
    bucket: &'a AtomicPtr<Slot>,
    first: Option<&'a Slot>,
}

fn link_to(slot: Option<&Slot>) -> *mut Slot {
    slot.map_or(ptr::null_mut(), |it| ptr::from_ref(it).cast_mut())
}

impl<'a> Chain<'a> {
    /// `slot` is one of the index's own.
    fn push(&mut self, slot: &'a Slot) {
        slot.chain.store(link_to(self.first.replace(slot)), Release);
    }

    fn take(&mut self, is_it: impl Fn(&Slot) -> bool) -> Option<&'a Slot> {
        let (mut before, mut slot) = (None, self.first?);
        while !is_it(slot) {
            (before, slot) = (Some(slot), self.index.follow(slot)?);
        }
        let after = self.index.follow(slot);
        match before {
            Some(before) => before.chain.store(link_to(after), Release),
            None => self.first = after,
        }
        Some(slot)
    }
}

impl Drop for Chain<'_> {
    fn drop(&mut self) {
        // INVARIANT: By our own invariant it is one of the index's slots.
        self.bucket.store(link_to(self.first), Release);
    }
}
