// SPDX-License-Identifier: GPL-2.0

//! Lists the holders of a finding's subject, while those holders are still there.
//!
//! The holders form a tree: a PD is held by an MR, which is held by a call path. A worker looks at every
//! child, and only then shortens the list. A hook has time for only a sample of the children.

use super::{
    draft::Draft,
    groups::*,
    prelude::*, //
};

/// How deep the tree goes: a netdev's device, a PD of that device, an MR of that PD, and the MR's holder.
pub(super) const LEVELS: usize = 4;

/// Up to this many children have a line each. Beyond that, alike children share a line.
const LISTED_SINGLY: u32 = 8;

/// The most call paths that are listed for one holder of the subject.
const NESTED_SITES: usize = 3;

/// Children and call paths are two lists. This many lines are kept for the list that comes second.
const SECOND_LIST: usize = 4;

/// How many children a hook looks at, since it runs with preemption off.
const SAMPLE: u32 = 16;

/// What gathering has learnt, beside the lines that it has put in the draft.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// The subject's most suspect children.
    pub(super) first: Option<Group>,
    /// How many of the children that the subject had at the time of the fault are still there.
    pub(super) children: u32,
    /// Some children were not looked at, for lack of time.
    pub(super) is_sample: bool,
    /// For a count that ran out too soon: an earlier put that ran once too often, and its frame to blame.
    pub(super) extra_put: Option<(SiteId, SiteId)>,
}

/// Which holders matter for one cause.
#[derive(Clone, Copy, Default)]
struct Inquiry {
    /// Only children of this category matter, and no call path does.
    only_kind: Option<Category>,
    /// Only what this module holds matters.
    only_module: Option<Name>,
    /// A child whose destroy has begun still counts, since a wait can be for that very destroy.
    counts_dying: bool,
    /// No holder is to blame, so a few children of the subject are enough.
    holders_stand_by: bool,
    /// The subject's call paths are likelier culprits than its children.
    sites_first: bool,
    question: Question,
}

impl Inquiry {
    /// `None` if no holder of the subject has a bearing on the fault.
    fn new(symbols: &Symbols, facts: &Facts) -> Option<Self> {
        let mut inquiry = Self::default();
        inquiry.question.refs = facts.refs;
        inquiry.question.is_ending = matches!(facts.kind(), Type::Leak | Type::Stuck);
        match facts.cause {
            Cause::Stuck(Hang {
                awaited: Some(awaited),
                ..
            }) => inquiry.question.owners_put = Some(awaited.put),
            Cause::Stuck(hang) => {
                (inquiry.only_kind, inquiry.counts_dying) = (hang.only, true);
                inquiry.only_module = match (hang.blocker, symbols.site(hang.blocker.site())) {
                    (Blocker::Holders, _) => None,
                    (Blocker::Provider(_), _) => return None,
                    // The core's own clients wait for their users, whom this object does not show.
                    (Blocker::Client(_), remove) if remove.is(Site::CORE) => return None,
                    (Blocker::Client(_), remove) if remove.module == Name::NONE => return None,
                    (Blocker::Client(_), remove) => Some(remove.module),
                };
            }
            Cause::Unacknowledged { .. } => return None,
            Cause::OverPut | Cause::UseAfterDestroy => inquiry.holders_stand_by = true,
            Cause::LeakAtUnload(module) => {
                inquiry.question.leaver = Some(module);
                inquiry.sites_first = !facts.is_left_by_its_owner();
            }
            Cause::GrowingReferences { path, .. } => {
                (inquiry.question.rising, inquiry.sites_first) = (Some(path), true);
            }
            Cause::Refused(_)
            | Cause::FreedInUse
            | Cause::LeakAtDestroy
            | Cause::LeakAtRemoval
            | Cause::LeakAtClose
            | Cause::Miscount
            | Cause::GrowingObjects { .. } => {}
        }
        Some(inquiry)
    }
}

/// Gathers the holders of an object into a draft.
struct Search<'a> {
    ledger: &'a Ledger,
    draft: &'a mut Draft,
    inquiry: Inquiry,
    gatherer: Gatherer,
    /// How many lines are in the draft, and how many are kept for holders that come later.
    listed: usize,
    reserved: usize,
    /// How many more children may be looked at.
    budget: u32,
    evidence: Evidence,
}

