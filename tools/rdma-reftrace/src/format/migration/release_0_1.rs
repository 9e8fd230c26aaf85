// SPDX-License-Identifier: GPL-2.0

//! What the files of release 0.1.0 did not say, worked out from what they did say.

use std::borrow::Cow;
use std::iter::successors;

use crate::format::block::{Block, Finding};
use crate::format::line::Line;
use crate::format::snapshot::{Capture, Part};

const TYPES_IN_RELEASE_0_1: &str =
    "busy freed-in-use leak over-put use-after-destroy miscount stuck";

/// Whether a finding's first line tells of a wait that has ended. Release 0.1.0 did not print
/// `status=`, so no other finding of it can be known to be resolved.
pub fn has_ended_in_release_0_1(finding: &Line) -> bool {
    finding.get("state") == Some("ended")
}

/// Text that has the `type` and `waits` lines of `status`. Release 0.1.0 did not print them.
pub fn with_finding_counts(capture: &Capture) -> Cow<'_, str> {
    if capture.reports_gaps() {
        return capture.text(Part::Status).into();
    }
    let findings = Finding::parse_all(capture.text(Part::Findings));
    let times = |kind: &str| {
        let of_kind = findings.iter().filter(|it| it.kind == kind);
        of_kind
            .map(Finding::occurrences)
            .fold(0, u64::saturating_add)
    };
    let is_waiting = |it: &&Finding| it.block.line.get("state") == Some("waiting");
    let waiting = findings.iter().filter(is_waiting).count();

    // It made room for a process's refusal by forgetting the oldest one.
    let totals = capture.status("findings");
    let number = |key| totals.number(key).unwrap_or(0u64);
    let forgotten = number("total").saturating_sub(number("stored"));
    let refusals = totals
        .number("refusals")
        .unwrap_or(times("busy").saturating_add(forgotten));

    let lines = TYPES_IN_RELEASE_0_1.split(' ').map(|kind| match kind {
        "busy" => format!("type name=busy total={refusals}\n"),
        "stuck" => format!("type name=stuck total={} open={waiting}\n", times(kind)),
        _ => format!("type name={kind} total={}\n", times(kind)),
    });
    lines
        .chain([format!("waits overdue={waiting}\n")])
        .collect()
}

/// The `blame_site` of a finding from release 0.1.0, which did not print that field.
///
/// That release blamed the end of the first chain of indented lines, with two exceptions.
pub fn blame_site_in_release_0_1<'a>(finding: &Block<'a>) -> Option<&'a str> {
    let has_site = |block: &&Block| !block.is_frame() && block.line.site.is_some();
    let chain = successors(Some(finding), |block| block.under.iter().find(has_site));
    let last = chain.last()?.line;

    // A module that unloads is blamed for its object, at its birth site, whoever else holds it.
    let suspect = last.get("owner").or(last.module());
    if finding.line.get("when") == Some("unload") && suspect != finding.line.get("blame") {
        let mut lines = finding.under.iter().map(|block| block.line);
        return lines.find(|line| line.word(0) == "object")?.site;
    }
    // A site whose gets all have their puts is listed, but is not at fault.
    last.site.filter(|_| last.get("unpaired") != Some("0"))
}

/// The `basis` of a finding from release 0.1.0, which did not print that field.
pub fn basis_in_release_0_1(finding: &Finding) -> &'static str {
    let is_blamed = |line: &Line| line.site == Some(&finding.blame_site);
    let lines = finding.block.lines();
    let blamed = lines
        .iter()
        .find(|line| !line.head.is_empty() && is_blamed(line));
    match (
        finding.kind,
        blamed.map(|line| (line.word(0), line.get("claim"))),
    ) {
        ("over-put" | "use-after-destroy", _) => "caller",
        (_, Some(("held-by", _))) => "child",
        (_, Some(("held-at", Some("exact")))) => "exact",
        (_, Some(("held-at", _))) => "order",
        ("stuck", _) | (_, None) => "none",
        (_, Some(_)) => "maker",
    }
}
