// SPDX-License-Identifier: GPL-2.0

//! Follows each finding until it is resolved.
//!
//! A put or a destroy never touches a finding, which keeps those events cheap. Instead each open finding
//! watches one object. The watchdog, a reader, or a full store then checks whether that object is still held.

use super::prelude::*;
use core::sync::atomic::Ordering::Relaxed;

impl Checks<'_> {
    /// Opens a new finding, and decides what will resolve it.
    pub(super) fn begin_life(&self, finding: &mut Finding, subject: Option<Handle>) {
        let (has_holder, facts) = (finding.holders().count() > 0, &mut finding.facts);
        let until = match facts.cause {
            Cause::Stuck(_) | Cause::Unacknowledged { .. } => Until::WaitEnds,
            Cause::GrowingObjects { .. } | Cause::GrowingReferences { .. } => Until::CountFalls,
            Cause::Refused(_) if has_holder && !facts.partial => Until::ObjectIsFree,
            Cause::FreedInUse => Until::ChildrenGo,
            Cause::LeakAtDestroy | Cause::LeakAtClose => Until::Cleared,
            // A driver's count leaves the ledger with its module, and a receipt when it is reported.
            Cause::LeakAtUnload(_) if facts.is_left_by_its_owner() => {
                match facts.subject.identity.category {
                    Category::Driver => Until::Cleared,
                    kind if kind.is(Trait::Receipt) => Until::Cleared,
                    _ => Until::ObjectDies,
                }
            }
            Cause::LeakAtUnload(module) if self.goes_on(subject, Until::ModuleLetsGo(module)) => {
                Until::ModuleLetsGo(module)
            }
            Cause::Refused(_)
            | Cause::LeakAtRemoval
            | Cause::LeakAtUnload(_)
            | Cause::OverPut
            | Cause::UseAfterDestroy
            | Cause::Miscount => Until::ObjectDies,
        };
        let life = &mut facts.life;
        (life.status, life.until, life.last) = (Status::Open, until, facts.time);
        // The subject of a growth is only one example of many.
        life.watched = subject.filter(|_| until != Until::CountFalls);
    }

    /// Whether the object `watched` still keeps a finding open.
    fn goes_on(&self, watched: Option<Handle>, until: Until) -> bool {
        let (ledger, graph) = (self.ledger, self.ledger.graph());
        let Some((slot, object)) = watched.and_then(|handle| ledger.index.lock(handle)) else {
            return matches!(until, Until::WaitEnds | Until::CountFalls | Until::Cleared);
        };
        let has_children = ledger.edges.children(&graph, slot).count > 0;
        let held = object.tallies.iter().filter(|tally| tally.held() > 0);
        let mut modules = held.map(|tally| ledger.symbols.site(tally.key.site()).module);
        match until {
            Until::WaitEnds | Until::CountFalls | Until::Cleared => true,
            Until::ChildrenGo => has_children,
            _ if !object.is_live() => false,
            Until::ObjectDies => true,
            Until::ModuleLetsGo(module) => modules.any(|holder| holder == module),
            Until::ObjectIsFree => has_children || object.tallies.held() > 0,
        }
    }

    /// A finding has been repeated on `subject`, and now watches that object. If the object that the
    /// finding watched `before` is still held too, the finding has to outlast both.
    pub(super) fn note_repeat(&self, number: u64, before: &Life, subject: Option<Handle>) {
        let had_other = before.status == Status::Open && before.watched != subject;
        if had_other && self.goes_on(before.watched, before.until) {
            let reopen = |life: &mut Life| (life.status, life.more) = (Status::Open, true);
            self.findings.change(number, reopen);
        }
    }

    /// Resolves each open finding whose watched object is no longer held. If other objects may keep the
    /// finding open, it is given the number `search` instead. Returns whether any finding has been.
    fn resolve_lapsed(&self, search: u32) -> bool {
        let mut needs_search = false;
        for index in 0..self.findings.len {
            // The store is unlocked while the ledger is asked, so the finding may change meanwhile.
            let state = |facts: &mut Facts| (facts.number, facts.life);
            let Some((number, before)) = self.findings.lock().open_at(index).map(state) else {
                continue;
            };
            if self.goes_on(before.watched, before.until) {
                continue;
            }
            let mut store = self.findings.lock();
            match store.open_at(index).filter(|facts| facts.number == number) {
                Some(Facts { life, .. }) if life.repeats != before.repeats => {}
                Some(Facts { life, .. }) if !life.more => life.status = Status::Resolved,
                Some(Facts { life, .. }) if life.search == 0 => {
                    (life.search, needs_search) = (search, true)
                }
                _ => {}
            }
        }
        needs_search
    }

    /// Resolves the findings that need no search of the ledger. It does not sleep.
    pub(super) fn review_quickly(&self) {
        self.resolve_lapsed(0);
    }

    /// Brings every finding up to date. May sleep.
    pub(crate) fn review(&self) {
        // A finding can be made before the agent has named the program's stack for its objects.
        if self.ledger.agent.stacks.load(Relaxed) != 0 {
            self.findings.for_each(|finding| {
                for object in finding.summaries() {
                    self.ledger.update_program(object);
                }
            });
        }
        let search = self.findings.lock().new_search();
        if !self.resolve_lapsed(search) {
            return;
        }
        // Look for another object that carries a searching finding's number, and watch that one.
        for (index, slot) in self.ledger.slots() {
            let object = slot.object.lock();
            let (handle, number) = (Some(object.handle(index)), object.finding);
            drop(object);
            if number == 0 {
                continue;
            }
            let mut store = self.findings.lock();
            let mut searching = store.all().filter(|facts| facts.life.search == search);
            match searching.find(|facts| facts.number as u16 == number) {
                Some(Facts { life, .. }) if self.goes_on(handle, life.until) => {
                    (life.watched, life.search) = (handle, 0);
                }
                _ => {}
            }
        }
        for facts in self.findings.lock().all() {
            if facts.life.search == search && facts.is_open() {
                (facts.life.status, facts.life.search) = (Status::Resolved, 0);
            }
        }
    }

    /// Whether an overdue wait has to be reported: it has no finding yet, or its finding found no room and
    /// there is room now.
    pub(super) fn is_due(&self, fate: Option<Fate>, claimant: impl FnOnce() -> Claimant) -> bool {
        fate.is_none_or(|fate| {
            fate == Fate::NoRoom && self.findings.has_room(Type::Stuck, claimant())
        })
    }

    /// Ends the finding of a wait, if the wait has one. Unless the wait's end was `seen`, we have only
    /// stopped watching, and the finding's status is unknown.
    pub(super) fn end_stuck(&self, fate: Option<Fate>, seen: bool) {
        if let Some(Fate::Kept(number)) = fate {
            let status = if seen {
                Status::Resolved
            } else {
                Status::Unknown
            };
            let end = |life: &mut Life| (life.status, life.ended) = (status, seen.then(Os::now));
            self.findings.change(number, end);
        }
    }

    /// Live objects of the categories in `mask` are about to leave the ledger, as when a category is
    /// switched off. `is_lost` says whether a watched object is among them. May sleep.
    pub(crate) fn lose_sight(&self, mask: Mask, is_lost: impl Fn(Option<Handle>) -> bool) {
        self.review();
        for facts in self.findings.lock().all().filter(|facts| facts.is_open()) {
            let (life, category) = (&mut facts.life, facts.subject.identity.category);
            let lacks_children = mask.meets(category.counted_children());
            match life.until {
                Until::WaitEnds | Until::Cleared => {}
                _ if mask.has(category) && is_lost(life.watched) => life.status = Status::Unknown,
                Until::ChildrenGo if lacks_children => life.status = Status::Unknown,
                // With its children unseen, the object would look free while it is still held.
                Until::ObjectIsFree if lacks_children => life.until = Until::ObjectDies,
                _ => {}
            }
        }
    }
}
