// SPDX-License-Identifier: GPL-2.0

//! Finds the holders of a finding's object while they are still there.
//!
//! A worker looks at every child, and only then shortens the list. A hook looks at a few.

use super::{
    blame::Question,
    draft::Draft,
    finding::{
        Blocker,
        Holder,
        Holding,
        Type,
        HOLDERS, //
    },
    groups::Group, //
};
use crate::engine::{
    base::{
        kinds::Category,
        mask::Mask,
        symbols::{
            Name,
            Site, //
        }, //
    },
    ledger::{
        edges::{
            Children,
            Hold, //
        },
        object::{
            Balance,
            Count,
            Handle,
            Object,
            Owner, //
        },
        Ledger, //
    }, //
};

/// A netdev's device, a PD of that, an MR of that, and what holds that.
pub(super) const LEVELS: usize = 4;

/// Up to this many children have a line each. More share one, by owner and birth site.
const LISTED_SINGLY: u32 = 8;

/// The most sites listed for one holder of the subject.
const NESTED_SITES: usize = 3;

/// Of children and sites, whichever come second have this many lines kept for them.
const SECOND_LIST: usize = 4;

/// A wrong count is found by a get or a put, with interrupts off, and no child is to blame for it.
/// So only this many of them are listed.
const BYSTANDERS: u32 = 16;

/// How many children a hook looks at, since it runs with preemption off.
const SAMPLE: u32 = 16;

/// Who is gathering the evidence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gatherer {
    Hook,
    /// It may sleep.
    Worker,
}

/// What gathering has learnt, beside the lines that it has put in the draft.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// The subject's most suspect children.
    pub(super) first: Option<Group>,
    /// How many children the subject had at the time of the fault, as far as they are still there.
    pub(super) children: u32,
    /// Some children were not looked at, for lack of time.
    pub(super) is_sample: bool,
}

/// Gathers the holders of an object into a draft.
struct Search<'a> {
    ledger: &'a Ledger,
    draft: &'a mut Draft,
    listed: usize,
    /// Lines that are kept for holders which come later.
    reserved: usize,
    gatherer: Gatherer,
    /// How many more children may be looked at.
    budget: u32,
    evidence: Evidence,
    /// If a client's `remove` hangs, its module. What others hold then is no cause of that.
    only: Option<Name>,
}

