// SPDX-License-Identifier: GPL-2.0

//! Finds the objects that are left behind when a device is removed.
//!
//! The core frees its lists of the device's objects as soon as the hook returns, so only the hook can
//! check each leftover against those lists. Making a finding costs far more than that check. So the hook
//! reports the first few leftovers, and marks the others for a worker.

use super::prelude::*;

/// How many leftovers a hook reports itself.
const REPORTED_IN_HOOK: u32 = 16;

/// How many removals can wait for the worker. With more, the hook reports every leftover itself.
const WAITING: usize = 8;

/// What the RDMA stack says of an object that the ledger has.
#[derive(Clone, Copy)]
pub(crate) enum Presence {
    /// The object is still in the core's list, with this count if it has a count.
    Listed(Option<i32>),
    /// The core keeps no list of objects of this kind.
    Unlisted,
    /// The object's last reference has been dropped, and it is about to be freed.
    Going,
    /// The object has been freed, and we missed that.
    Gone,
}

/// Which device is going, which of its objects should be gone by now, and who removes it.
#[derive(Clone, Copy)]
pub(super) struct Removal {
    device: Handle,
    mask: Mask,
    pub(super) site: SiteId,
    remover: Stamp,
}

/// The removals whose marked leftovers a worker has yet to report.
pub(super) type Removals = Lock<[Option<Removal>; WAITING]>;

impl Checks<'_> {
    /// The device at the address `device` is going. Reports its objects of the categories in `mask` that
    /// are still there. `ask` runs under the graph lock.
    pub(crate) fn check_removal(
        &self,
        device: usize,
        mask: Mask,
        site: SiteId,
        ask: impl Fn(&Identity, usize) -> Presence,
    ) {
        let (ledger, remover) = (self.ledger, Os::stamp());
        let Some(device) = ledger.handle(device) else {
            return;
        };
        let removal = Removal {
            device,
            mask,
            site,
            remover,
        };
        let Ok(mut members) = ledger.walk(device) else {
            return self.miss(mask, Reason::Undecided);
        };
        let (mut reported, mut has_marked) = (0, false);
        while let Some((member, category, presence)) = members.find(|edge, slot| {
            let mut object = slot.object.lock();
            if !mask.has(object.category) || edge.is_dying() {
                return None;
            }
            let presence = self.judge_member(&mut object, |identity| ask(identity, slot.key()))?;
            let can_wait = match presence {
                // Blame for leaked references needs their true count, which goes with the device.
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
            Some((object.handle(edge.child()), object.category, presence))
        }) {
            match presence {
                Presence::Listed(refs) => self.outlived(Gatherer::Hook, &removal, member, refs),
                Presence::Unlisted => self.outlived(Gatherer::Hook, &removal, member, None),
                Presence::Going => ledger.destroy(member, None),
                Presence::Gone => {
                    ledger.destroy(member, None);
                    self.miss(category, Reason::MissedDeath);
                }
            }
        }
        if has_marked {
            self.leave_to_worker(&removal);
        }
    }

    fn leave_to_worker(&self, removal: &Removal) {
        let mut places = self.findings.removals.lock();
        let place = places.iter_mut().find(|place| place.is_none());
        let is_queued = place.map(|place| *place = Some(*removal)).is_some();
        drop(places);
        match is_queued {
            true => Os::request_refill(),
            false => self.report_marked(Gatherer::Hook, removal),
        }
    }

    /// What has become of an object on a device that is going. `None` if there is nothing to report.
    fn judge_member(
        &self,
        object: &mut Object,
        ask: impl FnOnce(&Identity) -> Presence,
    ) -> Option<Presence> {
        let (coverage, category) = (&self.ledger.coverage, object.category);
        let presence = match object.is(Object::UNLISTED) {
            true if object.count == Count::Probed && object.tallies.held() == 0 => Presence::Going,
            true => Presence::Unlisted,
            false => ask(&object.identity()),
        };
        // Only the ledger says that an unlisted object is there. After a gap, it may have missed the death.
        let is_unlisted = matches!(presence, Presence::Unlisted);
        if is_unlisted && !coverage.covered_since(category.into(), object.born) {
            self.miss(category, Reason::Undecided);
            return None;
        }
        // An object can be leaked only once, but references to it can be leaked anew.
        let is_news = object.mark(Object::LEAKED) || object.count == Count::Probed;
        (is_news || matches!(presence, Presence::Gone)).then_some(presence)
    }

    fn outlived(&self, gatherer: Gatherer, removal: &Removal, member: Handle, refs: Option<i32>) {
        let mut fault = Fault::of(Cause::LeakAtRemoval, member);
        (fault.site, fault.refs) = (removal.site, refs);
        (fault.noticer, fault.time) = (Some(&removal.remover), Some(removal.remover.time));
        self.file(gatherer, &fault);
    }

    fn report_marked(&self, gatherer: Gatherer, removal: &Removal) {
        let Ok(mut members) = self.ledger.walk(removal.device) else {
            return self.miss(removal.mask, Reason::Undecided);
        };
        members.may_sleep = gatherer == Gatherer::Worker;
        while let Some(member) = members.find(|edge, slot| {
            let object = slot.object.lock();
            let is_marked = removal.mask.has(object.category) && edge.take_unreported();
            is_marked.then(|| object.handle(edge.child()))
        }) {
            self.outlived(gatherer, removal, member, None);
        }
    }

    /// Reports the leftovers that hooks have marked. Only one call may run at a time. May sleep.
    pub(super) fn finish_removals(&self) {
        let places = &self.findings.removals;
        for index in 0..WAITING {
            // The removal keeps its place meanwhile, so that a collection of symbols spares its site.
            let removal = places.lock().get(index).copied().flatten();
            if let Some(removal) = removal {
                self.report_marked(Gatherer::Worker, &removal);
                places.lock().get_mut(index).map(Option::take);
            }
        }
    }
}
