// SPDX-License-Identifier: GPL-2.0

//! What the module could not see. Silence about that is no clean bill of health.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::growth::dropped;
use crate::format::block::Finding;
use crate::format::line::Line;
use crate::format::migration::is_optional_in_release_0_2;
use crate::format::snapshot::{Capture, Part};

/// The reasons whose sentence is about one run, and so needs no list of categories.
const OF_A_RUN: [&str; 8] = [
    "cgroup",
    "escaped",
    "lingering",
    "missed",
    "nothing_checked",
    "stacks",
    "terminated",
    "totals",
];

/// One thing that could not be seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Blindness {
    /// `None` if it concerns them all.
    pub category: Option<String>,
    /// One of the words that [`explain`] knows, or the reason of a drop.
    pub reason: String,
    /// It keeps the command from saying that all is well.
    pub decisive: bool,
}

impl Blindness {
    pub fn of_all(reason: &str, decisive: bool) -> Self {
        Blindness {
            category: None,
            reason: reason.into(),
            decisive,
        }
    }
}

/// The reason of a category's last gap, if that was at `time` or later.
pub fn gap_since<'a>(category: &Line<'a>, time: f64) -> Option<&'a str> {
    let is_recent = category.number::<f64>("gap").is_some_and(|gap| gap >= time);
    category.get("gap_reason").filter(|_| is_recent)
}

/// The categories in `filter` that are not on in one of `captures`, or that have a `gap`.
///
/// A category that is off by default keeps a command from giving its verdict only if the user asked
/// for no default category, as with `--category rxe`.
pub fn by_category<'a>(
    captures: &[&'a Capture],
    filter: &dyn Fn(&str) -> bool,
    gap: impl Fn(&Line<'a>) -> Option<&'a str>,
) -> Vec<Blindness> {
    let lines: Vec<_> = captures
        .iter()
        .flat_map(|capture| capture.categories())
        .collect();
    let lines_for = |name: &'a str| {
        lines
            .iter()
            .filter(move |(other, _)| *other == name)
            .map(|(_, line)| line)
    };
    let mut names = Vec::new();
    for &(name, _) in &lines {
        if filter(name) && !names.contains(&name) {
            names.push(name);
        }
    }
    let is_default = |name| {
        let was_optional = |capture: &&Capture| is_optional_in_release_0_2(capture, name);
        !captures.iter().any(was_optional)
            && lines_for(name).all(|line| line.get("optional").is_none())
    };
    let has_default = names.iter().any(|name| is_default(name));
    let reason = |line: &Line<'a>| match line.get("state") {
        Some("on") => gap(line),
        Some("unavailable") => Some("unavailable"),
        _ => Some("off"),
    };
    let blindness = |name| {
        let reason = lines_for(name).find_map(reason)?;
        let decisive = is_default(name) || !has_default;
        let is_used = lines_for(name).any(|line| line.get("state") == Some("on"));
        (decisive || is_used).then(|| Blindness {
            category: Some(name.into()),
            reason: reason.into(),
            decisive,
        })
    };
    names.into_iter().filter_map(blindness).collect()
}

/// Teardowns from before the module was loaded that may yet turn out to be stuck.
fn older_waits(capture: &Capture) -> Option<Blindness> {
    let count = capture.status("waits").number::<u64>("older");
    (count > Some(0)).then(|| Blindness::of_all("older_waits", true))
}

/// Whether something that should be seen could not be at the moment of `capture`.
pub fn is_blind_now(capture: &Capture, filter: &dyn Fn(&str) -> bool) -> bool {
    let blind = by_category(&[capture], filter, |line| gap_since(line, capture.now()));
    blind.iter().any(|blindness| blindness.decisive) || older_waits(capture).is_some()
}

/// What could not be seen at some time since the module was loaded.
pub fn so_far(capture: &Capture, filter: &dyn Fn(&str) -> bool) -> Vec<Blindness> {
    let mut blind = by_category(&[capture], filter, |line| gap_since(line, 0.0));
    blind.extend(older_waits(capture));
    if !capture.reports_gaps() && dropped(capture) > 0 {
        blind.push(Blindness::of_all("dropped", true));
    }
    blind
}

/// What could not be seen between two captures.
pub fn between(before: &Capture, after: &Capture, filter: &dyn Fn(&str) -> bool) -> Vec<Blindness> {
    if !before.same_load(after) {
        return vec![Blindness::of_all("reloaded", true)];
    }
    let start = before.now().min(after.now());
    let mut blind = by_category(&[before, after], filter, |line| gap_since(line, start));
    if !after.reports_gaps() && dropped(after) != dropped(before) {
        blind.push(Blindness::of_all("dropped", true));
    }
    let has_lost = |line: &Line| line.number::<f64>("lost").is_some_and(|lost| lost >= start);
    let findings = Finding::parse_all(after.text(Part::Findings));
    if has_lost(&after.status("findings"))
        || findings.iter().any(|finding| has_lost(&finding.block.line))
    {
        blind.push(Blindness::of_all("lost_findings", true));
    }
    blind
}

/// One sentence for each reason.
pub fn explain(blind: &[Blindness]) -> impl Iterator<Item = String> + '_ {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for blindness in blind {
        let what = blindness.category.as_deref().unwrap_or("everything");
        by_reason.entry(&blindness.reason).or_default().push(what);
    }
    by_reason.into_iter().map(|(reason, names)| {
        let cause = match reason {
            "off" => "recording was off, or its probes started over; see debug_mask".into(),
            "unavailable" => "unavailable on this kernel; see `rdma-reftrace status`".into(),
            "object_pool" => "events were dropped (object_pool); raise max_objects".into(),
            "reloaded" => "the module was loaded again in between".into(),
            "lost_findings" => "some findings were cleared, or had no room".into(),
            "older_waits" => "a teardown was under way when the module was loaded, and counts as \
                              stuck if it lasts for stuck_secs; ask again then"
                .into(),
            "reclaims" => "the list of what the kernel cleaned up may lack some; see \
                           `rdma-reftrace status`"
                .into(),
            "programs" => "the programs were not followed, so their stacks are missing".into(),
            "stacks" => "some objects have no stack, so --suppressions and --site cannot judge \
                         them; raise --buffer-kb or --stack-kb"
                .into(),
            "missed" => "the module missed some of the command's calls or objects; see \
                         `rdma-reftrace status`"
                .into(),
            "totals" => "the objects that were born do not add up to those that were destroyed, \
                         reclaimed or left"
                .into(),
            "escaped" => "a process was orphaned in another PID namespace, and made objects \
                          there; name its cgroup with --cgroup"
                .into(),
            "cgroup" => "no cgroup fits --cgroup; check its spelling".into(),
            "nothing_checked" => "no object was checked; if another process starts the job, name \
                                  its cgroup with --cgroup, and check the spelling of any filter"
                .into(),
            "lingering" => "some of the command's processes still run; wait for them in the \
                            command, or raise --settle"
                .into(),
            "terminated" => "a signal stopped the run, so this is the report so far".into(),
            "dropped" => "events were dropped".into(),
            reason => format!("events were dropped ({reason})"),
        };
        match OF_A_RUN.contains(&reason) {
            true => cause,
            false => format!("could not see {}: {cause}", names.join(", ")),
        }
    })
}
