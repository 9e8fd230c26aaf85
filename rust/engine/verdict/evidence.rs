// SPDX-License-Identifier: GPL-2.0

//! Puts a finding together, while the objects that explain it are still there.

use super::{
    blame::Worksheet,
    finding::{
        Culprit,
        Facts,
        Filed,
        Finding,
        Headline,
        Holder,
        Holding,
        Type, //
    },
    Checks, //
};
use crate::{
    engine::{
        base::{
            drops::Reason,
            kinds::Category,
            mask::Mask,
            symbols::{
                Name,
                Site,
                SiteId, //
            }, //
        },
        ledger::{
            graph::{
                Graph,
                Hold, //
            },
            index::Slot,
            object::{
                Balance,
                Count,
                Handle,
                Object,
                Owner,
                Summary, //
            },
            summary::CHILDREN_MAX,
            Ledger, //
        }, //
    },
    os::platform::{
        Os,
        Platform, //
    }, //
};

/// A netdev, its device, a PD of that, and an MR of that.
const DEPTH_MAX: u8 = 3;

/// Once this many holders are listed, children of one owner and birth site share a line.
const LISTED_SINGLY: usize = 8;

/// The most sites listed for one holder of the subject.
const NESTED_SITES: usize = 3;

/// Gathers the holders of an object into a draft.
struct Search<'a> {
    ledger: &'a Ledger,
    graph: &'a Graph,
    draft: &'a mut Finding,
    worksheet: &'a mut Worksheet,
    listed: usize,
    /// Only children of this category can be what is waited for.
    only: Option<Category>,
}

impl Search<'_> {
    fn list(&mut self, depth: u8, holding: Holding) -> bool {
        let Some(place) = self.draft.holders.get_mut(self.listed) else {
            self.draft.facts.omitted = self.draft.facts.omitted.saturating_add(1);
            return false;
        };
        *place = Some(Holder { depth, holding });
        self.listed = self.listed.saturating_add(1);
        true
    }

    /// Counts `child` on the line of one like it, if there are many lines already.
    fn merge(&mut self, depth: u8, child: &Summary) -> bool {
        let kind = |it: &Summary| (it.identity.category, it.site, Culprit::from(&it.owner));
        let lines = self.draft.holders.iter_mut().flatten();
        self.listed >= LISTED_SINGLY
            && lines.rev().any(|line| match &mut line.holding {
                Holding::Child { child: like, count } => {
                    let same = line.depth == depth && kind(like) == kind(child);
                    if same {
                        *count = count.saturating_add(1);
                        *like = *child;
                    }
                    same
                }
                Holding::Site(_) => false,
            })
    }

    /// Lists the sites that hold `slot`. Returns how many references they explain.
    fn sites(&mut self, slot: &Slot, depth: u8, refs: Option<i32>) -> i64 {
        if self.only.is_some() {
            return 0;
        }
        let children = self.ledger.children(self.graph, slot);
        let count = self.worksheet.load(self.ledger, &slot.object.lock());
        self.worksheet.settle(&self.ledger.symbols);
        self.worksheet.accuse(self.draft.facts.leaver);
        if count == Count::Probed {
            self.worksheet.discount(children.references);
        }
        let mut explained = 0i64;
        for _ in 0..if depth == 0 { usize::MAX } else { NESTED_SITES } {
            let Some(claim) = self.worksheet.next_claim(refs, depth == 0) else {
                break;
            };
            explained = explained.saturating_add(claim.unpaired as i64);
            self.list(depth, Holding::Site(claim));
        }
        explained
    }

    /// Lists the children of `slot` for which `is_client` is `clients`, with their own holders.
    fn children(&mut self, slot: &Slot, depth: u8, clients: bool) {
        let ledger = self.ledger;
        for edge in ledger.edges.children(self.graph, slot).take(CHILDREN_MAX) {
            let Some(slot) = ledger.index.slots.get(edge.child()) else {
                continue;
            };
            let child = {
                let object = slot.object.lock();
                // A device's GID entries and pool elements go only after it does.
                let fixture = edge.hold() == Hold::Member && Mask::FIXTURES.has(object.category);
                let relevant = self.only.is_none_or(|it| it == object.category);
                let wanted = relevant && !fixture && !object.is(Object::DYING);
                if !wanted || ledger.is_client(&object) != clients {
                    continue;
                }
                ledger.summary(&object)
            };
            if self.merge(depth, &child) || !self.list(depth, Holding::Child { child, count: 1 }) {
                continue;
            }
            // Whatever holds a device's member is a member too, and has a line already.
            if depth < DEPTH_MAX && edge.hold() != Hold::Member {
                self.holders(slot, depth.saturating_add(1), None);
            }
        }
    }

    /// Lists all that holds `slot`, likeliest culprit first. Returns what the sites explain.
    fn holders(&mut self, slot: &Slot, depth: u8, refs: Option<i32>) -> i64 {
        let (category, count) = {
            let object = slot.object.lock();
            (object.category, object.count)
        };
        let pooled = slot.object.lock().is(Object::POOLED);
        // What is wrong with a device or a GID entry is seldom a child: those are cleaned up.
        let is_foreign =
            |module| depth == 0 && self.draft.facts.subject.owner != Owner::Module(module);
        let sites_first = category == Category::Device
            || count == Count::Probed
            || pooled
            || self.draft.facts.leaver.is_some_and(is_foreign);
        let mut explained = 0;
        if sites_first {
            explained = self.sites(slot, depth, refs);
        }
        self.children(slot, depth, true);
        self.children(slot, depth, false);
        if !sites_first {
            explained = self.sites(slot, depth, refs);
        }
        if pooled {
            0
        } else {
            explained
        }
    }
}

