// SPDX-License-Identifier: GPL-2.0

//! Makes a finding: gathers its evidence, stores it, and announces it.

use super::{
    culprit,
    draft::Draft,
    evidence,
    finding::{
        tenant_of,
        Facts,
        Finding,
        Headline,
        Status,
        Type, //
    },
    store::Filed,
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
                SiteId, //
            }, //
        },
        ledger::object::{
            Handle,
            Owner, //
        }, //
    },
    os::platform::{
        Os,
        Platform, //
    }, //
};

/// What became of a finding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// It is the finding of this number, or a repeat of that.
    Kept(u64),
    NoRoom,
    /// Its category is off.
    Unwanted,
}

impl Checks<'_> {
    /// Counts a finding that there is no room for. Any process can provoke that for its own cgroup,
    /// which must not make us blind to everybody else.
    fn lose(&self, mask: Mask, tenant: Option<u64>) {
        self.findings.lock().note_loss(tenant, Some(Os::now()));
        match tenant {
            Some(_) => self
                .ledger
                .coverage
                .drops
                .count(Mask::NONE, Reason::UserFindings),
            None => self.ledger.coverage.drops.count(mask, Reason::Findings),
        }
    }

    fn store(&self, finding: &mut Finding) -> Filed {
        let attempt = |finding: &mut Finding| {
            let mut store = self.findings.lock();
            store.repeat(&finding.facts).or_else(|| store.add(finding))
        };
        if !finding.facts.is_retry {
            self.findings.lock().count(finding.facts.headline.kind);
        }
        let filed = attempt(finding).or_else(|| {
            // Some may have been resolved since the watchdog last looked.
            self.review_quickly();
            attempt(finding)
        });
        filed.unwrap_or(Filed::NoRoom)
    }

    /// Whether the culprit may be nameless only because there was no room for its name.
    fn may_lack_name(&self, headline: &Headline) -> bool {
        let site = self.ledger.symbols.site(headline.culprit_site);
        let drops = &self.ledger.coverage.drops;
        let is_nameless = [site.module, site.function].contains(&Name::NONE)
            || headline.culprit.is_same(&Owner::default());
        is_nameless && drops.get(Reason::Names) | drops.get(Reason::OwnerPool) != 0
    }

    fn file_draft(&self, subject: Option<Handle>, draft: &mut Draft) -> Fate {
        let (ledger, facts) = (self.ledger, &mut draft.finding.facts);
        if let Some(summary) = subject.and_then(|it| ledger.summary_of(it)) {
            facts.subject = summary;
        }
        facts.headline.subject = facts.subject.identity;
        let category = facts.subject.identity.category;
        if !ledger.coverage.shown.has(category) {
            return Fate::Unwanted;
        }
        let first = subject.and_then(|it| evidence::gather(ledger, it, draft));
        let finding = &mut draft.finding;
        culprit::blame(&ledger.symbols, finding, first);
        finding.facts.partial |= self.may_lack_name(&finding.facts.headline);
        self.begin_life(finding, subject);

        let filed = self.store(finding);
        let (facts, mut number) = (&finding.facts, finding.number());
        match &filed {
            Filed::New => {}
            Filed::Repeat(earlier, before) => {
                number = *earlier;
                self.note_repeat(number, before, subject);
            }
            Filed::NoRoom => self.lose(category.into(), facts.tenant()),
        }
        if !matches!(filed, Filed::Repeat(..)) {
            self.findings
                .sink
                .announce(&ledger.symbols, &facts.headline);
        }

        let graph = ledger.graph.lock();
        if let Some((slot, mut object)) = subject.and_then(|it| ledger.index.lock(it)) {
            if number != 0 && !matches!(facts.headline.kind, Type::Stuck | Type::Growth) {
                object.finding = number as u16;
            }
            let first = first.filter(|_| facts.headline.kind == Type::Busy);
            if let Some((family, first)) = ledger.edges.family(&graph, slot).zip(first) {
                family.note_refusal(number as u32, first.oldest.index, first.count);
            }
        }
        match number {
            0 => Fate::NoRoom,
            number => Fate::Kept(number),
        }
    }

    /// Makes a finding about `subject`, if the ledger has it. Unless `details` says otherwise, the
    /// running task has just met it. No lock may be held.
    #[cold]
    #[inline(never)]
    pub(super) fn file(
        &self,
        kind: Type,
        subject: Option<Handle>,
        site: SiteId,
        details: &dyn Fn(&mut Facts),
    ) -> Fate {
        let fate = self.findings.drafts.lend(|draft| {
            let finding = &mut draft.finding;
            finding.holders.iter_mut().for_each(|it| *it = None);
            finding.events.iter_mut().for_each(|it| *it = None);
            let facts = &mut finding.facts;
            *facts = Facts::new(kind);
            (facts.noticer, facts.site) = (Os::stamp(), site);
            facts.time = facts.noticer.time;
            details(facts);
            self.file_draft(subject, draft)
        });
        fate.unwrap_or_else(|| {
            self.findings.lock().count(kind);
            self.lose(Mask::ALL, None);
            Fate::NoRoom
        })
    }

    /// Counts a refusal as a repeat of the object's last one, if the same child is to blame. That
    /// needs no new evidence, so a process that loops on it costs little.
    pub(super) fn repeat_refusal(&self, subject: Handle, site: SiteId, provoked: bool) -> bool {
        let Some((number, category, tenant)) = self.standing_refusal(subject) else {
            return false;
        };
        let tenant = provoked.then_some(tenant);
        let mut store = self.findings.lock();
        let is_it = |it: &&mut Facts| {
            it.headline.number as u32 == number && it.site == site && it.life.status == Status::Open
        };
        let earlier = store.all().find(is_it).map(|it| &mut it.life);
        let is_kept = earlier.is_some();
        if let Some(life) = earlier {
            (life.repeats, life.last) = (life.repeats.saturating_add(1), Os::now());
        } else if number != 0 || store.place(Type::Busy, tenant).is_some() {
            return false;
        }
        store.count(Type::Busy);
        drop(store);
        if !is_kept {
            self.lose(category.into(), tenant);
        }
        true
    }

    fn standing_refusal(&self, subject: Handle) -> Option<(u32, Category, u64)> {
        let (ledger, graph) = (self.ledger, self.ledger.graph.lock());
        let (slot, object) = ledger.index.lock(subject)?;
        let number = ledger.edges.family(&graph, slot)?.standing_refusal()?;
        let is_shown = ledger.coverage.shown.has(object.category);
        is_shown.then(|| (number, object.category, tenant_of(&ledger.owner(&object))))
    }
}
