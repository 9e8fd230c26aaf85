// SPDX-License-Identifier: GPL-2.0

//! The report at the end of a run, as text or JSON.

use std::os::unix::process::ExitStatusExt;

use anyhow::Result;
use serde_json::json;

use super::verdict::{Coverage, Ending};
use super::Gate;
use crate::commands::diff::Extra;
use crate::commands::Outcome;
use crate::render::{note, units, View};

/// How many processes that still run are named.
const NAMED_PROCESSES: usize = 8;

/// As in `checked 102 objects in 1 process; left out 7 objects of other processes`.
fn sentence(coverage: &Coverage) -> String {
    let objects = |count| units::counted(count, "object");
    let processes = match coverage.processes {
        0 => String::new(),
        1 => " in 1 process".into(),
        count => format!(" in {count} processes"),
    };
    let reasons = [
        (coverage.of_strangers, "of other processes"),
        (coverage.filtered, "that the filters did not match"),
    ];
    let reasons = reasons.iter().filter(|(count, _)| *count > 0);
    let phrases = Vec::from_iter(reasons.map(|(count, why)| format!("{} {why}", objects(*count))));
    let left_out = match phrases.is_empty() {
        true => "none".into(),
        false => phrases.join(", and "),
    };
    let checked = objects(coverage.objects);
    format!("checked {checked}{processes}; left out {left_out}\n")
}

impl Gate<'_> {
    pub(super) fn report(&self, ending: &Ending) -> Result<Outcome> {
        let (options, status) = (&self.args.report, self.processes.status);
        let verdict = self.judge(ending);
        if let Some(names) = verdict.lingering.chunks(NAMED_PROCESSES).next() {
            note(format_args!("still running: {}", names.join(", ")));
        }
        if !self.killed.is_empty() {
            let objects = units::counted(self.killed.len() as u64, "object");
            note(format_args!(
                "the kernel reclaimed {objects} after the signal, which is no leak"
            ));
        }
        if verdict.unlisted > 0 {
            let objects = units::counted(verdict.unlisted, "more object");
            note(format_args!(
                "the kernel reclaimed {objects}, too quickly for them to be listed"
            ));
        }
        let view = View::new(&options.output, &ending.after)?;
        let (coverage, reclaimed) = (&verdict.coverage, &verdict.reclaimed);
        let totals = &self.watcher.run.totals;
        let mut extra = Extra {
            json: json!({
                "exit_code": status.and_then(|status| status.code()),
                "signal": status.and_then(|status| status.signal()),
                "reclaimed": reclaimed.json(&view),
                "suppressed": reclaimed.suppressed,
                "births": {"seen": totals.born, "with_stack": self.watcher.seen.with_stack},
                "checked": {"objects": coverage.objects, "processes": coverage.processes},
                "left_out": {"other_processes": coverage.of_strangers, "filters": coverage.filtered},
                "totals": totals,
                "lingering": verdict.lingering,
            }),
            objects: None,
            preface: Vec::new(),
            summary: sentence(coverage),
            outcome: verdict.outcome,
            clean: match reclaimed.is_empty() {
                true => "nothing was left behind or refused",
                false => "nothing else was left behind or refused",
            },
            snapshot: None,
            printed: &self.findings.printed,
        };
        reclaimed.write(&view, &mut extra.preface, options.stacks)?;
        options.print(&view, &verdict.growth, &ending.after, extra)?;
        Ok(verdict.outcome)
    }
}
