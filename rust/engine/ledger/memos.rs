// SPDX-License-Identifier: GPL-2.0

//! What each CPU remembers of its recent gets and puts.
//!
//! A *memo* leads from an object's address and a call path straight to the object and its tally, and for a
//! put also to the tally of its last partner. So the usual event searches neither the hash table nor the
//! object's tallies. A memo holds no fact, and nobody has to tell it of a change. It remembers the version of the
//! object's lock, and is used only if the lock still has that version. Gets and puts keep the version, but
//! whatever could move the tallies or end the object changes it. The next event then makes the memo again.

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
        base::lock::{
            ObjectGuard,
            Version, //
        },
        history::ring::Ring, //
    },
    os::platform::{
        Alone,
        Array,
        NoMemory, //
    }, //
};
use core::{
    cell::Cell,
    ptr::{
        from_mut,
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
/// Unless `path` is [`Key::NONE`], `slot` and `ring` point into the ledger. While the slot's lock has this
/// `version`, its object is live and at `key`. Then `own` points to its tally for `path`, and `partner` to one
/// of its tallies.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Memo {
    key: usize,
    path: Key,
    /// All bits but the one for the partner's place, as in [`Tally::rivals`].
    others: u32,
    slot: *const Slot,
    version: Version,
    own: *mut Tally,
    /// The same as `own`, until a put has had a partner.
    partner: *mut Tally,
    /// This CPU's ring for the object's category.
    ring: *const Ring,
}

impl Default for Memo {
    fn default() -> Self {
        Self {
            key: 0,
            path: Key::NONE,
            others: 0,
            slot: null(),
            version: Version::default(),
            own: null_mut(),
            partner: null_mut(),
            ring: null(),
        }
    }
}

impl Memo {
    #[inline(always)]
    fn is_for(&self, key: usize, path: Key) -> bool {
        self.path == path && self.key == key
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
    mask: u32,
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
        // INVARIANT: `len` and `cpus` are powers of two, so `mask` has the bits between them.
        Ok(Self {
            sets: Array::new(len, Set::default)?,
            mask: len.wrapping_sub(cpus) as u32,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.sets.bytes()
    }

    #[inline(always)]
    fn set<'a>(&'a self, alone: &'a Alone, key: usize, path: Key) -> &'a Set {
        // Neighbouring keys differ in the same bits as neighbouring paths, so the path is scrambled first.
        let hash = (key as u32 ^ path.0.wrapping_mul(0x5bd1_e995)).wrapping_mul(0x9e37_79b9);
        let index = hash >> 15 & self.mask | alone.cpu;
        // SAFETY: `Platform` promises that we were made for that CPU. So by the type invariant it is in
        // bounds, and `alone` shows that the set is ours.
        unsafe { self.sets.get_unchecked(index as usize) }
    }
}

/// A locked and live object, with the tally of one call path.
///
/// # Invariants
///
/// `memo` is this CPU's, which we have to ourselves. It leads to `object`, whose lock has the memo's version,
/// and `own` is its own. Nothing that `Found` offers moves the tallies or ends the object.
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
        // INVARIANT: It is one of the object's tallies.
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
    /// Locks the live object at `key`, if a memo leads to it and to its tally for `path`. It does not wait.
    #[inline(always)]
    pub(super) fn recall<'a>(
        &'a self,
        alone: &'a Alone,
        key: usize,
        path: Key,
    ) -> Option<Found<'a>> {
        let set = self.memos.set(alone, key, path);
        let memo = set.iter().find(|memo| memo.get().is_for(key, path))?;
        // SAFETY: No event has the path `Key::NONE`, so by the invariant of `Memo` this is one of our slots.
        // By its own invariant, `Found` changes nothing that memos rely on.
        let object = unsafe { (*memo.get().slot).object.lock_if(memo.get().version) }?;
        // INVARIANT: The lock has the memo's version.
        Some(Found {
            object,
            memo,
            own: memo.get().own,
        })
    }

    /// # Safety
    ///
    /// No other thread records an event meanwhile.
    #[cfg(test)]
    pub(crate) unsafe fn forget_memos(&self) {
        for memo in self.memos.sets.iter().flatten() {
            memo.take();
        }
    }

    /// As `recall`, but it searches, and leaves a memo.
    #[inline(always)]
    pub(super) fn search<'a>(
        &'a self,
        alone: &'a Alone,
        key: usize,
        path: Key,
    ) -> Option<Found<'a>> {
        let (slot, mut object) = self.index.find(key)?;
        // SAFETY: Neither this function nor `Found` changes anything that memos rely on.
        let version = unsafe { object.keep_version() };
        let ring = self.history.ring(object.category, alone.cpu);
        let ring = ring.filter(|_| object.is_live())?;
        let own = from_mut(object.tallies.find(path)?);
        let [first, second] = self.memos.set(alone, key, path);
        let memo = if second.get().is_for(key, path) {
            second
        } else {
            if !first.get().is_for(key, path) {
                second.set(first.get());
            }
            first
        };
        // INVARIANT: They are the ledger's own, and the object is live.
        memo.set(Memo {
            key,
            path,
            others: u32::MAX,
            slot,
            version,
            own,
            partner: own,
            ring,
        });
        Some(Found { object, memo, own })
    }
}
