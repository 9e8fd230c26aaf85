// SPDX-License-Identifier: GPL-2.0

//! What is left behind when a device is removed.
//!
//! The core frees its lists of the device's objects as soon as the hook returns, so only the hook can
//! check each leftover against them. Making a finding costs far more than that check. So the hook
//! reports the first few leftovers, and marks the others for a worker.

use super::{
    evidence::Gatherer,
    finding::{
        Type,
        When, //
    },
    Checks, //
};
use crate::{
    engine::{
        base::{
            drops::Reason,
            lock::Lock,
            mask::Mask,
            symbols::{
                Marker,
                SiteId, //
            }, //
        },
        ledger::object::{
            Count,
            Handle,
            Identity,
            Object, //
        }, //
    },
    os::platform::{
        LockClass,
        Os,
        Platform,
        Stamp, //
    }, //
};

/// How many leftovers a hook reports itself.
const REPORTED_IN_HOOK: u32 = 16;

/// How many removals can wait for the worker. With more, the hook reports every leftover itself.
const WAITING: usize = 8;

/// What the RDMA stack says of an object that the ledger has.
#[derive(Clone, Copy)]
pub(crate) enum Presence {
    /// It is still in the core's list, with this count if it has one.
    Listed(Option<i32>),
    /// The core keeps no list of its kind.
    Unlisted,
    Going,
    Gone,
}

/// Which device is going, and who removes it.
#[derive(Clone, Copy)]
struct Removal {
    device: Handle,
    mask: Mask,
    site: SiteId,
    remover: Stamp,
}

/// The removals whose marked leftovers a worker has yet to report.
pub(super) struct Removals(Lock<[Option<Removal>; WAITING]>);

impl Removals {
    pub(super) fn new() -> Self {
        Self(Lock::new(LockClass::Leaf, [None; WAITING]))
    }

    /// Returns false if there is no room.
    fn add(&self, removal: Removal) -> bool {
        let mut places = self.0.lock();
        let place = places.iter_mut().find(|place| place.is_none());
        place.map(|place| *place = Some(removal)).is_some()
    }

    pub(super) fn mark_symbols(&self, marker: &Marker<'_>) {
        for removal in self.0.lock().iter().flatten() {
            marker.site(removal.site);
        }
    }
}

impl Checks<'_> {
    /// A device is going. Reports its members in `mask` that are still there. `ask` runs under the
    /// graph lock.
    pub(crate) fn check_removal(
        &self,
        device: usize,
        mask: Mask,
        site: SiteId,
        ask: impl Fn(&Identity, usize) -> Presence,
    ) -> Option<()> {
        let (ledger, drops) = (self.ledger, &self.ledger.coverage.drops);
        let removal = Removal {
            device: ledger.handle(device)?,
            mask,
            site,
            remover: Os::stamp(),
        };
        let Ok(mut members) = ledger.walk(removal.device) else {
            drops.count(mask, Reason::Undecided);
            return None;
        };
        let (mut reported, mut has_marked) = (0, false);
        while let Some((member, category, presence)) = members.find(|edge, slot| {
            let mut object = slot.object.lock();
            if !mask.has(object.category) || edge.is_dying() {
                return None;
            }
            let presence = self.judge_member(&mut object, |identity| ask(identity, slot.key()))?;
            let can_wait = match presence {
                // Blame for leaked references rests on their true count, which goes with the device.
                Presence::Listed(_) => object.count != Count::Probed,
                Presence::Unlisted => true,
                Presence::Going | Presence::Gone => false,
            };
            if can_wait && reported >= REPORTED_IN_HOOK {
                edge.mark_unreported();
                has_marked = true;
                return None;
            }
            reported = reported.saturating_add(can_wait.into());
            let (index, serial) = (edge.child(), object.label.serial);
            Some((Handle { index, serial }, object.category, presence))
        }) {
            match presence {
                Presence::Listed(refs) => self.outlived(Gatherer::Hook, &removal, member, refs),
                Presence::Unlisted => self.outlived(Gatherer::Hook, &removal, member, None),
                Presence::Going => ledger.destroy(member, None),
                Presence::Gone => {
                    ledger.destroy(member, None);
                    drops.count(category, Reason::MissedDeath);
                }
            }
        }
        match has_marked {
            true if self.findings.removals.add(removal) => Os::request_refill(),
            true => self.report_marked(Gatherer::Hook, &removal)?,
            false => {}
        }
        Some(())
    }

    /// What has become of a member of a device that is going. `None` if there is nothing to report.
    fn judge_member(
        &self,
        object: &mut Object,
        ask: impl FnOnce(&Identity) -> Presence,
    ) -> Option<Presence> {
        let (coverage, category) = (&self.ledger.coverage, object.category);
        let presence = match object.is(Object::UNLISTED) {
            // Its last put has been made, and the work that frees it has yet to run.
            true if object.count == Count::Probed && object.tallies.held() == 0 => Presence::Going,
            true => Presence::Unlisted,
            false => ask(&object.identity()),
        };
        // Then only our own books say that it is there, and they may lack its death.
        if matches!(presence, Presence::Unlisted)
            && !coverage.covered_since(category.into(), object.born)
        {
            coverage.drops.count(category, Reason::Undecided);
            return None;
        }
        // References can be leaked anew, but an object only once.
        let is_news = !object.is(Object::LEAKED) || object.count == Count::Probed;
        object.set(Object::LEAKED, true);
        (is_news || matches!(presence, Presence::Gone)).then_some(presence)
    }

    fn outlived(&self, gatherer: Gatherer, removal: &Removal, member: Handle, refs: Option<i32>) {
        self.file_as(gatherer, Type::Leak, Some(member), removal.site, &|facts| {
            (facts.noticer, facts.time) = (removal.remover, removal.remover.time);
            (facts.headline.when, facts.refs) = (Some(When::Removal), refs);
        });
    }

    fn report_marked(&self, gatherer: Gatherer, removal: &Removal) -> Option<()> {
        let Ok(mut members) = self.ledger.walk(removal.device) else {
            let drops = &self.ledger.coverage.drops;
            drops.count(removal.mask, Reason::Undecided);
            return None;
        };
        members.may_sleep = gatherer == Gatherer::Worker;
        loop {
            let member = members.find(|edge, slot| {
                let object = slot.object.lock();
                let (index, serial) = (edge.child(), object.label.serial);
                let is_marked = removal.mask.has(object.category) && edge.take_unreported();
                is_marked.then_some(Handle { index, serial })
            })?;
            self.outlived(gatherer, removal, member, None);
        }
    }

    /// Reports the leftovers that hooks have marked. Only one may run at a time. May sleep.
    pub(super) fn finish_removals(&self) {
        let places = &self.findings.removals.0;
        for index in 0..WAITING {
            // It keeps its place meanwhile, so that a collection of symbols spares its site.
            let Some(removal) = places.lock().get(index).copied().flatten() else {
                continue;
            };
            self.report_marked(Gatherer::Worker, &removal);
            places.lock().get_mut(index).map(Option::take);
        }
    }
}
