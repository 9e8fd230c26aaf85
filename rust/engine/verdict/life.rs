// SPDX-License-Identifier: GPL-2.0

//! Follows each finding until it is resolved.
//!
//! Nothing is done as references are dropped. The findings are checked against the ledger later:
//! by the watchdog, by a reader, and when the store is short of room.

use super::{
    filing::Fate,
    finding::{
        Facts,
        Finding,
        Life,
        Status,
        Type,
        Until,
        When, //
    },
    Checks, //
};
use crate::{
    engine::{
        base::{
            kinds::Category,
            mask::Mask,
            symbols::Name, //
        },
        ledger::object::{
            Handle,
            Object, //
        }, //
    },
    os::platform::{
        Os,
        Platform, //
    }, //
};
use core::sync::atomic::Ordering::Relaxed;

impl Checks<'_> {
    fn is_held_by(&self, object: &Object, module: Name) -> bool {
        let mut holders = object.tallies.iter().filter(|it| it.held() > 0);
        holders.any(|it| self.ledger.symbols.site(it.key.site()).module == module)
    }

    /// Opens a new finding, and says what will resolve it.
    pub(super) fn begin_life(&self, finding: &mut Finding, subject: Option<Handle>) {
        let has_holder = finding.holders().next().is_some();
        let facts = &mut finding.facts;
        let is_count = facts.subject.identity.category == Category::Driver;
        let holds = |module: &Name| {
            let object = subject.and_then(|it| self.ledger.index.lock(it));
            object.is_some_and(|(_, it)| self.is_held_by(&it, *module))
        };
        facts.life.until = match facts.headline.kind {
            Type::Stuck => Until::WaitEnds,
            Type::Growth => Until::CountFalls,
            Type::Busy if has_holder && !facts.partial => Until::ObjectIsFree,
            Type::FreedInUse => Until::ChildrenGo,
            Type::Leak if facts.headline.when == Some(When::Destroy) => Until::Cleared,
            Type::Leak if facts.is_left_by_its_owner() && is_count => Until::Cleared,
            Type::Leak if !facts.is_left_by_its_owner() => {
                let leaver = facts.leaver.filter(holds);
                leaver.map_or(Until::ObjectDies, Until::ModuleLetsGo)
            }
            _ => Until::ObjectDies,
        };
        (facts.life.status, facts.life.watched) = (Status::Open, subject);
        facts
            .life
            .watched
            .take_if(|_| facts.life.until == Until::CountFalls);
        facts.life.last = facts.time;
    }

    /// Whether an object keeps a finding open.
    fn goes_on(&self, handle: Option<Handle>, until: Until) -> bool {
        let graph = self.ledger.graph.lock();
        let Some((slot, object)) = handle.and_then(|it| self.ledger.index.lock(it)) else {
            return matches!(until, Until::WaitEnds | Until::CountFalls | Until::Cleared);
        };
        let has_children = self.ledger.edges.children(&graph, slot).count > 0;
        match until {
            Until::WaitEnds | Until::CountFalls | Until::Cleared => true,
            Until::ChildrenGo => has_children,
            _ if !object.is_live() => false,
            Until::ObjectDies => true,
            Until::ModuleLetsGo(module) => self.is_held_by(&object, module),
            Until::ObjectIsFree => has_children || object.tallies.held() > 0,
        }
    }

    /// A finding that stood as `before` has been repeated on `subject`, and now watches that.
    pub(super) fn note_repeat(&self, number: u64, before: &Life, subject: Option<Handle>) {
        let has_other = before.status == Status::Open && before.watched != subject;
        if has_other && self.goes_on(before.watched, before.until) {
            if let Some(facts) = self.findings.lock().numbered(number) {
                (facts.life.status, facts.life.more) = (Status::Open, true);
            }
        }
    }

    /// Calls `then` for each open finding whose watched object no longer keeps it so.
    fn for_each_lapsed(&self, mut then: impl FnMut(&mut Life)) {
        let state = |it: &mut Facts| (it.headline.number, it.life);
        for index in 0..self.findings.len {
            let before = self.findings.lock().at(index).map(state);
            let Some((number, life)) = before.filter(|it| it.1.status == Status::Open) else {
                continue;
            };
            if !self.goes_on(life.watched, life.until) {
                let is_unchanged = |it: &&mut Facts| {
                    let now = (it.headline.number, it.life.repeats, it.life.status);
                    now == (number, life.repeats, Status::Open)
                };
                if let Some(facts) = self.findings.lock().at(index).filter(is_unchanged) {
                    then(&mut facts.life);
                }
            }
        }
    }

    /// Resolves the findings that take no search to resolve.
    pub(super) fn review_quickly(&self) {
        self.for_each_lapsed(|life| {
            if !life.more {
                life.status = Status::Resolved;
            }
        });
    }

    /// A finding can be made before the agent has had time to give its objects their stacks.
    fn update_programs(&self) {
        for index in 0..self.findings.len {
            if let Some(finding) = self.findings.lock().whole(index) {
                let copies = finding.summaries();
                copies.for_each(|it| self.ledger.update_program(it));
            }
        }
    }

    /// Ends the finding of a wait, if it has one. Unless its end was `seen`, we have only stopped
    /// watching.
    pub(super) fn end_stuck(&self, fate: Option<Fate>, seen: bool) {
        let Some(Fate::Kept(number)) = fate else {
            return;
        };
        if let Some(facts) = self.findings.lock().numbered(number) {
            facts.life.ended = seen.then(Os::now);
            facts.life.status = if seen {
                Status::Resolved
            } else {
                Status::Unknown
            };
        }
    }

    /// Brings every finding up to date. May sleep.
    pub(crate) fn review(&self) {
        if self.ledger.agent.stacks.load(Relaxed) != 0 {
            self.update_programs();
        }
        let search = {
            let mut store = self.findings.lock();
            store.searches = store.searches.wrapping_add(1).max(1);
            store.searches
        };
        let mut must_search = false;
        self.for_each_lapsed(|life| match life.more {
            false => life.status = Status::Resolved,
            true if life.search == 0 => (life.search, must_search) = (search, true),
            true => {}
        });
        if !must_search {
            return;
        }
        let high = self.ledger.graph.lock().slots.high();
        for index in 1..=high {
            Os::relax();
            self.offer(index, search);
        }
        for facts in self.findings.lock().all() {
            if facts.life.search == search && facts.life.status == Status::Open {
                (facts.life.status, facts.life.search) = (Status::Resolved, 0);
            }
        }
    }

    /// If the object at `index` keeps a finding of this search open, has that watch it.
    fn offer(&self, index: u32, search: u32) -> Option<()> {
        let (serial, number) = {
            let object = self.ledger.index.slots.get(index)?.object.lock();
            Some((object.label.serial, object.finding)).filter(|it| it.1 != 0)?
        };
        let mut store = self.findings.lock();
        let is_its =
            |it: &&mut Facts| it.life.search == search && it.headline.number as u16 == number;
        let life = &mut store.all().find(is_its)?.life;
        let handle = Some(Handle { index, serial });
        self.goes_on(handle, life.until)
            .then(|| (life.watched, life.search) = (handle, 0))
    }

    /// Objects of these categories are about to be dropped from the ledger, alive. `is_lost` says
    /// whether the object that a finding watches is among them. May sleep.
    pub(crate) fn lose_sight(&self, mask: Mask, is_lost: impl Fn(Option<Handle>) -> bool) {
        self.review();
        for facts in self.findings.lock().all() {
            let (life, category) = (&mut facts.life, facts.headline.subject.category);
            let lacks_children = mask.meets(category.counted_children());
            match life.until {
                _ if life.status != Status::Open => {}
                Until::WaitEnds | Until::Cleared => {}
                _ if mask.has(category) && is_lost(life.watched) => life.status = Status::Unknown,
                Until::ChildrenGo if lacks_children => life.status = Status::Unknown,
                Until::ObjectIsFree if lacks_children => life.until = Until::ObjectDies,
                _ => {}
            }
        }
    }
}
