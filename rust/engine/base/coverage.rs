// SPDX-License-Identifier: GPL-2.0

//! Which categories are being recorded, and since when without a gap.

use super::{
    drops::{
        Drops,
        Gap,
        Reason, //
    },
    kinds::Category,
    mask::Mask,
    symbols::Name, //
};
use crate::os::platform::{
    Boxed,
    NoMemory,
    Os,
    Platform,
    Ticks, //
};
use core::sync::atomic::{
    AtomicBool,
    AtomicU32,
    AtomicU64,
    Ordering::Relaxed, //
};

/// A [`Mask`] that is changed while others read it.
#[derive(Default)]
pub(crate) struct SharedMask(AtomicU32);

impl SharedMask {
    pub(crate) const fn new(mask: Mask) -> Self {
        Self(AtomicU32::new(mask.bits()))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Mask {
        Mask::from_bits(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub(crate) fn has(&self, category: Category) -> bool {
        self.get().has(category)
    }

    pub(crate) fn set(&self, mask: Mask) {
        self.0.store(mask.bits(), Relaxed);
    }

    pub(crate) fn add(&self, mask: Mask) {
        self.0.fetch_or(mask.bits(), Relaxed);
    }

    pub(crate) fn take(&self) -> Mask {
        Mask::from_bits(self.0.swap(0, Relaxed))
    }
}

pub(crate) struct Coverage {
    /// What users asked for.
    pub(crate) shown: SharedMask,
    /// What probes put in the ledger. Some of it may be there only for the sake of what is shown.
    pub(crate) followed: SharedMask,
    /// What is followed, and has had its earlier objects added too.
    pub(crate) caught_up: SharedMask,
    /// Whose gets and puts take a whole stack.
    pub(crate) stacked: SharedMask,
    /// How many callers the others' take.
    pub(crate) callers: AtomicU32,
    /// What has objects that the ledger had no room for.
    behind: SharedMask,
    /// Start-up is over. Until then, there is no recording that could have a gap.
    started: AtomicBool,
    pub(crate) drops: Boxed<Drops>,
    /// For each category, the last time at which we may have missed an event.
    gaps: Boxed<[AtomicU64; Category::COUNT]>,
}

impl Coverage {
    /// No category is covered yet.
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            shown: SharedMask::default(),
            followed: SharedMask::default(),
            caught_up: SharedMask::default(),
            stacked: SharedMask::default(),
            callers: AtomicU32::new(0),
            behind: SharedMask::default(),
            started: AtomicBool::new(false),
            drops: Boxed::new(|| Ok(Drops::default()))?,
            gaps: Boxed::new(|| Ok([const { AtomicU64::new(Ticks::MAX) }; Category::COUNT]))?,
        })
    }

    /// Whether an object of this category that the ledger lacks is a loss.
    pub(crate) fn is_caught_up(&self, category: Category) -> bool {
        self.caught_up.has(category) && self.shown.has(category)
    }

    /// Whether everything that is followed has been caught up with.
    pub(crate) fn is_complete(&self) -> bool {
        self.followed.get().without(self.caught_up.get()) == Mask::NONE
    }

    pub(crate) fn start(&self) {
        self.started.store(true, Relaxed);
    }

    /// These categories have been switched on or off just now.
    pub(crate) fn switched(&self, mask: Mask) {
        if self.started.load(Relaxed) {
            self.drops.note_gap(mask, None);
        }
    }

    /// There was no room for an object.
    pub(crate) fn fall_behind(&self, category: Category) {
        self.behind.add(category.into());
        self.drops.count(category, Reason::ObjectPool);
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.behind.get() != Mask::NONE
    }

    /// Runs `find`, which adds to the ledger the objects that it lacks.
    pub(crate) fn catch_up<E>(&self, find: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let (followed, behind) = (self.followed.get(), self.behind.take());
        let new = followed.without(self.caught_up.get());
        self.caught_up.set(self.caught_up.get().without(behind));
        find().inspect_err(|_| self.behind.add(behind))?;
        self.switched(new);
        self.drops.note_gap(behind, Some(Reason::ObjectPool));
        self.caught_up.set(followed);
        Ok(())
    }

    /// When we were last blind to a category. That is now, for as long as it lacks objects.
    pub(crate) fn last_gap(&self, category: Category) -> Option<Gap> {
        let catching_up = self.followed.has(category) && !self.caught_up.has(category);
        let reason = self.behind.has(category).then_some(Reason::ObjectPool);
        match catching_up || reason.is_some() {
            true => Some(Gap {
                time: Os::now(),
                reason,
            }),
            false => self.drops.gap(category),
        }
    }

    fn gaps(&self, mask: Mask) -> impl Iterator<Item = &AtomicU64> {
        mask.iter().filter_map(|it| self.gaps.get(it as usize))
    }

    /// From now on we see every event of these categories.
    pub(crate) fn cover(&self, mask: Mask) {
        self.gaps(mask).for_each(|it| it.store(Os::now(), Relaxed));
    }

    /// From now on we may miss their events.
    pub(crate) fn uncover(&self, mask: Mask) {
        self.gaps(mask).for_each(|it| it.store(Ticks::MAX, Relaxed));
    }

    /// This many events of these categories have been lost up to now, on any of their objects.
    #[cold]
    pub(crate) fn missed(&self, mask: Mask, reason: Reason, events: u64) {
        self.drops.add(mask, reason, events);
        for gap in self.gaps(mask) {
            gap.fetch_max(Os::now(), Relaxed);
        }
    }

    pub(crate) fn covered_since(&self, mask: Mask, time: Ticks) -> bool {
        self.gaps(mask).all(|gap| gap.load(Relaxed) < time)
    }
}

/// How a hook stands, for `status`.
#[derive(Clone, Copy)]
pub(crate) struct HookStatus {
    pub(crate) name: &'static str,
    /// Its module, or the address of a function that is probed by address.
    pub(crate) module: Result<&'static str, usize>,
    pub(crate) state: &'static str,
    pub(crate) missed: usize,
    /// For one that is lacking: what it would add, or else the categories that need it.
    pub(crate) affects: Option<Result<&'static str, Mask>>,
}

/// Why a category is `unavailable`. Documentation/files.rst explains each `why`.
#[derive(Clone, Copy)]
pub(crate) struct Obstacle {
    pub(crate) why: &'static str,
    /// The function or the structure in question.
    pub(crate) what: &'static str,
}

/// How the watchpoint on a device stands, for `status`.
#[derive(Clone, Copy)]
pub(crate) struct WatchStatus {
    pub(crate) dev: Name,
    pub(crate) state: &'static str,
}