impl Search<'_> {
    fn omit(&mut self, holders: u32) {
        let omitted = &mut self.draft.finding.facts.omitted;
        *omitted = omitted.saturating_add(holders);
    }

    /// Adds a line that stands for so many `holders`, if there is room. The first chain always has room.
    fn list(&mut self, depth: u8, holders: u32, holding: impl FnOnce() -> Option<Holding>) -> bool {
        let is_on_chain = self.listed == depth.into();
        let fits = is_on_chain || self.listed.saturating_add(self.reserved) < HOLDERS;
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

    /// Runs `list` while so many more `lines` are kept for later.
    fn reserving<R>(&mut self, lines: usize, list: impl FnOnce(&mut Self) -> R) -> R {
        let before = self.reserved;
        self.reserved = before.saturating_add(lines);
        let result = list(self);
        self.reserved = before;
        result
    }

    /// Works out what the call paths of an object hold. Returns false if they do not matter.
    fn blame(&mut self, object: Handle, children: &Children, depth: u8) -> bool {
        let (ledger, worksheet) = (self.ledger, &mut self.draft.worksheet);
        match ledger.index.lock(object) {
            Some((_, object)) if self.inquiry.only_kind.is_none() => {
                worksheet.load(ledger, &object)
            }
            _ => return false,
        }
        let mut question = self.inquiry.question;
        if depth > 0 {
            (question.is_ending, question.refs) = (false, None);
        }
        worksheet.blame(&ledger.symbols, &|| *children, question);
        true
    }

    /// Lists the call paths that hold an object. Returns how many references they explain.
    fn sites(&mut self, object: Handle, children: &Children, depth: u8) -> i64 {
        let (most, only) = match self.blame(object, children, depth) {
            false => return 0,
            true if depth == 0 => (usize::MAX, self.inquiry.only_module),
            true => (NESTED_SITES, None),
        };
        let mut explained = 0i64;
        for _ in 0..most {
            let Some(claim) = self.draft.worksheet.next_claim() else {
                break;
            };
            explained = explained.saturating_add(claim.unpaired as i64);
            if only.is_none_or(|module| module == self.ledger.symbols.site(claim.site).module) {
                self.list(depth, 1, || Some(Holding::Site(claim)));
            }
        }
        explained
    }

    /// Sorts the `count` children of `parent` into the groups of this depth.
    #[inline(never)]
    fn sort(&mut self, parent: Handle, count: u32, depth: u8) {
        let (ledger, facts, inquiry) = (self.ledger, &mut self.draft.finding.facts, &self.inquiry);
        let owner = inquiry
            .only_module
            .filter(|_| depth == 0)
            .map(Owner::Module);
        let Some(groups) = self.draft.groups.get_mut(usize::from(depth)) else {
            return;
        };
        let most = match inquiry.holders_stand_by {
            true if depth == 0 => SAMPLE,
            true => 0,
            false => self.budget,
        };
        self.budget = self.budget.saturating_sub(count);
        self.evidence.is_sample |= count > most && !inquiry.holders_stand_by;
        groups.kept.fill(None);
        groups.omitted = count.saturating_sub(most);
        let Ok(mut walk) = ledger.walk(parent) else {
            (groups.omitted, facts.partial) = (count, true);
            return;
        };
        walk.may_sleep = self.gatherer == Gatherer::Worker;
        let (mut turns, mut at_fault) = (0..most, groups.omitted);
        walk.find(|edge, slot| {
            if turns.next().is_none() {
                return Some(());
            }
            let child = slot.object.lock();
            // A child that is newer than the fault did not cause it. A found child is older than its `born`.
            if child.born > facts.time && !child.is(Object::FOUND) {
                return None;
            }
            at_fault = at_fault.saturating_add(1);
            let is_fixture = edge.hold() == Hold::Member && child.category.is(Trait::Fixture);
            let matters = inquiry.only_kind.is_none_or(|kind| kind == child.category)
                && owner.is_none_or(|owner| owner == child.owner())
                && (inquiry.counts_dying || !edge.is_dying());
            if matters && !is_fixture {
                groups.add(
                    ledger,
                    edge.child(),
                    &child,
                    edge.hold(),
                    count > LISTED_SINGLY,
                );
            }
            None
        });
        if depth == 0 {
            self.evidence.children = at_fault;
        }
    }

    /// It is out of line so that the copy of the child is off the stack while the search goes deeper.
    #[inline(never)]
    fn list_group(&mut self, group: &Group, depth: u8) -> bool {
        let (ledger, count) = (self.ledger, group.count);
        let child = || ledger.summary_of(group.oldest);
        self.list(depth, count, || {
            child().map(|child| Holding::Child { child, count })
        })
    }

    /// Lists the `count` children of `parent`, each with its own holders.
    fn children(&mut self, parent: Handle, count: u32, depth: u8) {
        self.sort(parent, count, depth);
        let level = usize::from(depth);
        let sizes = |groups: &Groups| (groups.kept.iter().flatten().count(), groups.omitted);
        let (len, omitted) = self.draft.groups.get(level).map_or((0, 0), sizes);
        self.omit(omitted);
        for (index, later) in (0..len).rev().enumerate() {
            let Some(group) = self
                .draft
                .groups
                .get(level)
                .and_then(|groups| *groups.kept.get(index)?)
            else {
                break;
            };
            self.evidence.first.get_or_insert(group);
            // Whatever holds an object on a device is on that device too, and has a line of its own.
            let goes_deeper = level < LEVELS - 1 && group.hold != Hold::Member;
            if self.list_group(&group, depth) && goes_deeper {
                let deeper = depth.saturating_add(1);
                self.reserving(later, |search| search.holders(group.oldest, deeper));
            }
        }
    }

    /// Lists all that holds an object, likeliest culprit first. Returns what its children hold, and
    /// how many references its call paths explain.
    fn holders(&mut self, handle: Handle, depth: u8) -> Option<(Children, i64)> {
        let graph = self.ledger.graph();
        let (slot, object) = self.ledger.index.lock(handle)?;
        let children = self.ledger.edges.children(&graph, slot);
        let sites = object
            .tallies
            .iter()
            .filter(|tally| tally.held() > 0)
            .count();
        let is_pooled = object.is(Object::POOLED);
        // The core cleans up the children of a device or a GID entry, so those are seldom the cause.
        let sites_first = object.category == Category::Device
            || object.count == Count::Probed
            || is_pooled
            || (depth == 0 && self.inquiry.sites_first);
        drop(object);
        drop(graph);

        let list_sites = |search: &mut Self| search.sites(handle, &children, depth);
        let list_children = |search: &mut Self| search.children(handle, children.count, depth);
        let explained = if sites_first {
            let explained = self.reserving(SECOND_LIST.min(children.count as usize), list_sites);
            list_children(self);
            explained
        } else {
            self.reserving(SECOND_LIST.min(sites), list_children);
            list_sites(self)
        };
        // The tallies of a pooled CQ count shares of the CQ, which its true count leaves out.
        Some((children, if is_pooled { 0 } else { explained }))
    }
}

