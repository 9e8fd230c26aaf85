// SPDX-License-Identifier: GPL-2.0

//! Turns a fault into a finding: gathers the evidence, stores the finding, and announces it.

use super::{
    backlog,
    culprit,
    draft::Draft,
    evidence::*,
    prelude::*,
    store::Filed, //
};
use crate::engine::{
    base::drops::Scope,
    ledger::runs::Total, //
};
use core::sync::atomic::Ordering::Relaxed;

/// What a check has noticed.
#[derive(Default)]
pub(super) struct Fault<'a> {
    pub(super) cause: Cause,
    pub(super) subject: Option<Handle>,
    /// What the finding says of the subject if the ledger does not have that object.
    pub(super) stand_in: Option<&'a Summary>,
    /// The subject's true count, if it could be read.
    pub(super) refs: Option<i32>,
    pub(super) site: SiteId,
    /// The task that ran into the fault, if that is not the running task.
    pub(super) noticer: Option<&'a Stamp>,
    /// When the fault happened, if that is not now.
    pub(super) time: Option<Ticks>,
    /// The check knows that we may have missed a holder.
    pub(super) is_partial: bool,
    /// The fault was counted earlier, when the store had no room for its finding.
    pub(super) is_retry: bool,
}

impl Fault<'_> {
    /// A fault of `subject` that the running task has just met.
    pub(super) fn of(cause: Cause, subject: Handle) -> Self {
        let subject = Some(subject);
        Self {
            cause,
            subject,
            ..Self::default()
        }
    }
}

/// The context in which a finding is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gatherer {
    /// A hook runs with preemption off, so it has time for only a few children.
    Hook,
    /// A worker may sleep, and looks at every child.
    Worker,
}

/// What became of a fault.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// The fault is now the finding of this number, or a repeat of that finding.
    Kept(u64),
    NoRoom,
    /// The subject's category is switched off.
    Unwanted,
    /// The finding is in the backlog, and a worker will finish it.
    Deferred,
}

