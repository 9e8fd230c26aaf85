// SPDX-License-Identifier: GPL-2.0

//! What each CPU remembers of its recent gets and puts.
//!
//! A *memo* leads from an object's address and a call path straight to the object and its tally, and for a
//! put also to the tally of its last partner. So the usual event searches neither the hash table nor the
//! object's tallies. A memo holds no fact, and nobody has to tell it of a change. It is checked under the
//! object's lock each time that it is used, and one that is out of date is made again.

use super::{
    index::Slot,
    object::Object,
    tally::{
        Key,
        Tally, //
    },
    Config,
    Ledger, //
};
use crate::{
    engine::{
        base::{
            lock::ObjectGuard,
            total, //
        },
        history::ring::Ring, //
    },
    os::platform::{
        Array,
        NoMemory, //
    }, //
};
use core::{
    cell::Cell,
    ptr::{
        null,
        null_mut, //
    }, //
};

/// All CPUs together have about this many sets of two memos, which take 1 MiB.
const SETS: usize = 8192;

/// The bounds for one CPU. A connect has about 60 paths.
const SETS_MIN: usize = 8;
const SET_BITS: u32 = 8;
const SETS_MAX: usize = 1 << SET_BITS;

/// # Invariants
///
/// Unless `slot` is null, it and `ring` point into the ledger, and `own` and `partner` point to tallies in
/// the block that starts at `block`. A block never changes its length, and lasts as long as the ledger.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Memo {
    /// The object's address, mixed with the key of the tally.
    tag: usize,
    slot: *const Slot,
    serial: u64,
    block: *const Tally,
    own: *mut Tally,
    /// The same as `own`, until a put has had a partner.
    partner: *mut Tally,
    /// This CPU's ring for the object's category.
    ring: *const Ring,
    /// All bits but the one for the partner's place, as in [`Tally::rivals`].
    others: u32,
}

impl Memo {
    const NONE: Self = Self {
        tag: 0,
        slot: null(),
        serial: 0,
        block: null(),
        own: null_mut(),
        partner: null_mut(),
        ring: null(),
        others: 0,
    };

    /// With the same `own`, two addresses never have the same tag.
    #[inline(always)]
    fn tag(key: usize, own: Key) -> usize {
        key ^ (own.0 as usize).wrapping_mul(0x5bd1_e995)
    }
}

/// The newer memo comes first.
type Set = [Cell<Memo>; 2];

/// # Invariants
///
/// Each CPU has `mask + 1` sets, which only somebody who has that CPU to themselves may touch.
pub(super) struct Memos {
    cpus: Array<Array<Set>>,
    mask: usize,
}

// SAFETY: By the type invariant no two threads touch one set at a time, and a memo is tied to no thread.
unsafe impl Sync for Memos {}
// SAFETY: As above.
unsafe impl Send for Memos {}

impl Memos {
    pub(super) fn new(config: &Config) -> Result<Self, NoMemory> {
        let cpus = config.cpus as usize;
        let sets = SETS.checked_div(cpus.next_power_of_two()).ok_or(NoMemory)?;
        let sets = sets.clamp(SETS_MIN, SETS_MAX);
        let set = |_| Ok([Memo::NONE; 2].map(Cell::new));
        // INVARIANT: Each CPU gets that many.
        Ok(Self {
            cpus: Array::try_new(cpus, |cpu| Array::try_new_near(Some(cpu as u32), sets, set))?,
            mask: sets.wrapping_sub(1),
        })
    }

    pub(super) fn bytes(&self) -> usize {
        total(self.cpus.iter().map(Array::bytes)).saturating_add(self.cpus.bytes())
    }

    #[inline(always)]
    fn set(&self, cpu: u32, tag: usize) -> Option<&Set> {
        let hash = (tag as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - SET_BITS);
        let sets = self.cpus.get(cpu as usize)?;
        // SAFETY: The index is at most `mask`, which by the type invariant is in bounds.
        Some(unsafe { sets.get_unchecked(hash as usize & self.mask) })
    }
}

/// A locked and live object, with the tally of one call path.
///
/// # Invariants
///
/// `memo` is this CPU's, which we have to ourselves. Its `block` is that of `object`.
pub(super) struct Found<'a> {
    object: ObjectGuard<'a, Object>,
    memo: &'a Cell<Memo>,
}

impl<'a> Found<'a> {
    #[inline(always)]
    pub(super) fn object(&self) -> &Object {
        &self.object
    }

