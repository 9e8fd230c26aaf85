// SPDX-License-Identifier: GPL-2.0

//! A finding as prose: one sentence, labelled stacks, how sure the blame is, and what to do.
//!
//! Documentation/findings.rst explains each part to users.

mod advice;
mod evidence;
mod facts;
mod frames;

use std::io::{self, Write};

use anstyle::Style;

use self::evidence::Evidence;
use self::facts::Facts;
use super::moment::{for_shell, Moment};
use super::page::Page;
use super::{units, View, ALARM, STRONG};
use crate::format::block::Finding;
use crate::format::line::Line;
use crate::format::text::shown;
use crate::model::job::Job;
use crate::model::ledger::Object;
use crate::shared::finding::{Basis, Status, Type};

/// In a command, an object with a longer or an odd name goes by its serial.
const LONGEST_LABEL: usize = 64;

#[derive(clap::Args, Clone, Copy, Debug, Default)]
pub struct Detail {
    /// In findings, show every frame and event, with paths, build ids and serials
    #[arg(short, long)]
    pub verbose: bool,
}

/// Writes the findings of one capture.
pub struct Prose<'a> {
    pub view: &'a View,
    pub moment: Moment<'a>,
    pub detail: Detail,
}

/// `Finding 2 (busy, open): ` and the finding's sentence.
pub fn headline(finding: &Finding) -> String {
    Facts::of(finding).headline()
}

/// `uid 1000, Slurm job 4411` for the process of a line. A cgroup of no job is given by its path.
pub fn tenant(line: &Line) -> Option<String> {
    let uid = line.get("uid").map(|uid| format!("uid {}", shown(uid)));
    let cgroup = line.get("cgroup").filter(|path| *path != "/");
    let job = cgroup.map(|path| match Job::of(path) {
        Some(job) => job.to_string(),
        None => format!("cgroup {}", shown(path)),
    });
    let parts = Vec::from_iter([uid, job].into_iter().flatten());
    (!parts.is_empty()).then(|| parts.join(", "))
}

impl Prose<'_> {
    /// When it happened, and how often.
    fn times(&self, facts: &Facts) -> Option<String> {
        let time = facts.head.number("time")?;
        let mut text = format!(
            "At {}, {}",
            self.moment.time_of_day(time),
            self.moment.ago(time)
        );
        match facts.finding.occurrences() - 1 {
            0 => return Some(text + "."),
            1 => text += ", and once more since",
            repeats => text += &format!(", and {repeats} more times since"),
        }
        let last = facts.head.number("last");
        text.extend(last.map(|last| format!(", last {}", self.moment.ago(last))));
        Some(text + ".")
    }

    /// How long a stuck task has waited. The module cannot time a wait that began before it did.
    fn wait(&self, head: &Line) -> Option<String> {
        let waited = head.number("waited").map(units::span);
        Some(match (head.get("older"), waited) {
            (Some(_), Some(span)) => format!("The wait ended after at least {span}."),
            (Some(_), None) => "The wait began before the recording did.".into(),
            (None, Some(span)) => format!("The wait ended after {span}."),
            (None, None) => format!("The wait began {}.", self.moment.ago(head.number("since")?)),
        })
    }

    /// The sentences that follow the first: when, whose, and how the fault has gone on since.
    fn circumstances(&self, facts: &Facts) -> String {
        let head = &facts.head;
        let rate = head.number::<f64>("per_hour");
        let digits = if rate < Some(10.0) { 1 } else { 0 };
        let is_unknown = facts.status() == Some(Status::Unknown);
        let lost = head.number("lost").map(|time| self.moment.ago(time));
        let sentences = [
            self.times(facts),
            tenant(head).map(|tenant| tenant + "."),
            self.wait(head),
            rate.map(|rate| format!("They rose by {rate:.digits$} an hour.")),
            (head.get("held")).map(|_| "The object of a repeat keeps it open.".into()),
            is_unknown.then(|| "Recording was interrupted since, so it may still go on.".into()),
            lost.map(|ago| format!("This tenant's findings are not all kept; one was lost {ago}.")),
        ];
        Vec::from_iter(sentences.into_iter().flatten()).join(" ")
    }

    /// The `why` command for an open finding whose holders may be others by now, or are not all shown.
    fn next_command(&self, facts: &Facts) -> Option<String> {
        let is_elsewhere = matches!(
            facts.basis,
            Some(Basis::Provider | Basis::Client | Basis::Events)
        );
        let object = Object::named_by(facts.finding.category, facts.head);
        let serial = facts
            .head
            .number::<u64>("awaited")
            .or(facts.head.number("held"));
        let name = match (serial, object.label()) {
            (None, label) if label.len() <= LONGEST_LABEL && for_shell(&label) == label => label,
            (held, _) => format!("serial={}", held.unwrap_or(object.serial)),
        };
        let can_tell_more = (facts.kind == Some(Type::Stuck) && !is_elsewhere)
            || facts.head.get("held").is_some()
            || facts.all("omitted").next().is_some()
            || facts
                .child()
                .is_some_and(|child| child.line.get("exited").is_some());
        let is_wanted = can_tell_more && facts.status() == Some(Status::Open);
        is_wanted.then(|| self.moment.command(&format!("why {name}")))
    }

    fn write_opening(&self, page: &mut Page, facts: &Facts) -> io::Result<()> {
        let style = if facts.finding.is_resolved() {
            STRONG
        } else {
            ALARM
        };
        page.hanging(style, "", 0, &facts.headline())?;
        match self.circumstances(facts) {
            text if text.is_empty() => Ok(()),
            text => page.paragraph(&text),
        }
    }

    /// Writes only what can change after a finding is made, for one that was shown whole before.
    pub fn write_briefly(&self, out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
        let view = self.view;
        self.write_opening(&mut Page { view, out }, &Facts::of(finding))
    }

    pub fn write(&self, out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
        let (view, verbose) = (self.view, self.detail.verbose);
        let (page, facts) = (&mut Page { view, out }, &Facts::of(finding));
        self.write_opening(page, facts)?;
        page.blank()?;
        Evidence {
            facts,
            page,
            verbose,
        }
        .write()?;
        page.blank()?;
        for warning in facts
            .all("warning")
            .filter_map(|block| block.line.get("msg"))
        {
            page.hanging(ALARM, "Warning: ", 4, &format!("{}.", shown(warning)))?;
        }
        page.hanging(Style::new(), "How sure: ", 4, &advice::how_sure(facts))?;
        page.hanging(Style::new(), "What to do: ", 4, &advice::what_to_do(facts))?;
        match self.next_command(facts) {
            Some(command) => page.command("What holds it now: ", &command),
            None => Ok(()),
        }
    }

    /// Writes each finding with a blank line before it.
    pub fn write_all(&self, out: &mut dyn Write, findings: &[Finding]) -> io::Result<()> {
        findings.iter().try_for_each(|finding| {
            writeln!(out)?;
            self.write(out, finding)
        })
    }
}
