// SPDX-License-Identifier: GPL-2.0

//! What we failed to record: how often for each reason, and when last in each category.

use super::{
    kinds::Category,
    mask::Mask,
    named::named_enum, //
};
use crate::os::platform::{
    Os,
    Platform,
    Ticks, //
};
use core::sync::atomic::{
    AtomicU64,
    AtomicU8,
    Ordering::Relaxed, //
};

named_enum! {
    /// Documentation/files.rst explains each.
    Reason {
        ObjectPool = "object_pool",
        SitePool = "site_pool",
        EdgePool = "edge_pool",
        OwnerPool = "owner_pool",
        Names = "names",
        Accounts = "accounts",
        Waits = "waits",
        Findings = "findings",
        MissedDeath = "missed_death",
        Nmi = "nmi",
        Bulk = "bulk",
        MissedCall = "missed_call",
        UnknownObject = "unknown_object",
        DataPath = "data_path",
        BadMessage = "bad_message",
        UserFindings = "user_findings",
        Undecided = "undecided",
        Callers = "callers",
        Growth = "growth",
        Receipts = "receipts",
        Details = "details",
    }
}

named_enum! {
    /// Whose objects a loss could have touched.
    Scope {
        All = "all",
        /// Only those of the kernel's own code, as when an interrupt made the call that was missed.
        Kernel = "kernel",
        /// Only those of the tenant who caused the loss.
        Tenant = "tenant",
    }
}

/// The last time at which we were blind to a category.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gap {
    pub(crate) time: Ticks,
    /// `None` if it was off, or its probes started over.
    pub(crate) reason: Option<Reason>,
}

#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Drops {
    counts: [AtomicU64; Reason::COUNT],
    gaps: [[(AtomicU64, AtomicU8); Category::COUNT]; Scope::COUNT],
}

impl Drops {
    /// Counts one event that is lost to the categories in `mask`.
    #[cold]
    pub(crate) fn count(&self, mask: impl Into<Mask>, reason: Reason) {
        self.add(Scope::All, mask.into(), reason, 1);
    }

    #[inline(never)]
    pub(crate) fn add(&self, scope: Scope, mask: Mask, reason: Reason, events: u64) {
        if let Some(counter) = self.counts.get(reason as usize) {
            counter.fetch_add(events, Relaxed);
        }
        self.note_gap(scope, mask, Some(reason));
    }

    fn place(&self, scope: Scope, category: Category) -> Option<&(AtomicU64, AtomicU8)> {
        self.gaps.get(scope as usize)?.get(category as usize)
    }

    pub(super) fn note_gap(&self, scope: Scope, mask: Mask, reason: Option<Reason>) {
        for (time, why) in mask.iter().filter_map(|it| self.place(scope, it)) {
            why.store(reason.map_or(u8::MAX, |it| it as u8), Relaxed);
            time.fetch_max(Os::now(), Relaxed);
        }
    }

    pub(crate) fn get(&self, reason: Reason) -> u64 {
        let counter = self.counts.get(reason as usize);
        counter.map_or(0, |it| it.load(Relaxed))
    }

    pub(super) fn gap(&self, scope: Scope, category: Category) -> Option<Gap> {
        let (time, why) = self.place(scope, category)?;
        Some(Gap {
            time: Some(time.load(Relaxed)).filter(|it| *it != 0)?,
            reason: Reason::from_number(why.load(Relaxed).into()),
        })
    }
}