    #[inline(always)]
    pub(super) fn set_last_get(&mut self, get: Key) {
        self.object.last_get = get;
    }

    #[inline(always)]
    pub(super) fn own(&self) -> &Tally {
        // SAFETY: By the invariants of `Found` and `Memo` it is a tally of the object, which is locked.
        unsafe { &*self.memo.get().own }
    }

    #[inline(always)]
    pub(super) fn own_mut(&mut self) -> &mut Tally {
        // SAFETY: As above, and `self` is borrowed uniquely.
        unsafe { &mut *self.memo.get().own }
    }

    /// The tally of `get`, if it is the one that `find_partner` found last.
    #[inline(always)]
    pub(super) fn known_partner(&mut self, get: Key) -> Option<&mut Tally> {
        // SAFETY: As in `own_mut`.
        Some(unsafe { &mut *self.memo.get().partner }).filter(|partner| partner.key == get)
    }

    /// Takes the place of the known partner out of a put's `rivals`.
    #[inline(always)]
    pub(super) fn other_rivals(&self, rivals: u32) -> u32 {
        rivals & self.memo.get().others
    }

    /// The tally of `get`, which is the known partner from now on.
    pub(super) fn find_partner(&mut self, get: Key) -> Option<&mut Tally> {
        let (place, partner) = self.object.tallies.locate(get)?;
        // INVARIANT: It is in the object's block, which is the memo's.
        self.memo.set(Memo {
            partner,
            others: !1u32.checked_shl(place as u32).unwrap_or(0),
            ..self.memo.get()
        });
        self.known_partner(get)
    }

    /// Unlocks the object, and returns the ring for its events.
    #[inline(always)]
    pub(super) fn unlock(self) -> &'a Ring {
        // SAFETY: By the invariant of `Memo` it is in the ledger, which is borrowed for `'a`.
        unsafe { &*self.memo.get().ring }
    }
}

impl Ledger {
    /// Locks the live object at `key`, if a memo leads to it and to its tally for `own`. It does not wait.
    ///
    /// # Safety
    ///
    /// The caller has `cpu` to itself, for as long as the result lives.
    #[inline(always)]
    pub(super) unsafe fn recall(&self, cpu: u32, key: usize, own: Key) -> Option<Found<'_>> {
        let tag = Memo::tag(key, own);
        let set = self.memos.set(cpu, tag)?;
        let memo = set.iter().find(|memo| memo.get().tag == tag)?;
        // SAFETY: By the invariant of `Memo` it is null or one of our slots.
        let object = unsafe { memo.get().slot.as_ref() }?
            .object
            .try_lock_alone()?;
        let is_same = object.label.serial == memo.get().serial
            && !object.is(Object::DEAD)
            && object.tallies.block() == memo.get().block;
        // INVARIANT: We have just compared the blocks.
        let found = is_same.then_some(Found { object, memo })?;
        (found.own().key == own).then_some(found)
    }

    /// # Safety
    ///
    /// The caller has `cpu` to itself.
    #[cfg(test)]
    pub(crate) unsafe fn forget_memos(&self, cpu: u32) {
        let sets = self.memos.cpus.get(cpu as usize).into_iter();
        let memos = sets.flat_map(|sets| sets.iter().flatten());
        memos.for_each(|memo| memo.set(Memo::NONE));
    }

    /// As `recall`, but it searches, and leaves a memo.
    ///
    /// # Safety
    ///
    /// As for `recall`.
    #[inline(always)]
    pub(super) unsafe fn search(&self, cpu: u32, key: usize, own: Key) -> Option<Found<'_>> {
        let (slot, mut object) = self.index.try_lock_alone(key)?;
        if !object.is_live() {
            return None;
        }
        let tag = Memo::tag(key, own);
        let (ring, (_, own)) = (
            self.history.ring(object.category, cpu)?,
            object.tallies.locate(own)?,
        );
        let [first, second] = self.memos.set(cpu, tag)?;
        let memo = if second.get().tag == tag {
            second
        } else {
            if first.get().tag != tag {
                second.set(first.get());
            }
            first
        };
        // INVARIANT: They are the ledger's own, and `own` is in the object's block.
        memo.set(Memo {
            tag,
            slot,
            serial: object.label.serial,
            block: object.tallies.block(),
            own,
            partner: own,
            ring,
            others: u32::MAX,
        });
        Some(Found { object, memo })
    }
}
