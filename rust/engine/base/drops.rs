// SPDX-License-Identifier: GPL-2.0

//! What we failed to record, counted by reason.

use super::named::named_enum;
use core::sync::atomic::{
    AtomicU64,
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
    }
}

#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Drops([AtomicU64; Reason::COUNT]);

impl Drops {
    #[cold]
    pub(crate) fn count(&self, reason: Reason) {
        self.add(reason, 1);
    }

    pub(crate) fn add(&self, reason: Reason, events: u64) {
        if let Some(counter) = self.0.get(reason as usize) {
            counter.fetch_add(events, Relaxed);
        }
    }

    pub(crate) fn get(&self, reason: Reason) -> u64 {
        self.0.get(reason as usize).map_or(0, |it| it.load(Relaxed))
    }
}