/// Fills in the holders and the last events of a draft's subject, or of the count that its teardown waits
/// for. Returns `None` if that has gone, or if its holders have no bearing on the fault.
pub(super) fn gather(
    ledger: &Ledger,
    subject: Handle,
    draft: &mut Draft,
    gatherer: Gatherer,
) -> Option<Evidence> {
    let inquiry = Inquiry::new(&ledger.symbols, &draft.finding.facts)?;
    let awaited = draft
        .finding
        .facts
        .cause
        .awaited()
        .map(|awaited| awaited.count);
    let is_open = awaited.is_none() && draft.finding.facts.subject.balance == Some(Balance::Open);
    let subject = awaited.unwrap_or(subject);
    let mut search = Search {
        ledger,
        draft,
        inquiry,
        gatherer,
        listed: 0,
        reserved: 0,
        budget: match gatherer {
            Gatherer::Hook => SAMPLE,
            Gatherer::Worker => u32::MAX,
        },
        evidence: Evidence::default(),
    };
    let (children, by_sites) = search.holders(subject, 0)?;
    // Where some gets are unseen, a call path that looks balanced may still hold a reference.
    if is_open && inquiry.only_module.is_none() && search.blame(subject, &children, 0) {
        while let Some(claim) = search.draft.worksheet.next_settled() {
            search.list(0, 1, || Some(Holding::Site(claim)));
        }
    }
    let mut evidence = search.evidence;

    let (finding, worksheet) = (&mut draft.finding, &mut draft.worksheet);
    if let Some(refs) = finding
        .facts
        .refs
        .filter(|_| !is_open && !inquiry.holders_stand_by)
    {
        let rest = i64::from(refs).saturating_sub(by_sites.saturating_add(children.references));
        // The count may or may not still include the children whose destroy has begun.
        finding.facts.unexplained = rest.saturating_sub(rest.min(children.fading).max(0));
    }

    let (_, object) = ledger.index.lock(subject)?;
    finding.facts.partial |= ledger.may_lack_holders(&object);
    worksheet.load(ledger, &object);
    drop(object);
    for (place, tally) in finding.events.iter_mut().zip(worksheet.events()) {
        *place = Some(tally);
    }
    if inquiry.holders_stand_by {
        evidence.extra_put = worksheet.extra_put(&ledger.symbols);
    }
    Some(evidence)
}