impl Search<'_> {
    fn omit(&mut self, holders: u32) {
        let omitted = &mut self.draft.finding.facts.omitted;
        *omitted = omitted.saturating_add(holders);
    }

    /// Adds a line that stands for `holders`, if there is room. The first chain always has room.
    fn list(&mut self, depth: u8, holders: u32, holding: impl FnOnce() -> Option<Holding>) -> bool {
        let fits =
            self.listed == depth.into() || self.listed.saturating_add(self.reserved) < HOLDERS;
        let place = self.draft.finding.holders.get_mut(self.listed);
        let listed = place.filter(|_| fits).is_some_and(|place| {
            *place = holding().map(|holding| Holder { depth, holding });
            place.is_some()
        });
        match listed {
            true => self.listed = self.listed.saturating_add(1),
            false => self.omit(holders),
        }
        listed
    }

    fn reserving<R>(&mut self, lines: usize, f: impl FnOnce(&mut Self) -> R) -> R {
        let before = self.reserved;
        self.reserved = before.saturating_add(lines);
        let result = f(self);
        self.reserved = before;
        result
    }

    /// Works out what the sites of an object hold. Returns `None` if they are of no interest.
    fn settle(&mut self, object: Handle, children: &Children, depth: u8) -> Option<()> {
        let (facts, worksheet) = (&self.draft.finding.facts, &mut self.draft.worksheet);
        let object = self
            .ledger
            .index
            .lock(object)
            .filter(|_| facts.only.is_none());
        object.map(|(_, object)| worksheet.load(self.ledger, &object))?;
        let question = Question {
            is_ending: depth == 0 && matches!(facts.headline.kind, Type::Leak | Type::Stuck),
            refs: facts.refs.filter(|_| depth == 0),
            leaver: facts.leaver,
            rising: facts.rising,
        };
        worksheet.blame(&self.ledger.symbols, &|| *children, question);
        Some(())
    }

    /// Lists the sites that hold an object. Returns how many references they explain.
    fn sites(&mut self, object: Handle, children: &Children, depth: u8) -> Option<i64> {
        self.settle(object, children, depth)?;
        let mut explained = 0i64;
        for _ in 0..if depth == 0 { usize::MAX } else { NESTED_SITES } {
            let Some(claim) = self.draft.worksheet.next_claim() else {
                break;
            };
            explained = explained.saturating_add(claim.unpaired as i64);
            let module = self.ledger.symbols.site(claim.site).module;
            if depth > 0 || self.only.is_none_or(|it| it == module) {
                self.list(depth, 1, || Some(Holding::Site(claim)));
            }
        }
        Some(explained)
    }

    /// Lists the subject's sites that look settled. They come after all that is known to hold it.
    fn settled_sites(&mut self, subject: Handle, children: &Children) -> Option<()> {
        self.settle(subject, children, 0)?;
        loop {
            let claim = self.draft.worksheet.next_settled()?;
            self.list(0, 1, || Some(Holding::Site(claim)));
        }
    }

    /// Sorts the `count` children of `parent` into the groups of this depth.
    #[inline(never)]
    fn sort(&mut self, parent: Handle, count: u32, depth: u8) {
        let (ledger, finding) = (self.ledger, &mut self.draft.finding);
        let owner = self.only.filter(|_| depth == 0).map(Owner::Module);
        let Some(groups) = self.draft.groups.get_mut(usize::from(depth)) else {
            return;
        };
        groups.clear();
        let is_wrong_count = finding.facts.is_wrong_count();
        let most = match is_wrong_count {
            true if depth == 0 => BYSTANDERS,
            true => 0,
            false => self.budget,
        };
        self.budget = self.budget.saturating_sub(count);
        self.evidence.is_sample |= count > most && !is_wrong_count;
        groups.omitted = count.saturating_sub(most);
        let Ok(mut walk) = ledger.walk(parent) else {
            (groups.omitted, finding.facts.partial) = (count, true);
            return;
        };
        walk.may_sleep = self.gatherer == Gatherer::Worker;
        let (mut left, mut at_fault) = (most, groups.omitted);
        walk.find(|edge, slot| {
            let Some(fewer) = left.checked_sub(1) else {
                return Some(());
            };
            left = fewer;
            let object = slot.object.lock();
            // A child that was found is older than its `born` says.
            if object.born > finding.facts.time && !object.is(Object::FOUND) {
                return None;
            }
            at_fault = at_fault.saturating_add(1);
            // A device's GID entries and pool elements go only after it does.
            let fixture = edge.hold() == Hold::Member && Mask::FIXTURES.has(object.category);
            let relevant = finding.facts.only.is_none_or(|it| it == object.category);
            let relevant = relevant && owner.is_none_or(|it| it == object.owner());
            // A child whose own destruction hangs is what a wait is waiting for.
            let counts = !edge.is_dying() || finding.facts.headline.kind == Type::Stuck;
            if relevant && counts && !fixture {
                let (index, serial) = (edge.child(), object.label.serial);
                let child = (Handle { index, serial }, &*object);
                groups.add(ledger, child, edge.hold(), count > LISTED_SINGLY);
            }
            None
        });
        if depth == 0 {
            self.evidence.children = at_fault;
        }
    }

    #[inline(never)]
    fn list_group(&mut self, group: &Group, depth: u8) -> bool {
        let (ledger, count) = (self.ledger, group.count);
        self.list(depth, count, || {
            let child = ledger.summary_of(group.oldest)?;
            Some(Holding::Child { child, count })
        })
    }

    /// Lists the `count` children of `parent`, each with its own holders.
    fn children(&mut self, parent: Handle, count: u32, depth: u8) -> Option<()> {
        self.sort(parent, count, depth);
        let level = usize::from(depth);
        let groups = self.draft.groups.get(level)?;
        let (len, omitted) = (groups.len(), groups.omitted);
        self.omit(omitted);
        for (index, later) in (0..len).rev().enumerate() {
            let group = self.draft.groups.get(level)?.get(index)?;
            self.evidence.first.get_or_insert(group);
            // Whatever holds a device's member is a member too, and has a line of its own.
            let goes_deeper = level < LEVELS - 1 && group.hold != Hold::Member;
            if self.list_group(&group, depth) && goes_deeper {
                self.reserving(later, |it| {
                    it.holders(group.oldest, depth.saturating_add(1))
                });
            }
        }
        Some(())
    }

    /// Lists all that holds an object, likeliest culprit first. Returns its children's sums, and
    /// how many references its sites explain.
    fn holders(&mut self, handle: Handle, depth: u8) -> Option<(Children, i64)> {
        let facts = &self.draft.finding.facts;
        let (children, sites, pooled, sites_first) = {
            let graph = self.ledger.graph.lock();
            let (slot, object) = self.ledger.index.lock(handle)?;
            let pooled = object.is(Object::POOLED);
            // What is wrong with a device or a GID entry is seldom a child: those are cleaned up.
            let sites_first = object.category == Category::Device
                || object.count == Count::Probed
                || pooled
                || (depth == 0 && facts.rising.is_some())
                || (depth == 0 && facts.leaver.is_some() && !facts.is_left_by_its_owner());
            let sites = object.tallies.iter().filter(|it| it.held() > 0).count();
            let children = self.ledger.edges.children(&graph, slot);
            (children, sites, pooled, sites_first)
        };
        let explained = if sites_first {
            let lines = SECOND_LIST.min(children.count as usize);
            let explained = self.reserving(lines, |it| it.sites(handle, &children, depth));
            self.children(handle, children.count, depth);
            explained
        } else {
            let lines = SECOND_LIST.min(sites);
            self.reserving(lines, |it| it.children(handle, children.count, depth));
            self.sites(handle, &children, depth)
        };
        Some((children, explained.filter(|_| !pooled).unwrap_or(0)))
    }
}

