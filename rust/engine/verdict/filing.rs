// SPDX-License-Identifier: GPL-2.0

//! Makes a finding: gathers its evidence, stores it, and announces it.

use super::{
    backlog::{
        Task,
        PLACES, //
    },
    culprit,
    draft::Draft,
    evidence::{
        self,
        Evidence,
        Gatherer, //
    },
    finding::{
        Claimant,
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
            drops::{
                Reason,
                Scope, //
            },
            kinds::Category,
            mask::Mask,
            symbols::{
                Name,
                SiteId, //
            }, //
        },
        ledger::{
            object::{
                Handle,
                Owner,
                Summary, //
            },
            runs::{
                RunSet,
                Total, //
            }, //
        }, //
    },
    os::platform::{
        Os,
        Platform, //
    }, //
};
use core::sync::atomic::Ordering::Relaxed;

/// What became of a finding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// It is the finding of this number, or a repeat of that.
    Kept(u64),
    NoRoom,
    /// Its category is off.
    Unwanted,
    /// A worker will finish it.
    Deferred,
}

impl Checks<'_> {
    /// Counts a finding that there is no room for. Any process can provoke that for its own tenant,
    /// which must not make us blind to everybody else.
    fn lose(&self, mask: Mask, claimant: Claimant) {
        self.findings.lock().note_loss(claimant, Some(Os::now()));
        let (scope, mask, reason) = match claimant {
            Claimant::Kernel => (Scope::All, mask, Reason::Findings),
            Claimant::KernelFor(_) => (Scope::Tenant, mask, Reason::Findings),
            Claimant::Tenant(_) => (Scope::Tenant, Mask::NONE, Reason::UserFindings),
        };
        self.ledger.coverage.drops.add(scope, mask, reason, 1);
    }

    /// The runs that a fault counts for: those of its process, or all if it is the kernel's own.
    fn runs_of(&self, subject: &Summary) -> RunSet {
        let runs = &self.ledger.runs;
        match &subject.owner {
            Owner::Process(process) => runs.current(process.runs, subject.born),
            Owner::Module(_) => runs.active(),
        }
    }

    /// Counts one occurrence of a fault, whether or not its finding is kept.
    fn count(&self, kind: Type, runs: RunSet) {
        self.findings.lock().count(kind);
        self.ledger.runs.count(runs, Total::Findings);
    }

    fn store(&self, finding: &mut Finding) -> Filed {
        let attempt = |finding: &mut Finding| {
            let mut store = self.findings.lock();
            store
                .repeat(&finding.facts, &self.ledger.runs)
                .or_else(|| store.add(finding))
        };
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

    fn file_draft(&self, subject: Option<Handle>, draft: &mut Draft, gatherer: Gatherer) -> Fate {
        let (ledger, facts) = (self.ledger, &mut draft.finding.facts);
        if let Some(summary) = subject.and_then(|it| ledger.summary_of(it)) {
            facts.subject = summary;
        }
        facts.headline.subject = facts.subject.identity;
        if !ledger.coverage.shown.has(facts.subject.identity.category) {
            return Fate::Unwanted;
        }
        facts.life.runs = self.runs_of(&facts.subject);
        if !facts.is_retry {
            self.count(facts.headline.kind, facts.life.runs);
        }
        let evidence = subject.and_then(|it| evidence::gather(ledger, it, draft, gatherer));
        let evidence = evidence.unwrap_or_default();
        if let Some(subject) = subject.filter(|_| evidence.is_sample) {
            let task = Task {
                subject,
                evidence,
                repeats: 0,
            };
            if self.findings.backlog.add(task, &draft.finding) {
                Os::request_refill();
                return Fate::Deferred;
            }
        }
        self.conclude(subject, &mut draft.finding, evidence)
    }

    /// Makes the findings that hooks have left in the backlog. Only one may run at a time. May sleep.
    pub(crate) fn finish_backlog(&self) {
        self.finish_removals();
        for index in (0..PLACES).filter(|index| self.findings.backlog.is_used(*index)) {
            self.findings.drafts.lend(|draft| self.finish(index, draft));
        }
    }

    fn finish(&self, index: usize, draft: &mut Draft) {
        let backlog = &self.findings.backlog;
        let Some(task) = backlog.copy(index, &mut draft.finding) else {
            return;
        };
        draft.finding.clear_lists();
        draft.finding.facts.omitted = 0;
        let whole = evidence::gather(self.ledger, task.subject, draft, Gatherer::Worker);
        let whole = whole.filter(|whole| whole.children >= task.evidence.children);
        if whole.is_none() {
            backlog.copy(index, &mut draft.finding);
        }
        let evidence = whole.unwrap_or(task.evidence);
        let fate = self.conclude(Some(task.subject), &mut draft.finding, evidence);
        let repeats = backlog.remove(index).map_or(0, |task| task.repeats);
        if let (Fate::Kept(number), 1..) = (fate, repeats) {
            if let Some(Facts { life, .. }) = self.findings.lock().numbered(number) {
                (life.repeats, life.last) = (life.repeats.saturating_add(repeats), Os::now());
            }
        }
    }

    /// Names the culprit, and stores and announces the finding.
    fn conclude(&self, subject: Option<Handle>, finding: &mut Finding, evidence: Evidence) -> Fate {
        let (ledger, first) = (self.ledger, evidence.first);
        let category = finding.facts.subject.identity.category;
        // Any child is to blame for a refusal. For other faults, a sample may lack the guilty one.
        finding.facts.partial |= evidence.is_sample && finding.facts.headline.kind != Type::Busy;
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
            Filed::NoRoom => self.lose(category.into(), facts.claimant()),
        }
        if !matches!(filed, Filed::Repeat(..)) {
            self.findings
                .sink
                .announce(&ledger.symbols, &facts.headline);
            let is_news = !facts.headline.provoked && !facts.is_retry;
            self.findings.of_kernel.fetch_add(is_news.into(), Relaxed);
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

    /// Makes a finding in a hook, about `subject` if the ledger has it. Unless `details` says
    /// otherwise, the running task has just met the fault. No lock may be held.
    pub(super) fn file(
        &self,
        kind: Type,
        subject: Option<Handle>,
        site: SiteId,
        details: &dyn Fn(&mut Facts),
    ) {
        self.file_as(Gatherer::Hook, kind, subject, site, details);
    }

    /// The same in a worker. May sleep.
    pub(super) fn file_whole(
        &self,
        kind: Type,
        subject: Option<Handle>,
        site: SiteId,
        details: &dyn Fn(&mut Facts),
    ) -> Fate {
        self.file_as(Gatherer::Worker, kind, subject, site, details)
    }

    #[cold]
    #[inline(never)]
    pub(super) fn file_as(
        &self,
        gatherer: Gatherer,
        kind: Type,
        subject: Option<Handle>,
        site: SiteId,
        details: &dyn Fn(&mut Facts),
    ) -> Fate {
        let fate = self.findings.drafts.lend(|draft| {
            draft.finding.clear_lists();
            let facts = &mut draft.finding.facts;
            *facts = Facts::new(kind);
            (facts.noticer, facts.site) = (Os::stamp(), site);
            facts.time = facts.noticer.time;
            details(facts);
            self.file_draft(subject, draft, gatherer)
        });
        fate.unwrap_or_else(|| {
            self.count(kind, RunSet::NONE);
            self.lose(Mask::ALL, Claimant::Kernel);
            Fate::NoRoom
        })
    }

    /// Counts a refusal as a repeat of the object's last one, if the same child is to blame. That
    /// needs no new evidence, so a process that loops on it costs little.
    pub(super) fn repeat_refusal(&self, subject: Handle, site: SiteId, provoked: bool) -> bool {
        let Some(object) = self.ledger.summary_of(subject) else {
            return false;
        };
        let (category, runs) = (object.identity.category, self.runs_of(&object));
        if !self.ledger.coverage.shown.has(category) {
            return false;
        }
        let (standing, children) = self.standing_refusal(subject).unwrap_or_default();
        let is_repeat = match standing {
            Some(number) => {
                let claimant = Claimant::new(provoked, object.owner.tenant());
                self.repeat_stored(number, site, runs, claimant, category)
            }
            None => self.findings.backlog.repeat(subject, site, children),
        };
        if is_repeat {
            self.count(Type::Busy, runs);
        }
        is_repeat
    }

    /// Repeats the open finding whose number ends in these bits. Zero stands for one that had no room.
    fn repeat_stored(
        &self,
        number: u32,
        site: SiteId,
        runs: RunSet,
        claimant: Claimant,
        category: Category,
    ) -> bool {
        let mut store = self.findings.lock();
        let is_it = |it: &&mut Facts| {
            it.headline.number as u32 == number && it.site == site && it.life.status == Status::Open
        };
        if let Some(Facts { life, .. }) = store.all().find(is_it) {
            life.runs = self.ledger.runs.current(life.runs, life.last).with(runs);
            (life.repeats, life.last) = (life.repeats.saturating_add(1), Os::now());
            return true;
        }
        let has_no_room = number == 0 && store.place(Type::Busy, claimant).is_none();
        drop(store);
        if has_no_room {
            self.lose(category.into(), claimant);
        }
        has_no_room
    }

    /// The finding of the last refusal if its culprit is still there, and the number of children.
    fn standing_refusal(&self, subject: Handle) -> Option<(Option<u32>, u32)> {
        let (ledger, graph) = (self.ledger, self.ledger.graph.lock());
        let (slot, _) = ledger.index.lock(subject)?;
        let standing = ledger.edges.family(&graph, slot)?.standing_refusal();
        Some((standing, ledger.edges.children(&graph, slot).count))
    }
}