impl Checks<'_> {
    /// Makes a finding of a fault that the running task has just met. No lock may be held.
    #[cold]
    #[inline(never)]
    pub(super) fn report(&self, cause: Cause, subject: Handle, site: SiteId, refs: i32) {
        let mut fault = Fault::of(cause, subject);
        (fault.site, fault.refs) = (site, (refs != UNKNOWN).then_some(refs));
        self.file(Gatherer::Hook, &fault);
    }

    /// Makes a finding of any fault. No lock may be held.
    #[cold]
    #[inline(never)]
    pub(super) fn file(&self, gatherer: Gatherer, fault: &Fault<'_>) -> Fate {
        let drafts = &self.findings.drafts;
        let fate = drafts.lend(|draft| self.file_in(draft, gatherer, fault));
        fate.unwrap_or_else(|| {
            self.count(fault.cause.class().0, RunSet::NONE);
            self.lose(Mask::ALL, Claimant::Kernel);
            Fate::NoRoom
        })
    }

    /// Starts a draft. It is out of line so that its stack is free again when the evidence is gathered.
    #[inline(never)]
    fn begin(&self, finding: &mut Finding, fault: &Fault<'_>) {
        finding.clear_lists();
        let (facts, now) = (&mut finding.facts, Os::stamp());
        *facts = Facts::default();
        let in_ledger = || self.ledger.summary_of(fault.subject?);
        facts.subject = in_ledger().or(fault.stand_in.copied()).unwrap_or_default();
        (facts.cause, facts.refs, facts.site) = (fault.cause, fault.refs, fault.site);
        facts.noticer = *fault.noticer.unwrap_or(&now);
        (facts.time, facts.partial) = (fault.time.unwrap_or(now.time), fault.is_partial);
        facts.life.runs = self.runs_of(&facts.subject);
    }

    fn file_in(&self, draft: &mut Draft, gatherer: Gatherer, fault: &Fault<'_>) -> Fate {
        self.begin(&mut draft.finding, fault);
        let (ledger, facts, subject) = (self.ledger, &draft.finding.facts, fault.subject);
        if !ledger.coverage.shown.has(facts.subject.identity.category) {
            return Fate::Unwanted;
        }
        if !fault.is_retry {
            self.count(facts.kind(), facts.life.runs);
        }
        let evidence = subject.and_then(|subject| gather(ledger, subject, draft, gatherer));
        let evidence = evidence.unwrap_or_default();
        let defer = |subject| self.findings.backlog.add(subject, evidence, &draft.finding);
        let needs_worker = evidence.is_sample
            || (gatherer == Gatherer::Hook && self.may_be_aftermath(&draft.finding.facts));
        if needs_worker && subject.is_some_and(defer) {
            Os::request_refill();
            return Fate::Deferred;
        }
        self.name_culprit(draft, gatherer, &evidence);
        self.conclude(subject, &mut draft.finding, evidence, fault.is_retry)
    }

    /// Makes the findings that hooks have left for a worker. Only one call may run at a time. May sleep.
    pub(crate) fn finish_backlog(&self) {
        self.finish_removals();
        for index in (0..backlog::PLACES).filter(|index| self.findings.backlog.is_used(*index)) {
            self.findings.drafts.lend(|draft| self.finish(index, draft));
        }
    }

    fn finish(&self, index: usize, draft: &mut Draft) {
        let backlog = &self.findings.backlog;
        let Some(task) = backlog.copy(index, &mut draft.finding) else {
            return;
        };
        draft.finding.clear_lists();
        let whole = gather(self.ledger, task.subject, draft, Gatherer::Worker);
        // If some children have gone since the fault, the hook's sample is the truer list.
        let whole = whole.filter(|whole| whole.children >= task.evidence.children);
        if whole.is_none() {
            backlog.copy(index, &mut draft.finding);
        }
        let evidence = whole.unwrap_or(task.evidence);
        self.name_culprit(draft, Gatherer::Worker, &evidence);
        let fate = self.conclude(Some(task.subject), &mut draft.finding, evidence, false);
        if let (Fate::Kept(number), repeats @ 1..) = (fate, backlog.remove(index)) {
            self.findings.change(number, |life| {
                (life.repeats, life.last) = (life.repeats.saturating_add(repeats), Os::now());
            });
        }
    }

    #[inline(never)]
    fn name_culprit(&self, draft: &mut Draft, gatherer: Gatherer, evidence: &Evidence) {
        draft.finding.facts.blame = culprit::blame(self.ledger, &draft.finding, evidence);
        if let Some(blame) = self.aftermath(draft, gatherer) {
            draft.finding.facts.blame = blame;
        }
    }

    /// Stores and announces a finding whose culprit has been named.
    fn conclude(
        &self,
        subject: Option<Handle>,
        finding: &mut Finding,
        evidence: Evidence,
        is_retry: bool,
    ) -> Fate {
        let (ledger, kind) = (self.ledger, finding.facts.kind());

        // Any child is reason enough for a refusal. For other faults, a sample may lack the guilty child.
        finding.facts.partial |= evidence.is_sample && kind != Type::Busy;
        finding.facts.partial |= self.may_lack_name(&finding.facts.blame);
        self.begin_life(finding, subject);

        let attempt = |finding: &mut Finding| self.findings.lock().file(finding, &ledger.runs);
        let filed = attempt(finding).or_else(|| {
            // Some findings may have been resolved since the watchdog last looked, and can make room.
            self.review_quickly();
            attempt(finding)
        });
        let facts = &finding.facts;
        self.explain_early_release(facts);
        if filed.is_none() {
            self.lose(facts.subject.identity.category.into(), facts.claimant());
        }
        if let Some(Filed::Repeat(before)) = &filed {
            self.note_repeat(facts.number, before, subject);
        } else {
            self.findings.sink.announce(&ledger.symbols, finding);
            let is_news = !facts.cause.is_provoked() && !is_retry;
            self.findings.of_kernel.fetch_add(is_news.into(), Relaxed);
        }

        // The object remembers the number, for `review` and for `repeat_refusal`.
        let graph = ledger.graph();
        if let Some((slot, mut object)) = subject.and_then(|subject| ledger.index.lock(subject)) {
            if filed.is_some() && !matches!(facts.life.until, Until::WaitEnds | Until::CountFalls) {
                object.finding = facts.number as u16;
            }
            let blamed = evidence.first.filter(|_| kind == Type::Busy);
            if let Some((family, blamed)) = ledger.edges.family(&graph, slot).zip(blamed) {
                family.note_refusal(facts.number as u32, blamed.oldest.index, blamed.count);
            }
        }
        filed.map_or(Fate::NoRoom, |_| Fate::Kept(facts.number))
    }

    /// Whether the culprit may be nameless only because a table of names was full.
    fn may_lack_name(&self, blame: &Blame) -> bool {
        let site = self.ledger.symbols.site(blame.site);
        let drops = &self.ledger.coverage.drops;
        let is_nameless = [site.module, site.function].contains(&Name::NONE);
        (is_nameless || blame.culprit == Owner::default())
            && drops.get(Reason::Names) | drops.get(Reason::OwnerPool) != 0
    }

    /// Counts a finding that there is no room for. Any process can fill its own tenant's share, so
    /// only a loss of the kernel's own takes the verdict from everybody's reports.
    fn lose(&self, mask: Mask, claimant: Claimant) {
        self.findings.lock().note_loss(claimant, Some(Os::now()));
        let (scope, mask, reason) = match claimant {
            Claimant::Kernel => (Scope::All, mask, Reason::Findings),
            Claimant::KernelFor(_) => (Scope::Tenant, mask, Reason::Findings),
            Claimant::Tenant(_) => (Scope::Tenant, Mask::NONE, Reason::UserFindings),
        };
        self.ledger.coverage.drops.add(scope, mask, reason, 1);
    }

    /// The runs that a fault counts for: those of the subject's process, or all for a module's object.
    fn runs_of(&self, subject: &Summary) -> RunSet {
        match &subject.owner {
            Owner::Process(process) => self.ledger.runs.current(process.runs, subject.born),
            Owner::Module(_) => self.ledger.runs.active(),
        }
    }

    /// Counts one occurrence of a fault, whether or not its finding is kept.
    fn count(&self, kind: Type, runs: RunSet) {
        self.findings.lock().count(kind);
        self.ledger.runs.count(runs, Total::Findings);
    }

    /// Counts a refused destroy as a repeat of the object's last refusal, if the child that was blamed
    /// then is still there. That needs no new evidence, so a process that retries in a loop costs little.
    /// Returns false if a new finding is needed.
    pub(super) fn repeat_refusal(&self, subject: Handle, site: SiteId, provoked: bool) -> bool {
        let ledger = self.ledger;
        let is_shown = |object: &Summary| ledger.coverage.shown.has(object.identity.category);
        let Some(object) = ledger.summary_of(subject).filter(is_shown) else {
            return false;
        };
        let (runs, graph) = (self.runs_of(&object), ledger.graph());
        let slot = ledger.index.lock(subject).map(|(slot, _)| slot);
        let standing = slot.and_then(|slot| ledger.edges.family(&graph, slot)?.standing_refusal());
        let children = slot.map_or(0, |slot| ledger.edges.children(&graph, slot).count);
        drop(graph);
        let claimant = Claimant::new(provoked, object.owner.tenant());
        let is_repeat = match standing {
            None => self.findings.backlog.repeat(subject, site, children),
            // The last refusal had no room. If this one has none either, gathering is wasted.
            Some(0) if !self.findings.has_room(Type::Busy, claimant) => {
                self.lose(object.identity.category.into(), claimant);
                true
            }
            Some(number) => self.repeat_stored(number, site, runs),
        };
        if is_repeat {
            self.count(Type::Busy, runs);
        }
        is_repeat
    }

    /// Repeats the open finding at `site` whose number has these low bits. Returns false if there is none.
    fn repeat_stored(&self, number: u32, site: SiteId, runs: RunSet) -> bool {
        let mut store = self.findings.lock();
        let mut open = store.all().filter(|facts| facts.is_open());
        let same = open.find(|facts| facts.number as u32 == number && facts.site == site);
        let Some(Facts { life, .. }) = same else {
            return false;
        };
        life.runs = self.ledger.runs.current(life.runs, life.last).with(runs);
        (life.repeats, life.last) = (life.repeats.saturating_add(1), Os::now());
        true
    }
}
