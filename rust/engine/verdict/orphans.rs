// SPDX-License-Identifier: GPL-2.0

//! Finds the receipts that have outlived their holders, or the modules that made them.
//!
//! A provider releases some resources just after their context has gone. So a receipt whose holder is dead is
//! at first only an *orphan*, and is a leak if it is still there a few looks later.

use super::prelude::*;
use crate::engine::{
    base::drops::Scope,
    ledger::{
        details::Details,
        receipts::{
            Place,
            Receipt, //
        }, //
    }, //
};
use core::ops::Range;

/// What has become of a receipt's holder.
enum HolderState {
    /// It is on this device.
    Live(Name),
    Dead(Name),
    /// Its provider has failed to destroy something, which has its own finding. Or we have lost sight of it.
    Excused,
}

impl Checks<'_> {
    fn holder_of(&self, place: &Place<'_>, receipt: &Receipt) -> HolderState {
        let (ledger, coverage) = (self.ledger, &self.ledger.coverage);
        if !coverage.covered_since(receipt.category.into(), receipt.born) {
            return HolderState::Excused;
        }
        if let Some((dev, _)) = place.orphaned() {
            return HolderState::Dead(dev);
        }
        let handle = ledger.handle_at(receipt.holder, receipt.born);
        match handle.and_then(|handle| ledger.index.lock(handle)) {
            Some((_, holder)) if holder.is_live() => HolderState::Live(holder.dev),
            Some((_, holder)) if holder.is(Object::FAILED) => HolderState::Excused,
            Some((_, holder)) if holder.died().is_some() && !holder.is(Object::EVICTED) => {
                HolderState::Dead(holder.dev)
            }
            None if receipt.holder == 0 => HolderState::Live(Name::NONE),
            // Its grave has gone. That is a death, unless a gap has made the ledger forget objects.
            _ => {
                let mut gaps = Mask::VERBS
                    .iter()
                    .filter_map(|kind| coverage.last_gap_in(Scope::All, kind));
                match gaps.any(|gap| gap.time >= receipt.born) {
                    true => HolderState::Excused,
                    false => HolderState::Dead(Name::NONE),
                }
            }
        }
    }

    /// The module that has made a receipt's resource, and the call by which it did.
    fn maker_of(&self, receipt: &Receipt) -> (Name, SiteId) {
        let site = self.ledger.symbols.outside_core(receipt.path);
        (self.ledger.symbols.site(site).module, site)
    }

    #[inline(never)]
    fn report_receipt(&self, cause: Cause, receipt: &Receipt, dev: Name) {
        let (module, site) = self.maker_of(receipt);
        let stand_in = Summary {
            identity: Identity {
                dev,
                ..Identity::of(receipt.category)
            },
            owner: Owner::Module(module),
            born: receipt.born,
            balance: Some(Balance::Exact),
            site,
            stack: self.ledger.symbols.site(receipt.path).stack,
            details: if receipt.pinned == 0 {
                Details::None
            } else {
                Details::Pinned(receipt.pinned)
            },
            ..Summary::default()
        };
        self.file(
            Gatherer::Worker,
            &Fault {
                cause,
                stand_in: Some(&stand_in),
                ..Fault::default()
            },
        );
    }

    /// Looks at the receipts in these `buckets`, and reports those that have been orphans at more than so many
    /// `looks`. With no `looks`, it reports none. Only one call may run at a time. May sleep.
    pub(crate) fn watch_receipts(&self, buckets: Range<usize>, looks: Option<u8>) {
        for place in self.ledger.receipts.places(buckets) {
            let Some((key, receipt)) = place.read() else {
                continue;
            };
            let seen = place.orphaned().map_or(0, |(_, seen)| seen);
            match self.holder_of(&place, &receipt) {
                HolderState::Live(_) => {}
                // Another receipt may have taken the place meanwhile.
                _ if place
                    .read()
                    .is_none_or(|(same, now)| (same, now.born) != (key, receipt.born)) => {}
                HolderState::Excused => _ = place.take(key),
                HolderState::Dead(dev) if looks.is_none_or(|looks| seen < looks) => {
                    place.set_orphaned(dev, seen.saturating_add(1))
                }
                HolderState::Dead(dev) if place.take(key) => {
                    self.report_receipt(Cause::LeakAtClose, &receipt, dev)
                }
                HolderState::Dead(_) => {}
            }
        }
    }

    /// A module has run its exit function. Reports the resources that it has made and not released. May sleep.
    pub(super) fn check_receipts_at_unload(&self, module: Name) {
        for place in self.ledger.receipts.places(0..usize::MAX) {
            let Some((key, receipt)) = place
                .read()
                .filter(|(_, receipt)| self.maker_of(receipt).0 == module)
            else {
                continue;
            };
            if let (HolderState::Live(dev) | HolderState::Dead(dev), true) =
                (self.holder_of(&place, &receipt), place.take(key))
            {
                self.report_receipt(Cause::LeakAtUnload(module), &receipt, dev);
            }
        }
    }
}
