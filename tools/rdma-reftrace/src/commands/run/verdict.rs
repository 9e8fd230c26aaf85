// SPDX-License-Identifier: GPL-2.0

//! Judges a run. A fault that is certain gives 1. Otherwise any doubt that matters gives 2.

use std::collections::BTreeSet;

use super::reclaimed::Reclaimed;
use super::registration::{tagged_objects, Totals};
use super::Gate;
use crate::analysis::blind::{self, Blindness};
use crate::analysis::growth::{Change, Growth};
use crate::commands::Outcome;
use crate::format::line::{lines_of, Line};
use crate::format::snapshot::{Capture, Part};
use crate::model::ledger::Object;

/// The state of the host when the run ended.
pub struct Ending {
    pub after: Capture,
    /// The totals just before `after` was read.
    pub totals: Totals,
    /// The command's processes that still run.
    pub lingering: Vec<String>,
    pub has_escaped: bool,
}

/// How many objects the verdict covers, and how many it does not.
pub struct Coverage {
    pub objects: u64,
    pub processes: u64,
    pub of_strangers: u64,
    pub filtered: u64,
}

pub struct Verdict<'a> {
    pub outcome: Outcome,
    /// What is left, the findings, and the doubts.
    pub growth: Growth<'a>,
    pub reclaimed: Reclaimed<'a>,
    /// The reclaims that the module counted, and that its journal had no room for.
    pub unlisted: u64,
    pub coverage: Coverage,
    pub lingering: Vec<String>,
}

/// Whether a hook is missing without which we cannot tell a reclaim from a destroy.
fn misses_reclaims(capture: &Capture) -> bool {
    lines_of(capture.text(Part::Status), "hook").any(|hook| {
        let mut affected = hook.get("affects").unwrap_or("").split(',');
        matches!(
            hook.get("state"),
            Some("missing" | "failed" | "unconfirmed")
        ) && affected.any(|name| name == "busy" || name == "reclaimed-ids")
    })
}

