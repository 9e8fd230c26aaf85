// SPDX-License-Identifier: GPL-2.0

//! What the module could not see. Silence about that is no clean bill of health.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::format::block::Finding;
use crate::format::line::{lines_of, Line};
use crate::format::snapshot::{Capture, Part};
use crate::growth::dropped;
use crate::ledger::CATEGORIES;

/// These are off unless somebody asks for them.
const OPTIONAL: [&str; 2] = ["rxe", "counters"];

/// Release 0.1.0 lacked these, so a `debug_mask` that was complete then may leave them off.
const NEWER: [&str; 3] = ["mad", "mcast", "vendor"];

/// One thing that could not be seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Blindness {
    /// `None` if it concerns them all.
    pub category: Option<String>,
    /// `off`, `unavailable`, `reloaded`, `dropped`, `lost_findings`, `reclaims`, `programs`, or
    /// the reason of a drop.
    pub reason: String,
    /// It keeps the command from saying that all is well.
    pub decisive: bool,
}

impl Blindness {
    /// `run` may have missed something that the kernel cleaned up.
    pub fn of_reclaims(decisive: bool) -> Self {
        Blindness {
            decisive,
            ..Self::of_all("reclaims")
        }
    }

    /// `run` could not follow its command's programs at all.
    pub fn of_programs() -> Self {
        Blindness {
            decisive: false,
            ..Self::of_all("programs")
        }
    }

    fn of_all(reason: &str) -> Self {
        Blindness {
            category: None,
            reason: reason.into(),
            decisive: true,
        }
    }
}

fn categories(capture: &Capture) -> impl Iterator<Item = (&str, Line<'_>)> {
    let lines = lines_of(capture.text(Part::Status), "category");
    lines.filter_map(|line| Some((line.get("name")?, line)))
}

/// Why a category has been blind at some time since `time`, if it has.
fn reason<'a>(line: &Line<'a>, time: f64) -> Option<&'a str> {
    match line.get("state") {
        Some("on") => {
            let is_recent = line.number::<f64>("gap").is_some_and(|gap| gap >= time);
            line.get("gap_reason").filter(|_| is_recent)
        }
        Some("unavailable") => Some("unavailable"),
        _ => Some("off"),
    }
}

/// The categories in `filter` that are not on in one of `captures`, or have had a gap since `time`.
fn by_category(captures: &[&Capture], time: f64, filter: &dyn Fn(&str) -> bool) -> Vec<Blindness> {
    let is_optional = |name: &str| OPTIONAL.contains(&name);
    let has_default = CATEGORIES
        .iter()
        .any(|name| filter(name) && !is_optional(name) && !NEWER.contains(name));
    let lines: Vec<_> = captures.iter().flat_map(|it| categories(it)).collect();
    let blindness = |name: &str| {
        let its = lines.iter().filter(|it| it.0 == name).map(|it| it.1);
        let is_wanted = its.clone().any(|line| line.get("state") != Some("off"));
        let is_expected = !is_optional(name) && (is_wanted || !NEWER.contains(&name));
        let decisive = is_expected || !has_default;
        let is_used = its.clone().any(|line| line.get("state") == Some("on"));
        let reason = its.clone().find_map(|line| reason(&line, time))?;
        (filter(name) && (decisive || is_used)).then(|| Blindness {
            category: Some(name.into()),
            reason: reason.into(),
            decisive,
        })
    };
    CATEGORIES.into_iter().filter_map(blindness).collect()
}

/// What could not be seen at some time since the module was loaded.
pub fn so_far(capture: &Capture, filter: &dyn Fn(&str) -> bool) -> Vec<Blindness> {
    let mut blind = by_category(&[capture], 0.0, filter);
    if !capture.reports_gaps() && dropped(capture) > 0 {
        blind.push(Blindness::of_all("dropped"));
    }
    blind
}

/// What could not be seen between two captures. `is_neighbour` says whether a finding is from a
/// cgroup whose lost findings matter.
pub fn between(
    before: &Capture,
    after: &Capture,
    filter: &dyn Fn(&str) -> bool,
    is_neighbour: impl Fn(&Finding) -> bool,
) -> Vec<Blindness> {
    if !before.same_load(after) {
        return vec![Blindness::of_all("reloaded")];
    }
    let start = before.now().min(after.now());
    let mut blind = by_category(&[before, after], start, filter);
    if !after.reports_gaps() && dropped(after) != dropped(before) {
        blind.push(Blindness::of_all("dropped"));
    }
    let has_lost = |line: &Line| line.number::<f64>("lost").is_some_and(|lost| lost >= start);
    let findings = Finding::parse_all(after.text(Part::Findings));
    if has_lost(&after.status("findings"))
        || findings
            .iter()
            .any(|it| has_lost(&it.block.line) && is_neighbour(it))
    {
        blind.push(Blindness::of_all("lost_findings"));
    }
    blind
}

/// One sentence for each reason.
pub fn explain(blind: &[Blindness]) -> impl Iterator<Item = String> + '_ {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for it in blind {
        let what = it.category.as_deref().unwrap_or("everything");
        by_reason.entry(&it.reason).or_default().push(what);
    }
    by_reason.into_iter().map(|(reason, names)| {
        let cause = match reason {
            "off" => "recording was off, or its probes started over; see debug_mask".into(),
            "unavailable" => "unavailable on this kernel; see `rdma-reftrace status`".into(),
            "object_pool" => "events were dropped (object_pool); raise max_objects".into(),
            "reloaded" => "the module was loaded again in between".into(),
            "lost_findings" => "some findings were cleared, or had no room".into(),
            "reclaims" => "the list of what the kernel cleaned up may lack some; raise \
                           --buffer-kb, and see `rdma-reftrace status`"
                .into(),
            "programs" => "the programs were not followed, so their stacks and what the kernel \
                           cleaned up are missing"
                .into(),
            "dropped" => "events were dropped".into(),
            reason => format!("events were dropped ({reason})"),
        };
        format!("could not see {}: {cause}", names.join(", "))
    })
}
