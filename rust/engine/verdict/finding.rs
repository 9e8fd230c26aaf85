// SPDX-License-Identifier: GPL-2.0

//! A finding, as data.

use super::prelude::*;
use crate::engine::ledger::tally::Tally;
pub(crate) use crate::shared::{
    finding::*,
    sentence::Events, //
};

/// How many lines of holders, and how many of last events, a finding has room for.
pub(super) const HOLDERS: usize = 24;
const EVENTS: usize = 12;

/// What has to happen for a finding to be resolved.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Until {
    WaitEnds,
    /// The growing count falls again. Only the watchdog's samples show that.
    CountFalls,
    ObjectDies,
    /// The object dies, or nothing holds it any more.
    ObjectIsFree,
    /// The object is dead already, and its last child goes.
    ChildrenGo,
    /// The object dies, or this module drops its references to it.
    ModuleLetsGo(Name),
    /// A user clears the finding. The object has gone, so nothing can give its references back.
    #[default]
    Cleared,
}

#[derive(Clone, Copy)]
pub(crate) enum Holding {
    /// `count` children like `child`: of one category, owner and birth site.
    Child {
        child: Summary,
        count: u32,
    },
    Site(Claim),
}

/// One line in a finding's tree of holders.
#[derive(Clone, Copy)]
pub(crate) struct Holder {
    /// 0 for a holder of the subject, 1 for a holder of that holder, and so on.
    pub(crate) depth: u8,
    pub(crate) holding: Holding,
}

/// Who is blamed for a finding.
#[derive(Clone, Copy, Default)]
pub(crate) struct Blame {
    pub(crate) culprit: Owner,
    /// Where the reference was taken or the object was made. That can be in a helper function.
    pub(crate) site: SiteId,
    /// A place in the function that is blamed: `site`, or the caller of the helper.
    pub(crate) keeper: SiteId,
    pub(crate) basis: Basis,
    /// The next likeliest function, if it comes close.
    pub(crate) runner_up: SiteId,
    /// The blamed call path, if it is not that of a holder or of the task that ran into the fault.
    pub(crate) path: SiteId,
}

/// The part of a finding that changes after the finding is made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Life {
    pub(crate) status: Status,
    pub(super) until: Until,
    /// The object that keeps the finding open. After a repeat, it is the object of that repeat.
    pub(crate) watched: Option<Handle>,
    /// Objects of earlier repeats may keep the finding open too. They carry its number.
    pub(super) more: bool,
    /// The number of the search that is looking for those objects, or zero.
    pub(super) search: u32,
    pub(crate) repeats: u64,
    /// When the fault last happened.
    pub(crate) last: Ticks,
    /// For a wait, when the wait ended.
    pub(crate) ended: Option<Ticks>,
    /// When the latest fault happened whose finding this tenant has lost, to a full store or to a
    /// user who cleared it.
    pub(crate) lost: Option<Ticks>,
    /// The runs that the finding counts for, as they stood at `last`.
    pub(crate) runs: RunSet,
}

/// All of a finding but its lists.
#[derive(Clone, Copy, Default)]
pub(crate) struct Facts {
    /// Zero for a finding that there was no room for, and for a free place in the store.
    pub(crate) number: u64,
    pub(crate) cause: Cause,
    /// The object that the finding is about.
    pub(crate) subject: Summary,
    /// The subject's true count, if it could be read.
    pub(crate) refs: Option<i32>,
    pub(crate) time: Ticks,
    /// The task that ran into the fault, and where it did.
    pub(crate) noticer: Stamp,
    pub(crate) site: SiteId,
    pub(crate) blame: Blame,
    pub(crate) life: Life,
    /// The part of `refs` that no holder explains.
    pub(crate) unexplained: i64,
    /// How many holders did not fit in the list.
    pub(crate) omitted: u32,
    /// We may have missed a holder, or its name.
    pub(crate) partial: bool,
}

impl Facts {
    pub(crate) fn kind(&self) -> Type {
        self.cause.class().0
    }

    pub(super) fn is_open(&self) -> bool {
        self.life.status == Status::Open
    }

    /// Whether this is the same fault as `earlier`, so that one finding can count both. A wait is never
    /// a repeat, because each wait ends at its own time. Each process gets findings of its own.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        let signature = |facts: &Self| {
            let (subject, blame) = (&facts.subject.identity, &facts.blame);
            let sites = [facts.site, blame.site, blame.keeper];
            (sites, facts.cause.class(), subject.category, subject.dev)
        };
        self.kind() != Type::Stuck
            && signature(self) == signature(earlier)
            && self.blame.culprit.is_same(&earlier.blame.culprit)
            && (!self.cause.is_provoked() || self.subject.owner.is_same(&earlier.subject.owner))
    }

    /// The process that the finding is about: the owner of the object if a process provoked the fault,
    /// whichever other process holds that object, and otherwise the culprit.
    pub(crate) fn process(&self) -> Option<&Process> {
        match self.cause.is_provoked() {
            true => self.subject.owner.process(),
            false => self.blame.culprit.process(),
        }
    }

    pub(super) fn claimant(&self) -> Claimant {
        Claimant::new(self.cause.is_provoked(), self.subject.owner.tenant())
    }

    /// Whether a module has unloaded and left an object of its own, rather than a reference.
    pub(crate) fn is_left_by_its_owner(&self) -> bool {
        let owner = &self.subject.owner;
        matches!(self.cause, Cause::LeakAtUnload(module) if *owner == Owner::Module(module))
    }
}

