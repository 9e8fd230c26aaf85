// SPDX-License-Identifier: GPL-2.0

//! Makes a host of any size, by adding objects, events and findings to a real guest's snapshot.

use std::fmt::{Display, Write};
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;

use rdma_reftrace::format::snapshot::{Capture, Part};

const REAL: &str = include_str!("../../tests/data/release-0.2.0.snap");

/// Above the serials, ids and stacks of the real snapshot.
const FIRST: u64 = 100;

const PROCESSES: u64 = 64;
const STACKS: u64 = 500;

/// The default of `max_findings`.
const FINDINGS: usize = 128;

pub fn real() -> Capture {
    Capture::read(REAL.as_bytes(), &Part::ALL).unwrap()
}

pub fn add(capture: &mut Capture, part: Part, line: impl Display) {
    writeln!(capture.0.entry(part).or_default(), "{line}").unwrap();
}

pub fn save(capture: &Capture, path: &Path) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    capture.write(&mut file).unwrap();
}

/// Connections of five objects each, with lines as long as real ones. Each QP has a holder, and one
/// object in five still has its birth in history.
fn add_objects(capture: &mut Capture, count: u64) {
    for index in 0..count {
        let (serial, id) = (FIRST + index, FIRST + index / 5);
        let pd = serial - index % 5;
        let (category, parents) = match index % 5 {
            0 => ("pd", String::new()),
            1 => ("cq", String::new()),
            2 => ("qp", format!(" parents={pd},{}", pd + 1)),
            3 => ("mr", format!(" length=65536 pinned=65536 parents={pd}")),
            _ => ("ah", format!(" parents={pd}")),
        };
        let (pid, stack) = (1000 + id % PROCESSES, FIRST + index % STACKS);
        let name = format!("dev=rxe0 id={id} serial={serial}");
        let born = format!("29.{index:09}");
        let site = format!("ib_uverbs_create_{category}+0x1c4/0x2d0 [ib_uverbs]");
        let object = format!(
            "{category} {name} owner=trainer pid={pid} \
             cgroup=/system.slice/slurmstepd.scope/job_{pid}/step_0 netns=4026531833 dev_index=0 \
             born={born} age=0.310 balance=exact{parents} stack={stack} at {site}"
        );
        add(capture, Part::Objects, object);
        if category == "qp" {
            let claim = "count=1 claim=exact age=1.000 gets=9 at queue_get+0x3c/0x90 [my_ulp]";
            add(
                capture,
                Part::Holders,
                format!("qp serial={serial} {claim}"),
            );
            let task = format!("cpu=0 task=trainer pid={pid} seq={id}");
            add(
                capture,
                Part::History,
                format!("{born} qp create {name} {task} at {site}"),
            );
        }
    }
}

fn add_stacks(capture: &mut Capture) {
    for id in FIRST..FIRST + STACKS {
        add(capture, Part::Stacks, format!("stack id={id}"));
        for depth in 0..16 {
            let function = id >> (depth / 2);
            let frame = format!("level_{depth}_{function}+0x10/0x80 [my_ulp]");
            add(capture, Part::Stacks, format!("  at {frame}"));
        }
    }
}

/// Repeats the real findings under new numbers.
fn repeat_findings(capture: &mut Capture, count: usize) {
    let real = format!(
        "\n{}",
        capture.0.remove(&Part::Findings).unwrap().trim_end()
    );
    let findings = real.split("\nfinding ").skip(1).cycle().take(count);
    for (number, finding) in (1..).zip(findings) {
        let (_, rest) = finding.split_once(':').unwrap();
        add(capture, Part::Findings, format!("finding {number}:{rest}"));
    }
}

fn host(objects: u64) -> Capture {
    let mut capture = real();
    add_objects(&mut capture, objects);
    add_stacks(&mut capture);
    repeat_findings(&mut capture, FINDINGS.min(objects as usize / 100));
    capture
}

/// Writes the snapshots `earlier` and `now`, and `debug`, which stands in for debugfs.
pub fn write(dir: &Path, objects: u64) {
    save(&host(objects - objects / 100), &dir.join("earlier"));
    let now = host(objects);
    save(&now, &dir.join("now"));
    for (part, text) in &now.0 {
        let path = dir.join("debug/rdma_reftrace").join(part.name());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}
