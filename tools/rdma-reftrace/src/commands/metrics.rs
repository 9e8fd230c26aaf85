// SPDX-License-Identifier: GPL-2.0

//! `metrics`. Documentation/fleet.rst lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use serde_json::json;

use super::counters::object_count;
use crate::format::block::Finding;
use crate::format::line::{lines_of, Line};
use crate::format::migration;
use crate::format::snapshot::{Capture, Part};
use crate::format::text::{decode, printable};
use crate::render::{print, print_json_list, Format};
use crate::source::file;
use crate::source::Source;

const HOOK_STATES: [&str; 6] = [
    "attached",
    "off",
    "waiting",
    "missing",
    "failed",
    "unconfirmed",
];

/// A label takes at most this many values, and then `other`.
const MAX_VALUES: usize = 64;
/// A metric has at most this many series, and then one in which every label is `other`.
const MAX_SERIES: usize = 1000;
/// Neither limit takes its label from a device that is there now.
const DEVICE: &str = "device";
const OTHER: &str = "other";

const LIVE_HELP: &str = "Live objects.";

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Replace this file atomically, and let everyone read it
    #[arg(short, long, value_name = "FILE", conflicts_with = "json", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    format: Format,
}

/// A metric whose name ends in `_total` is a counter, and any other is a gauge.
#[derive(Default)]
struct Metric {
    help: &'static str,
    labels: Vec<&'static str>,
    seen: Vec<BTreeSet<String>>,
    series: BTreeMap<Vec<String>, f64>,
}

#[derive(Default)]
struct Metrics {
    all: BTreeMap<String, Metric>,
    /// The module lists only the devices that are there, so the host bounds their number.
    devices_are_live: bool,
}

/// The encoder escapes a line feed, and leaves the other control characters as they are.
fn label_value(value: Option<&str>) -> String {
    let text = decode(value.unwrap_or(""));
    text.split('\n')
        .map(printable)
        .collect::<Vec<_>>()
        .join("\n")
}

