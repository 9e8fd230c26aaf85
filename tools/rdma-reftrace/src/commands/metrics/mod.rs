// SPDX-License-Identifier: GPL-2.0

//! `metrics`. Documentation/fleet.rst lists them.

mod findings;
mod registry;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;

use self::findings::add_findings;
use self::registry::{Metrics, DEVICE, OTHER};
use super::counters::object_count;
use crate::analysis::blind;
use crate::format::line::{lines_of, Line};
use crate::format::snapshot::{Capture, Part};
use crate::model::job::Job;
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

fn count(line: &Line, key: &str) -> f64 {
    line.number::<u64>(key).unwrap_or(0) as f64
}

/// The label for a cgroup's job, or else its path. Prometheus has its own use for the label `job`.
fn workload(cgroup: &str) -> String {
    Job::of(cgroup).map_or(cgroup.into(), |job| job.to_string())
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
    let gap_now = |line: &_| blind::gap_since(line, capture.now());
    for blindness in blind::by_category(&[capture], &|_| true, gap_now) {
        if blindness.decisive {
            let labels = [
                ("category", blindness.category.as_deref()),
                ("reason", Some(blindness.reason.as_str())),
            ];
            let help = "1 for a category that is recorded by default, and cannot be seen now.";
            metrics.add("blind", help, &labels, 1.0);
        }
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

fn add_counters(metrics: &mut Metrics, capture: &Capture) {
    // Not every category has counters, but all are in the ledger's total.
    let mut rest = count(&capture.status("memory"), "objects");
    // Release 0.1.0 lists the devices that have gone too. Those with objects choose labels first.
    let mut lines: Vec<Line> = lines_of(capture.text(Part::Counters), "stack").collect();
    let is_live = |line: &&Line| {
        line.get("name").is_some_and(|name| name.ends_with("_live")) && count(line, "value") > 0.0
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

/// The bytes that processes pin, added up by a name for their cgroups. The largest come first, and
/// so keep their labels.
fn pinned_by(capture: &Capture, name: fn(&str) -> String) -> Vec<(String, f64)> {
    let mut sums: BTreeMap<String, f64> = BTreeMap::new();
    for line in lines_of(capture.text(Part::Counters), "process") {
        let name = name(line.get("cgroup").unwrap_or(""));
        *sums.entry(name).or_default() += count(&line, "value");
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums
}

fn add_programs(metrics: &mut Metrics, capture: &Capture) {
    for (cgroup, bytes) in pinned_by(capture, str::to_owned) {
        let help = "Memory that programs' MRs pin.";
        metrics.add("pinned_bytes", help, &[("cgroup", Some(&cgroup))], bytes);
    }
    for (name, bytes) in pinned_by(capture, workload) {
        let help = "Memory that the MRs of a Slurm job, a pod, a container or another cgroup pin.";
        let labels = [("workload", Some(name.as_str()))];
        metrics.add("workload_pinned_bytes", help, &labels, bytes);
    }
    let processes = lines_of(capture.text(Part::Counters), "process");
    let unknown = processes.fold(0.0, |sum, line| sum + count(&line, "unknown"));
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
    let mut metrics = Metrics::new(capture.reports_gaps());
    add_status(&mut metrics, &capture);
    add_findings(&mut metrics, &capture);
    add_counters(&mut metrics, &capture);
    add_programs(&mut metrics, &capture);

    if args.format.json {
        return print_json_list("metrics", metrics.samples());
    }
    let text = metrics.text()?;
    match args.output.as_deref().and_then(file::named) {
        Some(path) => file::replace(path, 0o644, |out| out.write_all(text.as_bytes())),
        None => print(|out| out.write_all(text.as_bytes())),
    }
}
