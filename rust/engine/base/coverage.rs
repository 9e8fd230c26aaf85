// SPDX-License-Identifier: GPL-2.0

//! Which categories are being recorded, and since when without a gap.

use super::{
    drops::{
        Drops,
        Gap,
        Reason,
        Scope, //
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
    /// What lacks objects only of tenants that had used up their shares.
    over_share: SharedMask,
    /// `over_share` as it was when the present catch-up began.
    being_found: SharedMask,
    /// Start-up is over. Until then, there is no recording that could have a gap.
    started: AtomicBool,
    pub(crate) drops: Boxed<Drops>,
    /// For each category, the last time at which we may have missed an event.
    gaps: Boxed<[AtomicU64; Category::COUNT]>,
    /// The same for the events that only the kernel's own objects have.
    kernel_gaps: Boxed<[AtomicU64; Category::COUNT]>,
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
            over_share: SharedMask::default(),
            being_found: SharedMask::default(),
            started: AtomicBool::new(false),
            drops: Boxed::new(|| Ok(Drops::default()))?,
            gaps: Boxed::new(|| Ok([const { AtomicU64::new(Ticks::MAX) }; Category::COUNT]))?,
            kernel_gaps: Boxed::new(|| Ok(Default::default()))?,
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
            self.drops.note_gap(Scope::All, mask, None);
        }
    }

    /// There was no room for an object: at all, or within its tenant's share.
    pub(crate) fn fall_behind(&self, scope: Scope, category: Category) {
        match scope {
            Scope::Tenant => self.over_share.add(category.into()),
            Scope::All | Scope::Kernel => self.behind.add(category.into()),
        }
        self.drops
            .add(scope, category.into(), Reason::ObjectPool, 1);
    }

    /// What lacks objects now because a tenant had used up its share.
    pub(crate) fn over_share(&self) -> Mask {
        self.over_share.get().with(self.being_found.get())
    }

    /// What lacks objects now, for either reason.
    pub(crate) fn lacking(&self) -> Mask {
        self.behind.get().with(self.over_share())
    }

    /// Runs `find`, which adds to the ledger the objects that it lacks.
    pub(crate) fn catch_up(&self, find: impl FnOnce()) {
        let (followed, behind) = (self.followed.get(), self.behind.take());
        let new = followed.without(self.caught_up.get());
        self.caught_up.set(self.caught_up.get().without(behind));
        self.being_found.set(self.over_share.get());
        self.being_found.add(self.over_share.take());
        find();
        self.switched(new);
        let no_room = Some(Reason::ObjectPool);
        self.drops.note_gap(Scope::All, behind, no_room);
        self.drops
            .note_gap(Scope::Tenant, self.being_found.take(), no_room);
        self.caught_up.set(followed);
    }

    /// When we were last blind to a category within `scope`. That is now, while it lacks objects.
    pub(crate) fn last_gap_in(&self, scope: Scope, category: Category) -> Option<Gap> {
        let (lacks_objects, is_catching_up) = match scope {
            Scope::All => (
                self.behind.has(category),
                self.followed.has(category) && !self.caught_up.has(category),
            ),
            Scope::Kernel => (false, false),
            Scope::Tenant => (self.over_share().has(category), false),
        };
        match lacks_objects || is_catching_up {
            true => Some(Gap {
                time: Os::now(),
                reason: lacks_objects.then_some(Reason::ObjectPool),
            }),
            false => self.drops.gap(scope, category),
        }
    }

    /// When we were last blind to any object of a category.
    pub(crate) fn last_gap(&self, category: Category) -> Option<Gap> {
        let gaps = Scope::ALL.map(|scope| self.last_gap_in(scope, category));
        gaps.into_iter().flatten().max_by_key(|gap| gap.time)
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

    /// This many events of these categories have been lost up to now, on any object in `scope`.
    #[cold]
    pub(crate) fn missed(&self, scope: Scope, mask: Mask, reason: Reason, events: u64) {
        self.drops.add(scope, mask, reason, events);
        let gaps = match scope {
            Scope::Kernel => &self.kernel_gaps,
            Scope::All | Scope::Tenant => &self.gaps,
        };
        for gap in mask.iter().filter_map(|it| gaps.get(it as usize)) {
            gap.fetch_max(Os::now(), Relaxed);
        }
    }

    /// Whether we have seen every event of these categories on processes' objects since `time`.
    pub(crate) fn processes_covered_since(&self, mask: Mask, time: Ticks) -> bool {
        self.gaps(mask).all(|gap| gap.load(Relaxed) < time)
    }

    /// The same on all objects.
    pub(crate) fn covered_since(&self, mask: Mask, time: Ticks) -> bool {
        let mut kernel_gaps = mask
            .iter()
            .filter_map(|it| self.kernel_gaps.get(it as usize));
        self.processes_covered_since(mask, time) && kernel_gaps.all(|gap| gap.load(Relaxed) < time)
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

/// How far a module's own counts are followed, for `status`.
#[derive(Clone, Copy)]
pub(crate) struct TrackStatus {
    pub(crate) module: Name,
    pub(crate) state: &'static str,
    /// How many of its instructions have been given a probe, and how many could not be.
    pub(crate) sites: u32,
    pub(crate) failed: u32,
}