impl Checks<'_> {
    /// Fills in the subject of a draft, its holders and its last events.
    fn gather(&self, graph: &Graph, slot: &Slot, draft: &mut Finding, worksheet: &mut Worksheet) {
        draft.facts.subject = self.ledger.summary(&slot.object.lock());
        let (refs, only) = (draft.facts.refs, draft.facts.only);
        let mut search = Search {
            ledger: self.ledger,
            graph,
            draft,
            worksheet,
            listed: 0,
            only,
        };
        let by_sites = search.holders(slot, 0, refs);
        let children = self.ledger.children(graph, slot);
        let unseen = self
            .ledger
            .edges
            .children(graph, slot)
            .skip(CHILDREN_MAX)
            .take(1);
        draft.facts.omitted = draft.facts.omitted.saturating_add(unseen.count() as u32);

        let counted = draft.facts.subject.balance != Some(Balance::Open) && !children.more;
        let is_wrong = matches!(
            draft.facts.headline.kind,
            Type::OverPut | Type::UseAfterDestroy
        );
        if let Some(refs) = refs.filter(|_| counted && !is_wrong) {
            let explained = by_sites.saturating_add(children.references);
            let rest = i64::from(refs).saturating_sub(explained);
            draft.facts.unexplained = rest.saturating_sub(rest.min(children.fading).max(0));
        }

        worksheet.load(self.ledger, &slot.object.lock());
        let events = draft.events.iter_mut().zip(worksheet.events());
        events.for_each(|(place, tally)| *place = Some(tally));
    }

    /// The end of the first chain of holders; or, with none, whoever is nearest to the fault.
    fn culprit(&self, draft: &Finding) -> (Culprit, SiteId) {
        let facts = &draft.facts;
        let at = |id: SiteId| {
            let site: Site = self.ledger.symbols.site(id);
            (site.module != Name::NONE).then_some((Culprit::Module(site.module), id))
        };
        let owner = (Culprit::from(&facts.subject.owner), facts.subject.site);
        if matches!(facts.headline.kind, Type::OverPut | Type::UseAfterDestroy) {
            return at(facts.site).unwrap_or((owner.0, facts.site));
        }
        let chain = (0..=DEPTH_MAX).zip(draft.holders());
        let last = chain.take_while(|(depth, it)| it.depth == *depth).last();
        let found = match last.map(|(_, holder)| &holder.holding) {
            Some(Holding::Child { child, .. }) => (Culprit::from(&child.owner), child.site),
            // An open balance lists sites that look settled too. Those are nobody's fault.
            Some(Holding::Site(claim)) if claim.unpaired == 0 => {
                (Culprit::Module(Name::NONE), SiteId::NONE)
            }
            Some(Holding::Site(claim)) => at(claim.site).unwrap_or((owner.0, claim.site)),
            None => owner,
        };
        match facts.leaver.map(Culprit::Module) {
            Some(leaver) if leaver != found.0 => (leaver, owner.1),
            _ => found,
        }
    }

    /// Makes a finding of `facts`, about the object `subject` if the ledger has it. Returns its
    /// headline if it is new, for [`Self::announce`].
    pub(super) fn file(&self, facts: &Facts, subject: Option<Handle>) -> Option<Headline> {
        let store = &mut *self.findings.lock();
        let draft = &mut store.draft;
        draft.facts = *facts;
        draft.facts.time = Os::now();
        draft.holders.iter_mut().for_each(|it| *it = None);
        draft.events.iter_mut().for_each(|it| *it = None);
        {
            let graph = self.ledger.graph.lock();
            let slot = subject.and_then(|it| Some(self.ledger.index.lock(it)?.0));
            if let Some(slot) = slot {
                self.gather(&graph, slot, draft, &mut store.worksheet);
            }
        }
        let (culprit, culprit_site) = self.culprit(draft);
        let headline = &mut draft.facts.headline;
        (headline.culprit, headline.culprit_site) = (culprit, culprit_site);
        headline.subject = draft.facts.subject.identity;
        if !self.ledger.coverage.shown.has(headline.subject.category) {
            return None;
        }
        match store.file() {
            Filed::New => {}
            Filed::Repeat => return None,
            Filed::NoRoom => self.ledger.coverage.drops.count(Reason::Findings),
        }
        Some(store.draft.facts.headline)
    }

    pub(super) fn announce(&self, headline: Option<Headline>) {
        if let Some(headline) = headline {
            self.findings.sink.announce(&self.ledger.symbols, &headline);
        }
    }

    /// Files and announces a finding that the running task has just met at `site`.
    #[cold]
    pub(crate) fn report(
        &self,
        kind: Type,
        subject: Handle,
        site: SiteId,
        details: impl FnOnce(&mut Facts),
    ) {
        let mut facts = Facts::new(kind);
        (facts.noticer, facts.site) = (Os::stamp(), site);
        details(&mut facts);
        self.announce(self.file(&facts, Some(subject)));
    }
}