/// Fills in the holders and the last events of a draft's subject. Returns `None` if it has no
/// holders of interest.
pub(super) fn gather(
    ledger: &Ledger,
    subject: Handle,
    draft: &mut Draft,
    gatherer: Gatherer,
) -> Option<Evidence> {
    let only = match draft.finding.facts.blocker {
        Blocker::Holders => None,
        Blocker::Provider(_) | Blocker::Events(_) => return None,
        // The core's own clients wait for their users, whom this object does not show.
        Blocker::Client(remove) => {
            let is_known = |it: &Site| it.module != Name::NONE && !it.is(Site::CORE);
            Some(Some(ledger.symbols.site(remove)).filter(is_known)?.module)
        }
    };
    let mut search = Search {
        ledger,
        draft,
        listed: 0,
        reserved: 0,
        gatherer,
        budget: match gatherer {
            Gatherer::Hook => SAMPLE,
            Gatherer::Worker => u32::MAX,
        },
        evidence: Evidence::default(),
        only,
    };
    let (children, by_sites) = search.holders(subject, 0)?;
    if only.is_none() && search.draft.finding.facts.subject.balance == Some(Balance::Open) {
        search.settled_sites(subject, &children);
    }
    let evidence = search.evidence;

    let (finding, worksheet) = (&mut draft.finding, &mut draft.worksheet);
    let counted =
        finding.facts.subject.balance != Some(Balance::Open) && !finding.facts.is_wrong_count();
    if let Some(refs) = finding.facts.refs.filter(|_| counted) {
        let explained = by_sites.saturating_add(children.references);
        let rest = i64::from(refs).saturating_sub(explained);
        finding.facts.unexplained = rest.saturating_sub(rest.min(children.fading).max(0));
    }

    {
        let (_, object) = ledger.index.lock(subject)?;
        finding.facts.partial |= ledger.may_lack_holders(&object);
        worksheet.load(ledger, &object);
    }
    let events = finding.events.iter_mut().zip(worksheet.events());
    events.for_each(|(place, tally)| *place = Some(tally));
    Some(evidence)
}
