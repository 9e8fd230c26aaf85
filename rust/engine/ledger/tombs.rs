// SPDX-License-Identifier: GPL-2.0

//! Finds the grave of a kernel client's object by the object's key.
//!
//! A dead verbs object leaves the hash table at once, since its address is usually the next to be used. But
//! a client that has kept its pointer can still pass it to a verb. So each such death also leaves a *tomb*.
//! A later tomb can take the place of an earlier one.

use super::{
    index::Slot,
    object::{
        Handle,
        Object,
        Owner, //
    },
    Ledger, //
};
use crate::{
    engine::base::{
        kinds::Category,
        mask::Mask,
        storage::MaskedArray, //
    },
    os::platform::NoMemory, //
};
use core::sync::atomic::{
    AtomicU64,
    Ordering::Relaxed, //
};

const TOMBS: usize = 4096;

/// Each has the index of a slot, below a hash of the key and the serial of the object in that slot.
pub(super) struct Tombs(MaskedArray<AtomicU64>);

#[inline(always)]
fn mix(word: u64) -> u64 {
    word.wrapping_mul(0x61c8_8646_80b5_83eb) >> 32
}

#[inline(always)]
fn tomb(key: usize, object: Handle) -> u64 {
    mix(key as u64 ^ object.serial << 24) << 32 | u64::from(object.index)
}

impl Tombs {
    pub(super) fn new() -> Result<Self, NoMemory> {
        MaskedArray::new(TOMBS).map(Self)
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// The locked `object` in `slot` is about to die.
    #[inline(always)]
    pub(super) fn add(&self, slot: &Slot, object: &Object) {
        if matches!(object.owner(), Owner::Module(_)) && Mask::VERBS.has(object.category) {
            let place = self.0.at(mix(slot.key() as u64));
            place.store(tomb(slot.key(), object.handle(slot.index())), Relaxed);
        }
    }
}

impl Ledger {
    /// The object of this `category` that has died at `key`, if no other can have been born there since.
    pub(crate) fn grave_at(&self, key: usize, category: Category) -> Option<Handle> {
        let found = self.tombs.0.at(mix(key as u64)).load(Relaxed);
        let object = self.index.slots.get(found as u32)?.object.lock();
        let handle = object.handle(found as u32);
        let is_same = tomb(key, handle) == found && object.category == category;
        let saw_all = self.coverage.covered_since(category.into(), object.died()?)
            && self
                .coverage
                .last_gap(category)
                .is_none_or(|gap| gap.time < object.died);
        (is_same && saw_all && !object.is(Object::EVICTED)).then_some(handle)
    }
}