impl Metrics {
    fn add(
        &mut self,
        name: &str,
        help: &'static str,
        labels: &[(&'static str, Option<&str>)],
        value: f64,
    ) {
        let is_bounded = |label: &str| label != DEVICE || !self.devices_are_live;
        let metric = self
            .all
            .entry(format!("rdma_reftrace_{name}"))
            .or_insert_with(|| Metric {
                help,
                labels: labels.iter().map(|label| label.0).collect(),
                seen: vec![BTreeSet::new(); labels.len()],
                ..Metric::default()
            });
        let bounded = labels
            .iter()
            .zip(&mut metric.seen)
            .map(|((label, value), seen)| {
                let value = label_value(*value);
                if seen.len() < MAX_VALUES {
                    seen.insert(value.clone());
                }
                Some(value)
                    .filter(|value| seen.contains(value) || !is_bounded(label))
                    .unwrap_or(OTHER.into())
            });
        let mut values: Vec<String> = bounded.collect();
        if metric.series.len() >= MAX_SERIES && !metric.series.contains_key(&values) {
            let values = values.iter_mut().zip(labels);
            for (value, _) in values.filter(|(_, label)| is_bounded(label.0)) {
                *value = OTHER.into();
            }
        }
        *metric.series.entry(values).or_default() += value;
    }

    fn text(&self) -> Result<String> {
        let registry = Registry::new();
        for (name, metric) in &self.all {
            let options = Opts::new(name, metric.help);
            if name.ends_with("_total") {
                let counter = CounterVec::new(options, &metric.labels)?;
                for (values, &value) in &metric.series {
                    counter.get_metric_with_label_values(values)?.inc_by(value);
                }
                registry.register(Box::new(counter))?;
            } else {
                let gauge = GaugeVec::new(options, &metric.labels)?;
                for (values, &value) in &metric.series {
                    gauge.get_metric_with_label_values(values)?.set(value);
                }
                registry.register(Box::new(gauge))?;
            }
        }
        Ok(TextEncoder::new().encode_to_string(&registry.gather())?)
    }
}

fn count(line: &Line, key: &str) -> f64 {
    line.number::<u64>(key).unwrap_or(0) as f64
}

fn add_status(metrics: &mut Metrics, capture: &Capture) {
    let all = |kind| lines_of(capture.text(Part::Status), kind);
    let version = [("version", capture.status("version").get("module"))];
    metrics.add("info", "The version of the module.", &version, 1.0);
    let bytes = count(&capture.status("memory"), "bytes");
    metrics.add(
        "memory_bytes",
        "Kernel memory that the module uses.",
        &[],
        bytes,
    );
    for line in all("category") {
        let category = [("category", line.get("name"))];
        let is_on = line.get("state") == Some("on");
        metrics.add(
            "recording",
            "1 if the category is being recorded.",
            &category,
            is_on.into(),
        );
        metrics.add(
            "events_total",
            "Events recorded.",
            &category,
            count(&line, "events"),
        );
    }
    for state in HOOK_STATES {
        let hooks = all("hook")
            .filter(|line| line.get("state") == Some(state))
            .count();
        metrics.add(
            "hooks",
            "Probes on the RDMA stack.",
            &[("state", Some(state))],
            hooks as f64,
        );
    }
    let drops = all("drop").map(|line| (line.get("reason"), count(&line, "count")));
    let missed = all("hook")
        .map(|line| count(&line, "missed"))
        .fold(0.0, |a, b| a + b);
    for (reason, drops) in drops.chain([(Some("missed_probe"), missed)]) {
        metrics.add(
            "drops_total",
            "Events that were not recorded.",
            &[("reason", reason)],
            drops,
        );
    }
}

fn add_findings(metrics: &mut Metrics, capture: &Capture) {
    let status = migration::with_finding_counts(capture);
    for line in lines_of(&status, "type") {
        let kind = [("type", line.get("name"))];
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
    for finding in Finding::parse_all(capture.text(Part::Findings)) {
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

fn add_counters(metrics: &mut Metrics, capture: &Capture) {
    // Not every category has counters, but all are in the ledger's total.
    let mut rest = count(&capture.status("memory"), "objects");
    // Release 0.1.0 lists the devices that have gone too. Those with objects choose labels first.
    let mut lines: Vec<Line> = lines_of(capture.text(Part::Counters), "stack").collect();
    let is_live = |line: &&Line| {
        line.get("name").is_some_and(|it| it.ends_with("_live")) && count(line, "value") > 0.0
    };
    let live: BTreeSet<_> = lines
        .iter()
        .filter(is_live)
        .map(|line| line.get("dev"))
        .collect();
    lines.sort_by_cached_key(|line| !live.contains(&line.get("dev")));
    for line in lines {
        let (device, owner) = ((DEVICE, line.get("dev")), ("owner", line.get("owner")));
        let name = line.get("name").unwrap_or("");
        let (name, help, detail) = match (object_count(name), name) {
            (Some((category, what)), _) => {
                let (name, help) = match what {
                    "live" => {
                        rest -= count(&line, "value");
                        ("objects", LIVE_HELP)
                    }
                    "created" => ("objects_created_total", "Objects created."),
                    _ => continue,
                };
                let labels = [("category", Some(category)), device, owner];
                metrics.add(name, help, &labels, count(&line, "value"));
                continue;
            }
            (_, "send_wrs") => (name, "Work requests posted to send queues.", Some("opcode")),
            (_, "send_bytes") => (name, "Bytes posted to send queues.", Some("opcode")),
            (_, "recv_wrs") => (name, "Work requests posted to receive queues.", None),
            (_, "recv_bytes") => (name, "Bytes posted to receive queues.", None),
            (_, "polls_with_work") => (name, "Polls of a CQ that found completions.", None),
            (_, "polls_empty") => (name, "Polls of a CQ that found none.", None),
            (_, "cq_arms") => (name, "Requests for a completion event.", None),
            (_, "cq_wakeups") => (name, "Completion events.", None),
            (_, "completion_errors") => (name, "Completions with an error.", Some("status")),
            (_, "cm_events") => (name, "Connection manager events.", Some("event")),
            _ => continue,
        };
        let mut labels = vec![device, owner];
        labels.extend(detail.map(|key| (key, line.get(key))));
        metrics.add(
            &format!("{name}_total"),
            help,
            &labels,
            count(&line, "value"),
        );
    }
    let labels = [("category", Some(OTHER)), (DEVICE, None), ("owner", None)];
    metrics.add("objects", LIVE_HELP, &labels, rest.max(0.0));
    for line in lines_of(capture.text(Part::Counters), "driver") {
        let labels = [("group", line.get("group")), ("name", line.get("name"))];
        metrics.add(
            "driver_total",
            "Drivers' own counters.",
            &labels,
            count(&line, "value"),
        );
    }
}

fn add_programs(metrics: &mut Metrics, capture: &Capture) {
    let mut cgroups: BTreeMap<Option<&str>, f64> = BTreeMap::new();
    let mut unknown = 0.0;
    for line in lines_of(capture.text(Part::Counters), "process") {
        *cgroups.entry(line.get("cgroup")).or_default() += count(&line, "value");
        unknown += count(&line, "unknown");
    }
    // The largest choose labels first.
    let mut cgroups = Vec::from_iter(cgroups);
    cgroups.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (cgroup, bytes) in cgroups {
        let help = "Memory that programs' MRs pin.";
        metrics.add("pinned_bytes", help, &[("cgroup", cgroup)], bytes);
    }
    for line in lines_of(capture.text(Part::Status), "agent") {
        metrics.add(
            "unsized_mrs",
            "MRs that pinned_bytes leaves out.",
            &[],
            unknown,
        );
        for (result, key) in [
            ("recorded", "stacks"),
            ("lost", "lost"),
            ("unreadable", "unreadable"),
            ("no_room", "no_room"),
        ] {
            let (help, labels) = ("Births that the agent saw.", [("result", Some(result))]);
            metrics.add("program_stacks_total", help, &labels, count(&line, key));
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let capture = args.source.capture(&[Part::Findings, Part::Counters])?;
    let mut metrics = Metrics {
        devices_are_live: capture.reports_gaps(),
        ..Metrics::default()
    };
    add_status(&mut metrics, &capture);
    add_findings(&mut metrics, &capture);
    add_counters(&mut metrics, &capture);
    add_programs(&mut metrics, &capture);

    if args.format.json {
        let samples = metrics.all.iter().flat_map(|(name, metric)| {
            metric.series.iter().map(move |(values, value)| {
                let labels: BTreeMap<_, _> = metric.labels.iter().zip(values).collect();
                json!({"name": name, "labels": labels, "value": value})
            })
        });
        return print_json_list("metrics", samples);
    }
    let text = metrics.text()?;
    match args.output.as_deref().and_then(file::named) {
        Some(path) => file::replace(path, 0o644, |out| out.write_all(text.as_bytes())),
        None => print(|out| out.write_all(text.as_bytes())),
    }
}
