// SPDX-License-Identifier: GPL-2.0

//! The slots that objects live in, and the hash table that finds one by address.
//!
//! Lookups take no lock but the object's own. Slots are never freed, so a lookup that races with a
//! removal at worst strays into another chain; it checks its hit under the object's lock, and
//! repeats a miss under the graph lock.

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
    os::platform::NoMemory, //
};
use core::{
    ptr::{
        from_ref,
        null_mut, //
    },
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

#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Slot {
    /// The object's address, or zero while it is not hashed. It changes under both locks.
    key: AtomicUsize,
    chain: AtomicPtr<Slot>,
    /// Its own place in the table, once it has been used.
    index: Link,
    /// Its children, if it has any.
    pub(crate) family: Link,
    /// The first edge that leads from it.
    pub(crate) parents: Link,
    /// The next grave, or the next free slot.
    pub(crate) next: Link,
    pub(crate) object: ObjectLock<Object>,
}

impl Slot {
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
/// Each bucket, and each slot's `chain`, is null or points to one of `slots`.
pub(crate) struct Index {
    pub(crate) slots: Table<Slot>,
    buckets: MaskedArray<AtomicPtr<Slot>>,
    /// Leaves as many of a hash's top bits as index the buckets.
    shift: u32,
}

impl Index {
    pub(crate) fn new(slots: u32, objects: u32) -> Result<Self, NoMemory> {
        let buckets = MaskedArray::new(objects.max(2) as usize)?;
        Ok(Self {
            slots: Table::new(slots)?,
            shift: u64::BITS.wrapping_sub(buckets.len().trailing_zeros()),
            buckets,
        })
    }

    #[inline(always)]
    fn bucket(&self, key: usize) -> &AtomicPtr<Slot> {
        let hash = (key as u64).wrapping_mul(0x61c8_8646_80b5_83eb);
        self.buckets.at(hash.wrapping_shr(self.shift))
    }

    #[inline(always)]
    fn follow(&self, link: &AtomicPtr<Slot>) -> Option<&Slot> {
        // SAFETY: By the type invariant it is null or one of our slots, which stay as long as we do.
        unsafe { link.load(Acquire).as_ref() }
    }

    #[inline(always)]
    fn walk(&self, key: usize, steps: usize) -> Option<&Slot> {
        let mut slot = self.follow(self.bucket(key))?;
        for _ in 0..steps {
            if slot.key() == key {
                return Some(slot);
            }
            slot = self.follow(&slot.chain)?;
        }
        None
    }

    /// Locks the object at `key`. It can miss one that is there, if its chain is changing.
    #[inline]
    pub(super) fn try_lock(&self, key: usize) -> Option<(u32, ObjectGuard<'_, Object>)> {
        let slot = self.walk(key, CHAIN_MAX)?;
        let object = slot.object.lock();
        (slot.key() == key && key != 0).then_some((slot.index.get(), object))
    }

    /// The same for a caller that has this CPU to itself. It gives up more easily, and a `key` of
    /// zero can find a slot that is free or dead.
    #[inline(always)]
    pub(super) fn try_lock_alone(&self, key: usize) -> Option<ObjectGuard<'_, Object>> {
        let slot = self.walk(key, 4)?;
        slot.object.try_lock_alone().filter(|_| slot.key() == key)
    }

    /// False only if nothing is at `key`.
    pub(super) fn may_have(&self, key: usize) -> bool {
        self.follow(self.bucket(key)).is_some()
    }

    pub(crate) fn find(&self, _graph: &Graph, key: usize) -> Option<(u32, &Slot)> {
        self.walk(key, usize::MAX)
            .map(|slot| (slot.index.get(), slot))
    }

    /// Locks an object, live or in the graveyard, unless its slot has been reused.
    pub(crate) fn lock(&self, handle: Handle) -> Option<(&Slot, ObjectGuard<'_, Object>)> {
        let slot = self.slots.get(handle.index)?;
        let object = slot.object.lock();
        (object.label.serial == handle.serial).then_some((slot, object))
    }

    /// The caller holds the slot's lock too.
    pub(super) fn insert(&self, _graph: &mut Graph, index: u32, slot: &Slot, key: usize) {
        if let Some(ours) = self.slots.get(index).filter(|it| core::ptr::eq(*it, slot)) {
            let bucket = self.bucket(key);
            ours.index.set(index);
            ours.key.store(key, Relaxed);
            ours.chain.store(bucket.load(Relaxed), Release);
            // INVARIANT: It is one of `slots`.
            bucket.store(from_ref(ours).cast_mut(), Release);
        }
    }

    /// The caller holds the slot's lock too.
    pub(crate) fn remove(&self, _graph: &mut Graph, index: u32, slot: &Slot) -> Option<()> {
        let key = slot.key.swap(0, Relaxed);
        let mut link = (key != 0).then(|| self.bucket(key))?;
        let ours = loop {
            match self.follow(link)? {
                ours if ours.index.get() == index => break ours,
                other => link = &other.chain,
            }
        };
        // INVARIANT: It is what another link held.
        link.store(ours.chain.swap(null_mut(), Relaxed), Release);
        Some(())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.slots.bytes().saturating_add(self.buckets.bytes())
    }
}
