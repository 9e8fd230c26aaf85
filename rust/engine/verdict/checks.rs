// SPDX-License-Identifier: GPL-2.0

//! The checks that run when one object is destroyed, or cannot be.

use super::prelude::*;
use crate::engine::base::event::Op;

/// Why a driver's count ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// A put has brought the count to zero.
    Zero,
    /// The owner frees the object, and expects the count to be zero.
    Destroy,
    /// The owner frees the object, whatever the count.
    Discard,
}

impl Checks<'_> {
    /// Reports the first sign that an object's count has gone wrong. Later signs follow from the
    /// first, and are not reported.
    #[cold]
    pub(crate) fn wrong_count(&self, subject: Handle, cause: Cause, site: SiteId, refs: i32) {
        let object = self.ledger.index.lock(subject);
        if object.is_some_and(|(_, mut object)| object.mark(Object::FAULTED)) {
            self.report(cause, subject, site, refs);
        }
    }

    /// The core has refused to destroy an object. `provoked` says that a process asked for the destroy.
    pub(crate) fn refused(&self, subject: Handle, site: SiteId, refs: i32, provoked: bool) {
        let ledger = self.ledger;
        if let Some((_, object)) = ledger.index.lock(subject) {
            ledger.record(&object, &Os::stamp(), Op::Busy, site, UNKNOWN);
        }
        if !self.repeat_refusal(subject, site, provoked) {
            let cause = Cause::Refused(provoked.then(ancestors));
            self.report(cause, subject, site, refs);
        }
    }

    /// A kernel client is about to destroy an object. `usecnt` reads the object's true count.
    ///
    /// A process's objects are never checked. Another of its threads may be half way through making a
    /// child, which the count includes and the ledger does not have yet.
    pub(crate) fn check_uses(&self, subject: Handle, site: SiteId, usecnt: impl FnOnce() -> i32) {
        let (ledger, graph) = (self.ledger, self.ledger.graph());
        let Some(slot) = ledger.index.lock(subject).map(|(slot, _)| slot) else {
            return;
        };
        // A child is marked as dying before it lowers the count, and marking takes the graph lock. So
        // this read includes every child that is not dying.
        let refs = usecnt();
        let (children, object) = (ledger.edges.children(&graph, slot), slot.object.lock());
        // A driver can also raise the count through our wrappers.
        let wrapped = match object.is(Object::POOLED) {
            true => 0,
            false => object.tallies.held(),
        };
        let wrappers = Mask::from(Category::Driver);
        let saw_wrappers = || ledger.coverage.covered_since(wrappers, object.born);
        let saw_all = ledger.balance(&object) == Balance::Exact && (wrapped == 0 || saw_wrappers());
        let is_freed_in_use = refs > 0 && object.category.is(Trait::FreedWhileUsed);
        drop(object);
        drop(graph);

        let least = children.references.saturating_add(wrapped);
        let adds_up = (least..=least.saturating_add(children.fading)).contains(&refs.into());
        let cause = match (is_freed_in_use, saw_all, adds_up) {
            (true, ..) if children.references > 0 => Cause::FreedInUse,
            (true, true, true) if wrapped > 0 => Cause::LeakAtDestroy,
            (_, true, false) => Cause::Miscount,
            _ => return,
        };
        self.report(cause, subject, site, refs);
    }

    /// The driver's count at `key` ends, with this `value`.
    pub(crate) fn end(&self, key: usize, site: SiteId, value: i32, ending: Ending) {
        let Some((index, object)) = self.ledger.lock(key) else {
            return;
        };
        // A wrapper can also be on an object of the core's. Only a probe ends such an object.
        if !object.is_live() || !matches!(object.count, Count::Refcount | Count::Atomic) {
            return;
        }
        let is_checked = ending != Ending::Discard
            && !object.is(Object::FAULTED)
            && self.ledger.balance(&object) == Balance::Exact;
        let (subject, held) = (object.handle(index), object.tallies.held());
        drop(object);

        if is_checked && held != i64::from(value) {
            self.wrong_count(subject, Cause::Miscount, site, value);
        } else if is_checked && held > 0 {
            self.report(Cause::LeakAtDestroy, subject, site, value);
        }
        self.ledger.destroy(subject, Some(site));
    }
}

/// The running process and its ancestors.
pub(super) fn ancestors() -> Ancestors {
    let mut pids = Ancestors::default();
    Os::ancestors(&mut pids);
    pids
}
