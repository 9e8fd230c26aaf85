// SPDX-License-Identifier: GPL-2.0

//! The end of a run: what was checked, what could not be, and the report.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::Result;
use serde_json::json;

use super::reclaimed::Reclaimed;
use super::registration::Totals;
use super::Gate;
use crate::blind::{self, Blindness};
use crate::commands::diff::Extra;
use crate::commands::Outcome;
use crate::format::line::{lines_of, Line};
use crate::format::snapshot::{Capture, Part};
use crate::growth::{Change, Growth};
use crate::ledger::Object;
use crate::output::{note, units, View};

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
struct Coverage {
    objects: u64,
    processes: u64,
    of_strangers: u64,
    filtered: u64,
}

impl Coverage {
    fn sentence(&self) -> String {
        let objects = |count| units::counted(count, "object");
        let processes = match self.processes {
            0 => String::new(),
            1 => " in 1 process".into(),
            count => format!(" in {count} processes"),
        };
        let left_out = [
            (self.of_strangers, "of other processes"),
            (self.filtered, "that the filters did not match"),
        ];
        let left_out = left_out.iter().filter(|(count, _)| *count > 0);
        let left_out: Vec<_> = left_out
            .map(|(count, why)| format!("{} {why}", objects(*count)))
            .collect();
        let left_out = match left_out.is_empty() {
            true => "none".into(),
            false => left_out.join(", and "),
        };
        format!(
            "checked {}{processes}; left out {left_out}\n",
            objects(self.objects)
        )
    }
}

/// Whether a hook is missing without which we cannot tell a reclaim from a destroy.
fn misses_reclaims(capture: &Capture) -> bool {
    lines_of(capture.text(Part::Status), "hook").any(|hook| {
        let mut affected = hook.get("affects").unwrap_or("").split(',');
        matches!(hook.get("state"), Some("missing" | "failed"))
            && affected.any(|name| name == "busy" || name == "reclaimed-ids")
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

    /// Whether what is still there could yet be tidied up, or pass once its stack is known.
    fn doubts_survivors(&self, growth: &Growth, lingers: bool) -> (bool, bool) {
        let lacks_stack = |change: &Change| change.object.pid.is_some() && change.frames.is_empty();
        let unjudged = !self.suppressions.is_empty()
            && !growth.objects.is_empty()
            && growth.objects.iter().all(lacks_stack);
        (
            self.processes.must_stop() || (self.args.strict && lingers),
            unjudged,
        )
    }

    pub(super) fn report(&self, ending: &Ending) -> Result<Outcome> {
        let (args, after, strict) = (self.args, &ending.after, self.args.strict);
        let (run, seen) = (&self.watcher.run, &self.watcher.seen);
        let is_stopped = self.processes.must_stop();
        let mut growth = self.survivors(&self.suppressions, after);
        let reclaimed = Reclaimed::new(seen, self.filter, args.report.sort, &self.suppressions);
        let coverage = self.coverage();

        let tagged = after
            .text(Part::Objects)
            .lines()
            .filter(|line| line.contains(" runs="));
        let mut alive = Vec::from_iter(tagged.flat_map(Object::parse_all));
        alive.retain(|object| object.pid.is_some() && run.tag.is_on(&object.line));
        // A job that another process started is no child of ours, and shows only by its objects.
        let running: HashSet<_> = alive
            .iter()
            .filter(|object| !object.exited)
            .map(Object::owner_label)
            .collect();
        let lingering = match ending.lingering.is_empty() {
            true => Vec::from_iter(running),
            false => ending.lingering.clone(),
        };
        let (is_early, has_unjudged) = self.doubts_survivors(&growth, !lingering.is_empty());

        // What the module counted and we have no line for is a fault, unless a filter may pass it.
        let unseen_findings = self.findings.unseen(ending.totals.findings);
        let unlisted = run
            .totals
            .reclaimed
            .saturating_sub(seen.reclaimed.len() as u64);
        let counts_unlisted =
            !self.filter.is_narrow() && self.suppressions.is_empty() && !is_stopped;
        if !self.filter.is_narrow() {
            growth.unstored_findings = unseen_findings;
        }
        let lacks_cgroup = run.totals.in_cgroup == 0 && self.cgroup_is_unknown();
        let reconciles = ending.totals.reconcile(alive.len() as u64, &run.totals);
        let checked_none = coverage.objects == 0 && !growth.is_suspect() && reclaimed.is_empty();
        let doubts = [
            ("terminated", is_stopped, true),
            ("programs", self.lacks_perf, false),
            ("cgroup", lacks_cgroup, true),
            (
                "nothing_checked",
                checked_none && strict && !is_stopped,
                true,
            ),
            ("lingering", !lingering.is_empty() && !is_stopped, strict),
            ("escaped", ending.has_escaped, true),
            ("totals", !reconciles, strict),
            ("reclaims", unlisted > 0 || misses_reclaims(after), strict),
            (
                "stacks",
                reclaimed.has_unjudged || has_unjudged,
                strict || has_unjudged,
            ),
            (
                "lost_findings",
                unseen_findings > growth.unstored_findings,
                true,
            ),
        ];
        growth.blind = self.blind_categories(after);
        let doubts = doubts.into_iter().filter(|(_, applies, _)| *applies);
        growth
            .blind
            .extend(doubts.map(|(reason, _, decisive)| Blindness::of_all(reason, decisive)));

        let has_leaked = reclaimed
            .leaks
            .iter()
            .any(|serial| !self.killed.contains(serial))
            || (unlisted > 0 && counts_unlisted);
        let is_found = (growth.has_grown() && !is_early && !has_unjudged)
            || !growth.findings.is_empty()
            || growth.unstored_findings > 0
            || (strict && has_leaked);
        let outcome = Outcome::judge(is_found, &growth.blind);

        if !args.report.output.format.json {
            let findings = growth.findings.iter_mut();
            for finding in
                findings.filter(|finding| self.findings.printed.contains(&finding.number))
            {
                // Its evidence is above. The first line tells how it has ended.
                finding.block.under.clear();
            }
        }
        if !lingering.is_empty() {
            note(format_args!(
                "still running: {}",
                lingering[..lingering.len().min(8)].join(", ")
            ));
        }
        let (view, status) = (
            View::new(&args.report.output, after)?,
            self.processes.status,
        );
        let mut extra = Extra {
            json: json!({
                "exit_code": status.as_ref().and_then(ExitStatus::code),
                "signal": status.as_ref().and_then(ExitStatus::signal),
                "reclaimed": reclaimed.json(&view),
                "suppressed": reclaimed.suppressed,
                "births": {"seen": run.totals.born, "with_stack": seen.with_stack},
                "checked": {"objects": coverage.objects, "processes": coverage.processes},
                "left_out": {"other_processes": coverage.of_strangers, "filters": coverage.filtered},
                "totals": run.totals,
                "lingering": lingering,
            }),
            objects: None,
            preface: Vec::new(),
            summary: coverage.sentence(),
            outcome,
            clean: match reclaimed.is_empty() {
                true => "nothing was left behind or refused",
                false => "nothing else was left behind or refused",
            },
        };
        reclaimed.write(&view, &mut extra.preface, args.report.stacks)?;
        if unlisted > 0 {
            let objects = units::counted(unlisted, "more object");
            note(format_args!(
                "the kernel reclaimed {objects}, too quickly for them to be listed"
            ));
        }
        args.report.print(&view, &growth, after, extra)?;
        Ok(outcome)
    }
}
