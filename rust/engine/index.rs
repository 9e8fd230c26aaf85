// SPDX-License-Identifier: GPL-2.0

//! The slots that objects live in, and the hash table that finds one by address.
//!
//! Lookups take no lock but the object's own. Slots are never freed, so a lookup that races with a
//! removal at worst strays into another chain; it checks its hit under the object's lock, and
//! repeats a miss under the graph lock.

use super::{
    graph::Graph,
    lock::{
        Guard,
        Lock, //
    },
    object::{
        Handle,
        Object, //
    },
    platform::LockClass,
    storage::{
        Array,
        Link,
        NoMemory,
        Table, //
    },
};
use core::sync::atomic::{
    AtomicU32, AtomicUsize,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    },
};

/// A lockless walk that gets this far may have been led in a circle.
const CHAIN_MAX: usize = 64;

#[repr(C, align(64))]
pub(super) struct Slot {
    /// The object's address, or zero while it is not hashed. It changes under both locks.
    key: AtomicUsize,
    chain: AtomicU32,
    /// The newest edge that leads to this object.
    pub(super) children: Link,
    /// The first edge that leads from it.
    pub(super) parents: Link,
    /// The next grave, or the next free slot.
    pub(super) next: Link,
    pub(super) object: Lock<Object>,
}

impl Default for Slot {
    fn default() -> Self {
        Self {
            key: AtomicUsize::new(0),
            chain: AtomicU32::new(0),
            children: Link::default(),
            parents: Link::default(),
            next: Link::default(),
            object: Lock::new(LockClass::Object, Object::default()),
        }
    }
}

impl Slot {
    pub(super) fn key(&self) -> usize {
        self.key.load(Relaxed)
    }
}

pub(super) struct Index {
    pub(super) slots: Table<Slot>,
    buckets: Array<AtomicU32>,
    shift: u32,
}

impl Index {
    pub(super) fn new(slots: u32, objects: u32) -> Result<Self, NoMemory> {
        let buckets = objects.max(2).checked_next_power_of_two().ok_or(NoMemory)?;
        Ok(Self {
            slots: Table::new(slots)?,
            buckets: Array::new(buckets as usize, AtomicU32::default)?,
            shift: u64::BITS.wrapping_sub(buckets.trailing_zeros()),
        })
    }

    #[inline(always)]
    fn bucket(&self, key: usize) -> Option<&AtomicU32> {
        let hash = (key as u64).wrapping_mul(0x61c8_8646_80b5_83eb);
        self.buckets.get(hash.wrapping_shr(self.shift) as usize)
    }

    #[inline(always)]
    fn walk(&self, key: usize, steps: usize) -> Option<(u32, &Slot)> {
        let mut index = self.bucket(key)?.load(Acquire);
        for _ in 0..steps {
            let slot = self.slots.get(index)?;
            if slot.key() == key {
                return Some((index, slot));
            }
            index = slot.chain.load(Acquire);
        }
        None
    }

    /// Locks the object at `key`. It can miss one that is there, if its chain is changing.
    #[inline(always)]
    pub(super) fn try_lock(&self, key: usize) -> Option<(u32, Guard<'_, Object>)> {
        let (index, slot) = self.walk(key, CHAIN_MAX)?;
        let object = slot.object.lock();
        (slot.key() == key && key != 0).then_some((index, object))
    }

    /// False only if nothing is at `key`.
    pub(super) fn may_have(&self, key: usize) -> bool {
        self.bucket(key).is_some_and(|it| it.load(Acquire) != 0)
    }

    pub(super) fn find(&self, _graph: &Graph, key: usize) -> Option<(u32, &Slot)> {
        self.walk(key, usize::MAX)
    }

    /// Locks an object, live or in the graveyard, unless its slot has been reused.
    pub(super) fn lock(&self, handle: Handle) -> Option<(&Slot, Guard<'_, Object>)> {
        let slot = self.slots.get(handle.index)?;
        let object = slot.object.lock();
        (object.label.serial == handle.serial).then_some((slot, object))
    }

    /// The caller holds the slot's lock too.
    pub(super) fn insert(&self, _graph: &mut Graph, index: u32, slot: &Slot, key: usize) {
        if let Some(bucket) = self.bucket(key) {
            slot.key.store(key, Relaxed);
            slot.chain.store(bucket.load(Relaxed), Release);
            bucket.store(index, Release);
        }
    }

    /// The caller holds the slot's lock too.
    pub(super) fn remove(&self, _graph: &mut Graph, index: u32, slot: &Slot) -> Option<()> {
        let key = slot.key.swap(0, Relaxed);
        let mut link = self.bucket(key).filter(|_| key != 0)?;
        while link.load(Relaxed) != index {
            link = &self.slots.get(link.load(Relaxed))?.chain;
        }
        link.store(slot.chain.load(Relaxed), Release);
        Some(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.slots.bytes().saturating_add(self.buckets.bytes())
    }
}
