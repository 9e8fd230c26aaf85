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
        base::lock::ObjectGuard,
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
const SETS_MAX: usize = 256;

/// # Invariants
///
/// If it lies in the set that its `tag` leads to, then `slot` and `ring` point into the ledger, and `own` and
/// `partner` point to tallies in the block that starts at `block`. A block never changes its length, and lasts
/// as long as the ledger.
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
    /// One that no event can find in the set at `index`, because its tag leads to another.
    fn none(index: usize, mask: usize) -> Self {
        Self {
            tag: usize::from(index & mask == 0),
            slot: null(),
            serial: 0,
            block: null(),
            own: null_mut(),
            partner: null_mut(),
            ring: null(),
            others: 0,
        }
    }

    /// Some of its bits pick one of a CPU's sets.
    #[inline(always)]
    fn hash(tag: usize) -> usize {
        ((tag as u32).wrapping_mul(0x9e37_79b9) >> 15) as usize
    }

    /// With the same `own`, two addresses never have the same tag.
    #[inline(always)]
    fn tag(key: usize, own: Key) -> usize {
        key ^ own.0.wrapping_mul(0x5bd1_e995) as usize
    }
}

/// The newer memo comes first. A set has its cache lines to itself.
type Set = [Cell<Memo>; 2];

/// # Invariants
///
/// The low bits of a set's index are a CPU's number, and the rest are those of `mask`. Only somebody who has that
/// CPU to themselves may touch the set.
pub(super) struct Memos {
    sets: Array<Set>,
    mask: usize,
}

// SAFETY: By the type invariant no two threads touch one set at a time, and a memo is tied to no thread.
unsafe impl Sync for Memos {}
// SAFETY: As above.
unsafe impl Send for Memos {}

impl Memos {
    pub(super) fn new(config: &Config) -> Result<Self, NoMemory> {
        let cpus = (config.cpus as usize).next_power_of_two();
        let each = SETS.checked_div(cpus).ok_or(NoMemory)?;
        let len = cpus.saturating_mul(each.clamp(SETS_MIN, SETS_MAX));
        let mask = len.wrapping_sub(cpus);
        // `Memo::none` needs tags 0 and 1 to lead to different sets. They do for as many CPUs as Linux has.
        if Memo::hash(1) & mask == 0 {
            return Err(NoMemory);
        }
        let set = |index| Ok([Memo::none(index, mask); 2].map(Cell::new));
        // INVARIANT: `len` and `cpus` are powers of two, so `mask` has the bits between them.
        Ok(Self {
            sets: Array::try_new(len, set)?,
            mask,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.sets.bytes()
    }

    /// # Safety
    ///
    /// `cpu` is less than `Config::cpus`.
    #[inline(always)]
    unsafe fn set(&self, cpu: u32, tag: usize) -> &Set {
        let index = Memo::hash(tag) & self.mask | cpu as usize;
        // SAFETY: By the type invariant and the caller's promise it is in bounds.
        unsafe { self.sets.get_unchecked(index) }
    }
}

/// A locked and live object, with the tally of one call path.
///
/// # Invariants
///
/// `memo` is this CPU's, which we have to ourselves. It lies where its tag leads, its `block` is that of
/// `object`, and `own` is its own.
pub(super) struct Found<'a> {
    object: ObjectGuard<'a, Object>,
    memo: &'a Cell<Memo>,
    own: *mut Tally,
}

impl Found<'_> {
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
        unsafe { &*self.own }
    }

    #[inline(always)]
    pub(super) fn own_mut(&mut self) -> &mut Tally {
        // SAFETY: As above, and `self` is borrowed uniquely.
        unsafe { &mut *self.own }
    }

    /// The tally that `find_partner` found last, or else the event's own.
    #[inline(always)]
    pub(super) fn partner(&self) -> &Tally {
        // SAFETY: As in `own`.
        unsafe { &*self.memo.get().partner }
    }

    #[inline(always)]
    pub(super) fn partner_mut(&mut self) -> &mut Tally {
        // SAFETY: As in `own_mut`.
        unsafe { &mut *self.memo.get().partner }
    }

    /// Whether `partner` is among the put's rivals, and no other of them has a reference out.
    #[inline(always)]
    pub(super) fn is_partner_alone(&self) -> bool {
        let rivals = self.own().rivals();
        let others = rivals & self.memo.get().others;
        // SAFETY: Only a put has a partner, so if the two differ then they are a put's rivals.
        others != rivals && !unsafe { self.object.tallies.is_any_out(others) }
    }

    /// Makes the tally of `get` the `partner`. Returns false if there is none.
    pub(super) fn find_partner(&mut self, get: Key) -> bool {
        let Some((place, partner)) = self.object.tallies.locate(get) else {
            return false;
        };
        // INVARIANT: It is in the object's block, which is the memo's.
        self.memo.set(Memo {
            partner,
            others: !1u32.checked_shl(place as u32).unwrap_or(0),
            ..self.memo.get()
        });
        true
    }

    /// This CPU's ring for the object's events.
    #[inline(always)]
    pub(super) fn ring(&self) -> &Ring {
        // SAFETY: By the invariant of `Memo` it is in the ledger, which is borrowed.
        unsafe { &*self.memo.get().ring }
    }
}

impl Ledger {
    /// Locks the live object at `key`, if a memo leads to it and to its tally for `own`. It does not wait.
    ///
    /// # Safety
    ///
    /// `cpu` is less than `Config::cpus`, and the caller has it to itself for as long as the result lives.
    #[inline(always)]
    pub(super) unsafe fn recall(&self, cpu: u32, key: usize, own: Key) -> Option<Found<'_>> {
        let tag = Memo::tag(key, own);
        // SAFETY: The caller promises this.
        let set = unsafe { self.memos.set(cpu, tag) };
        let memo = set.iter().find(|memo| memo.get().tag == tag)?;
        // SAFETY: It lies where its tag leads, so by the invariant of `Memo` this is one of our slots.
        let object = unsafe { &*memo.get().slot }.object.try_lock_alone()?;
        let is_same = object.label.serial == memo.get().serial
            && !object.is(Object::DEAD)
            && object.tallies.block() == memo.get().block;
        // INVARIANT: We have just compared the blocks.
        let found = is_same.then_some(Found {
            object,
            memo,
            own: memo.get().own,
        })?;
        (found.own().key == own).then_some(found)
    }

    /// # Safety
    ///
    /// No other thread records an event meanwhile.
    #[cfg(test)]
    pub(crate) unsafe fn forget_memos(&self) {
        let Memos { sets, mask } = &self.memos;
        for (index, set) in sets.iter().enumerate() {
            set.iter()
                .for_each(|memo| memo.set(Memo::none(index, *mask)));
        }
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
        // SAFETY: The caller promises this.
        let [first, second] = unsafe { self.memos.set(cpu, tag) };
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
        Some(Found { object, memo, own })
    }
}