impl Gate<'_> {
    fn coverage(&self) -> Coverage {
        let (seen, totals) = (&self.watcher.seen, &self.watcher.run.totals);
        // Births for which the journal had no room. With no filter, the module's totals cover them.
        let unlisted = totals.born.saturating_sub(seen.process_births);
        Coverage {
            objects: seen.checked + if self.filter.is_narrow() { 0 } else { unlisted },
            processes: seen.processes.len() as u64,
            of_strangers: totals.strangers,
            filtered: seen.births - seen.checked,
        }
    }

    /// The categories that were blind for this run. Another tenant's losses are not among them.
    fn blind_categories(&self, after: &Capture) -> Vec<Blindness> {
        let (run, seen) = (&self.watcher.run, &self.watcher.seen);
        let has_losses = run.totals.missed + run.totals.forgotten > 0;
        let uses_driver = seen.modules.iter().any(|module| run.is_driver(module));
        let checks_kernel =
            uses_driver || (self.filter.scope.owner.is_some() && seen.processes.is_empty());
        let gap = |category: &Line<'_>| {
            let name = category.get("name")?;
            run.gap(name, "all")
                .or(run.gap(name, "kernel").filter(|_| checks_kernel))
        };
        let is_wanted = |name: &str| self.filter.scope.categories.accept(name);
        let mut blind = blind::by_category(&[&self.before, after], &is_wanted, |category| {
            // The host's last gap is the likeliest reason for the run's own losses.
            gap(category).or(blind::gap_since(category, self.before.now()).filter(|_| has_losses))
        });
        if has_losses && !blind.iter().any(|blindness| blindness.decisive) {
            blind.push(Blindness::of_all("missed", true));
        }
        blind
    }

    /// The live objects of the run's processes, whatever the filters say.
    fn alive<'c>(&self, after: &'c Capture) -> Vec<Object<'c>> {
        let is_ours =
            |object: &Object| object.pid.is_some() && self.watcher.run.tag.is_on(&object.line);
        tagged_objects(after).filter(is_ours).collect()
    }

    /// Whether the suppressions might have passed all that is left, had its stacks been known.
    fn survivors_lack_stacks(&self, growth: &Growth) -> bool {
        let lacks_stack = |change: &Change| change.object.pid.is_some() && change.frames.is_empty();
        !self.suppressions.is_empty()
            && !growth.objects.is_empty()
            && growth.objects.iter().all(lacks_stack)
    }

    fn has_found_fault(&self, verdict: &Verdict) -> bool {
        let (growth, strict, is_stopped) = (
            &verdict.growth,
            self.args.strict,
            self.processes.must_stop(),
        );
        // A process that still runs may yet tidy up.
        let is_too_early = is_stopped || (strict && !verdict.lingering.is_empty());
        let has_left = growth.has_grown() && !is_too_early && !self.survivors_lack_stacks(growth);
        // An object that has no line might have passed a filter or a suppression.
        let all_count = !self.filter.is_narrow() && self.suppressions.is_empty() && !is_stopped;
        let mut leaks = verdict.reclaimed.leaks.iter();
        let has_leaked = leaks.any(|serial| !self.killed.contains(serial))
            || (verdict.unlisted > 0 && all_count);
        has_left
            || (strict && has_leaked)
            || !growth.findings.is_empty()
            || growth.unstored_findings > 0
    }

    /// Each reason not to call the run clean, beyond blind categories.
    fn doubts(&self, verdict: &Verdict, ending: &Ending, alive: u64) -> Vec<Blindness> {
        let (totals, strict) = (&self.watcher.run.totals, self.args.strict);
        let mut doubts = Vec::new();
        let mut doubt = |reason, decisive| doubts.push(Blindness::of_all(reason, decisive));
        let has_nothing = verdict.coverage.objects == 0
            && !verdict.growth.is_suspect()
            && verdict.reclaimed.is_empty();
        if self.processes.must_stop() {
            doubt("terminated", true);
        } else if !verdict.lingering.is_empty() {
            doubt("lingering", strict);
        } else if strict && has_nothing {
            doubt("nothing_checked", true);
        }
        if totals.in_cgroup == 0 && self.cgroup_is_unknown() {
            doubt("cgroup", true);
        }
        if ending.has_escaped {
            doubt("escaped", true);
        }
        if !ending.totals.reconcile(alive, totals) {
            doubt("totals", strict);
        }
        if verdict.unlisted > 0 || misses_reclaims(&ending.after) {
            doubt("reclaims", strict);
        }
        if self.survivors_lack_stacks(&verdict.growth) {
            doubt("stacks", true);
        } else if verdict.reclaimed.has_unjudged {
            doubt("stacks", strict);
        }
        if self.findings.unseen(ending.totals.findings) > verdict.growth.unstored_findings {
            doubt("lost_findings", true);
        }
        if self.lacks_perf {
            doubt("programs", false);
        }
        doubts
    }

    pub(super) fn judge<'c>(&'c self, ending: &'c Ending) -> Verdict<'c> {
        let (seen, order) = (&self.watcher.seen, self.args.report.sort);
        let alive = self.alive(&ending.after);
        let mut lingering = ending.lingering.clone();
        if lingering.is_empty() {
            // A job that another process started is no child of ours, and shows only by its objects.
            let running = alive.iter().filter(|object| !object.exited);
            lingering.extend(BTreeSet::from_iter(running.map(Object::owner_label)));
        }
        let mut verdict = Verdict {
            outcome: Outcome::Blind,
            growth: self.survivors(&self.suppressions, &ending.after),
            reclaimed: Reclaimed::new(seen, self.filter, order, &self.suppressions),
            unlisted: (self.watcher.run.totals.reclaimed)
                .saturating_sub(seen.reclaimed.len() as u64),
            coverage: self.coverage(),
            lingering,
        };
        // A finding that the module counted and did not keep is a fault, unless a filter may pass it.
        if !self.filter.is_narrow() {
            verdict.growth.unstored_findings = self.findings.unseen(ending.totals.findings);
        }
        let doubts = self.doubts(&verdict, ending, alive.len() as u64);
        verdict.growth.blind = [self.blind_categories(&ending.after), doubts].concat();
        verdict.outcome = Outcome::judge(self.has_found_fault(&verdict), &verdict.growth.blind);
        verdict
    }
}
