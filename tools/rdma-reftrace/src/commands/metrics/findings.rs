// SPDX-License-Identifier: GPL-2.0

//! The metrics of findings, and which findings are worth waking somebody for.

use super::registry::{Metrics, DEVICE, SEVERITY, TYPE};
use super::{count, workload};
use crate::format::block::Finding;
use crate::format::line::{lines_of, Line};
use crate::format::migration;
use crate::format::site::demangled;
use crate::format::snapshot::{Capture, Part};
use crate::shared::finding::{Basis, Status, Type};

const RECENT_SECONDS: f64 = 30.0 * 60.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    /// The host is hung or damaged, or will hang at its next teardown. This pages.
    Critical,
    /// A fault in the kernel that can wait for the morning.
    Warning,
    /// A program's own mistake. Any user can provoke one, and it ends with the program.
    Info,
}

impl Severity {
    fn of(finding: &Finding) -> Self {
        let Some(kind) = Type::from_name(finding.kind.as_bytes()) else {
            // It is from a later release.
            return Severity::Warning;
        };
        let waits_for_events = finding.block.line.get("basis") == Some(Basis::Events.name());
        let is_of_process = culprit_process(finding).is_some();
        match kind {
            Type::Stuck if waits_for_events => Severity::Info,
            Type::Stuck | Type::Leak if !is_open(finding) => Severity::Warning,
            Type::Stuck | Type::Leak => Severity::Critical,
            // Freed memory may have been used, and the end of the object does not undo that.
            Type::FreedInUse | Type::OverPut | Type::UseAfterDestroy => Severity::Critical,
            Type::Busy | Type::Growth if is_of_process => Severity::Info,
            Type::Busy | Type::Growth | Type::Miscount => Severity::Warning,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Severity::Critical => "critical",
            Severity::Warning => "warning",
            Severity::Info => "info",
        }
    }
}

fn is_open(finding: &Finding) -> bool {
    !finding.is_resolved() && finding.block.line.get("status") != Some(Status::Unknown.name())
}

/// The line that has the pid and the cgroup of the culprit, if that is a process.
fn culprit_process<'a>(finding: &Finding<'a>) -> Option<Line<'a>> {
    let head = finding.block.line;
    let is_culprit = |line: &Line| {
        let is_blamed = line
            .get("owner")
            .is_some_and(|owner| head.get("blame") == Some(owner));
        line.get("pid").is_some() && (*line == head || is_blamed)
    };
    finding.block.lines().into_iter().find(is_culprit)
}

/// The metrics that say where a finding is and whom it blames. They cover the findings that the
/// module has kept.
fn add_culprits(metrics: &mut Metrics, findings: &[Finding], now: f64) {
    // The most urgent come first, so a tenant with many names cannot take their labels.
    let mut findings = Vec::from_iter(
        findings
            .iter()
            .map(|finding| (Severity::of(finding), finding)),
    );
    findings.sort_by_key(|(severity, finding)| (*severity, finding.is_resolved()));
    for (severity, finding) in findings {
        let line = finding.block.line;
        let cgroup = culprit_process(finding).and_then(|process| process.get("cgroup"));
        let workload = cgroup.map(workload);
        let function = line.get("blame_function").map(demangled);
        let labels = [
            (TYPE, Some(finding.kind)),
            (SEVERITY, Some(severity.name())),
            ("category", Some(finding.category)),
            (DEVICE, line.get("dev")),
            ("culprit", line.get("blame")),
            ("function", function.as_deref()),
            ("workload", workload.as_deref()),
        ];
        let is_open = is_open(finding);
        let help = "Findings whose fault goes on, by device and culprit.";
        metrics.add("culprit_findings_open", help, &labels, is_open.into());
        let last = line.number("last").or(line.number("time")).unwrap_or(now);
        let is_recent = now - last < RECENT_SECONDS;
        let help = "Findings made or repeated in the last 30 minutes, by device and culprit.";
        metrics.add("culprit_findings_recent", help, &labels, is_recent.into());
        if let Some(rate) = line.number("per_hour").filter(|_| is_open) {
            let help = "The rate of open growth findings, by device and culprit.";
            metrics.add("culprit_growth_per_hour", help, &labels, rate);
        }
    }
}

pub fn add_findings(metrics: &mut Metrics, capture: &Capture) {
    let status = migration::with_finding_counts(capture);
    for line in lines_of(&status, "type") {
        let kind = [(TYPE, line.get("name"))];
        for (name, help, key) in [
            ("findings_total", "Findings, with their repeats.", "total"),
            ("findings_open", "Findings whose fault goes on.", "open"),
            (
                "findings_unknown",
                "Findings whose objects are no longer followed.",
                "unknown",
            ),
        ] {
            metrics.add(name, help, &kind, count(&line, key));
        }
    }
    let findings = Finding::parse_all(capture.text(Part::Findings));
    add_culprits(metrics, &findings, capture.now());
    for finding in findings {
        let line = finding.block.line;
        if let Some(rate) = line.number("per_hour").filter(|_| !finding.is_resolved()) {
            let labels = [
                ("category", Some(finding.category)),
                ("owner", line.get("blame")),
                ("function", line.get("blame_function")),
            ];
            let help = "How fast the objects or references of an open growth finding rise.";
            metrics.add("growth_per_hour", help, &labels, rate);
        }
    }
    let overdue = lines_of(&status, "waits").map(|line| count(&line, "overdue"));
    let overdue = overdue.fold(0.0, |a, b| a + b);
    metrics.add(
        "stuck_teardowns",
        "Teardowns that are stuck now.",
        &[],
        overdue,
    );
}