/// Whose share of the store a finding takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claimant {
    Kernel,
    /// The fault is the kernel's, and the object is this tenant's.
    KernelFor(Tenant),
    /// A process of this tenant provoked the fault.
    Tenant(Tenant),
}

impl Claimant {
    pub(super) fn new(provoked: bool, owner: Option<Tenant>) -> Self {
        match (provoked, owner) {
            (true, owner) => Self::Tenant(owner.unwrap_or_default()),
            (false, owner) => owner.map_or(Self::Kernel, Self::KernelFor),
        }
    }
}

pub(crate) struct Finding {
    pub(crate) facts: Facts,
    /// A tree in the order in which it is printed, likeliest culprit first. A `None` ends each list.
    pub(super) holders: Array<Option<Holder>>,
    pub(super) events: Array<Option<Tally>>,
}

impl Finding {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            facts: Facts::default(),
            holders: Array::new(HOLDERS, || None)?,
            events: Array::new(EVENTS, || None)?,
        })
    }

    pub(crate) fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().map_while(Option::as_ref)
    }

    /// The likeliest holder of the subject, the likeliest holder of that holder, and so on.
    pub(crate) fn chain(&self) -> impl Iterator<Item = &Holder> {
        let holders = (0..).zip(self.holders());
        holders.map_while(|(depth, holder)| (holder.depth == depth).then_some(holder))
    }

    /// The object whose maker is blamed, if the blame is on a maker.
    pub(crate) fn blamed_object(&self) -> Option<&Summary> {
        let children = self.chain().map_while(|holder| match &holder.holding {
            Holding::Child { child, .. } => Some(child),
            Holding::Site(_) => None,
        });
        match self.facts.blame.basis {
            Basis::Child => children.last(),
            Basis::Maker | Basis::Events => Some(&self.facts.subject),
            _ => None,
        }
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = &Tally> {
        self.events.iter().map_while(Option::as_ref)
    }

    /// The finding's copies of objects.
    pub(crate) fn summaries(&mut self) -> impl Iterator<Item = &mut Summary> {
        let holders = self.holders.iter_mut().map_while(Option::as_mut);
        let children = holders.filter_map(|holder| match &mut holder.holding {
            Holding::Child { child, .. } => Some(child),
            Holding::Site(_) => None,
        });
        children.chain([&mut self.facts.subject])
    }

    pub(super) fn clear_lists(&mut self) {
        self.holders.fill(None);
        self.events.fill(None);
        self.facts.omitted = 0;
    }

    pub(super) fn list_bytes(&self) -> usize {
        total([self.holders.bytes(), self.events.bytes()])
    }

    pub(super) fn mark_symbols(&self, marker: &Marker<'_>) {
        let (facts, blame) = (&self.facts, &self.facts.blame);
        facts.subject.mark_symbols(marker);
        blame.culprit.mark_symbols(marker);
        let events = self.events().map(|event| event.key.site());
        for site in events.chain([
            facts.site,
            blame.site,
            blame.keeper,
            blame.runner_up,
            blame.path,
        ]) {
            marker.site(site);
        }
        match facts.cause {
            Cause::LeakAtUnload(module) => marker.name(module),
            Cause::Stuck(hang) => marker.site(hang.blocker.site()),
            Cause::GrowingReferences { path, .. } => marker.site(path),
            Cause::Refused(_)
            | Cause::FreedInUse
            | Cause::LeakAtDestroy
            | Cause::LeakAtRemoval
            | Cause::LeakAtClose
            | Cause::OverPut
            | Cause::UseAfterDestroy
            | Cause::Miscount
            | Cause::Unacknowledged { .. }
            | Cause::GrowingObjects { .. } => {}
        }
        for holder in self.holders() {
            match &holder.holding {
                Holding::Child { child, .. } => child.mark_symbols(marker),
                Holding::Site(claim) => {
                    marker.site(claim.site);
                    marker.stack(claim.stack);
                }
            }
        }
    }

    pub(super) fn copy_from(&mut self, other: &Self) {
        self.facts = other.facts;
        copy_list(&mut self.holders, &other.holders);
        copy_list(&mut self.events, &other.events);
    }
}

/// Copies only up to the `None` that ends a list, since most lists are short and interrupts are off.
fn copy_list<T: Copy>(to: &mut [Option<T>], from: &[Option<T>]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = *from;
        if from.is_none() {
            break;
        }
    }
}
