// SPDX-License-Identifier: GPL-2.0

//! `diff`, and the report that `run` shares with it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueHint;
use serde_json::{json, Value};

use super::group::{Groups, Key, Order};
use super::Outcome;
use crate::analysis::blind;
use crate::analysis::filter::Filter;
use crate::analysis::growth::{self, Change, Growth, Selection};
use crate::analysis::pinned::growth_text;
use crate::format::block::Finding;
use crate::format::snapshot::{Capture, Part};
use crate::format::text::{decode, shown};
use crate::model::ledger::{Object, Stacks};
use crate::render::finding::{Detail, Prose};
use crate::render::moment::Moment;
use crate::render::{note, print, print_json, units, SiteFormat, View};
use crate::source::{load, Live};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The earlier snapshot
    #[arg(value_hint = ValueHint::FilePath)]
    a: PathBuf,
    /// The later one; by default, the live kernel
    #[arg(value_hint = ValueHint::FilePath)]
    b: Option<PathBuf>,
    /// Add up the objects by this, and not by where they were born; the exit status stays the same
    #[arg(short, long, value_name = "KEY", ignore_case = true)]
    group_by: Option<Key>,
    #[command(flatten)]
    live: Live,
    #[command(flatten)]
    report: Report,
}

#[derive(clap::Args, Debug)]
pub struct Report {
    /// Show a birth stack for each site that grew
    #[arg(short, long)]
    pub stacks: bool,
    /// Which growth to put first
    #[arg(
        long,
        value_name = "ORDER",
        ignore_case = true,
        default_value = "count"
    )]
    pub sort: Order,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub output: SiteFormat,
    #[command(flatten)]
    pub filter: Filter,
}

/// The user's filter, at the time of the later capture.
pub struct Filtered<'f>(pub &'f Filter, pub f64);

impl Selection for Filtered<'_> {
    fn object(&self, object: &Object) -> bool {
        self.0.accepts_object(object)
    }

    fn finding(&self, finding: &Finding) -> bool {
        self.0.accepts_finding(finding, self.1)
    }

    fn category(&self, name: &str) -> bool {
        self.0.scope.categories.accept(name)
    }
}

fn outcome(growth: &Growth) -> Outcome {
    Outcome::judge(growth.is_suspect(), &growth.blind)
}

fn counts(change: &Change) -> [String; 3] {
    [
        format!("{:+}", change.growth()),
        change.before.to_string(),
        change.after.to_string(),
    ]
}

fn kind(object: &Object) -> String {
    match object.type_name() {
        Some(name) => format!("{}/{}", object.category, shown(name)),
        None if object.is_pooled() => "cq (pooled)".into(),
        None => shown(object.category).into(),
    }
}

/// Names each stack by its first frame. Where stacks begin alike, as they do in a helper, each
/// also gets the frame at which it parts from the most similar one.
pub fn short_stacks<S: AsRef<str> + Ord>(view: &View, stacks: &[&[S]]) -> Vec<String> {
    let mut sorted = stacks.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    let shared = |a: &[S], b: &[S]| a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let name = |frames: &&[S]| {
        let at = sorted.partition_point(|it| it < frames);
        let neighbours = [at.wrapping_sub(1), at + 1].map(|index| sorted.get(index));
        let parting = neighbours
            .iter()
            .flatten()
            .map(|it| shared(it, frames))
            .max();
        let site = |index: usize| Some(view.brief(frames.get(index)?.as_ref()));
        match (site(0), parting.filter(|&index| index > 0).and_then(site)) {
            (Some(first), Some(caller)) => format!("{first}, from {caller}"),
            (first, _) => first.unwrap_or_default(),
        }
    };
    stacks.iter().map(name).collect()
}

fn cell(value: Option<&str>) -> String {
    shown(value.unwrap_or("-")).into_owned()
}

fn write_objects(view: &View, out: &mut impl Write, changes: &[&Change]) -> io::Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let stacks: Vec<&[&str]> = changes.iter().map(|it| it.frames.as_slice()).collect();
    let places = short_stacks(view, &stacks);
    let rows = changes.iter().zip(&places).map(|(change, place)| {
        let ([growth, before, after], object) = (counts(change), &change.object);
        let place = match place.is_empty() {
            true => view.site(change.site),
            false => place.clone(),
        };
        let bytes = growth_text(change.pinned_growth());
        let (dev, owner) = (cell(object.dev), cell(object.owner));
        [
            growth,
            before,
            after,
            bytes,
            kind(object),
            dev,
            owner,
            place,
        ]
    });
    let has_bytes = |it: &&Change| it.pinned_before.bytes > 0 || it.pinned_after.bytes > 0;
    let bytes = if changes.iter().any(has_bytes) {
        ">BYTES"
    } else {
        ""
    };
    let headings = [
        ">GROWTH", ">BEFORE", ">AFTER", bytes, "OBJECTS", "DEVICE", "OWNER", "BORN AT",
    ];
    view.write_table(out, headings, rows)
}

fn write_references(view: &View, out: &mut impl Write, growth: &Growth) -> io::Result<()> {
    if !growth.references.is_empty() {
        if !growth.objects.is_empty() {
            writeln!(out)?;
        }
        let rows = growth.references.iter().map(|change| {
            let ([growth, before, after], object) = (counts(change), &change.object);
            [
                growth,
                before,
                after,
                kind(object),
                cell(object.dev),
                view.site(change.site),
            ]
        });
        let headings = [
            ">GROWTH",
            ">BEFORE",
            ">AFTER",
            "REFERENCES ON",
            "DEVICE",
            "TAKEN AT",
        ];
        view.write_table(out, headings, rows)?;
    }
    Ok(())
}

/// What a command adds to the report.
pub struct Extra<'a> {
    /// Fields for the JSON.
    pub json: Value,
    /// A table in place of that of the objects.
    pub objects: Option<Vec<u8>>,
    /// Text to go before the rest.
    pub preface: Vec<u8>,
    /// Text to go after the rest, before the verdict.
    pub summary: String,
    pub outcome: Outcome,
    /// What to say if nothing was found.
    pub clean: &'a str,
    /// The snapshot that the later capture was read from.
    pub snapshot: Option<&'a Path>,
    /// The numbers of the findings that have been printed whole already.
    pub printed: &'a HashSet<u64>,
}

impl Report {
    pub fn prose<'a>(
        &self,
        view: &'a View,
        capture: &Capture,
        snapshot: Option<&'a Path>,
    ) -> Prose<'a> {
        Prose {
            view,
            moment: Moment::of(capture, snapshot),
            detail: self.detail,
        }
    }

    pub fn print(&self, view: &View, growth: &Growth, after: &Capture, extra: Extra) -> Result<()> {
        if growth.dropped > 0 {
            let dropped = units::counted(growth.dropped, "event");
            note(format!(
                "the module dropped {dropped} meanwhile, so this may be incomplete"
            ));
        }
        if growth.unstored_findings > 0 {
            let findings = units::counted(growth.unstored_findings, "new finding");
            note(format!(
                "the module had no room for {findings}; see the kernel log"
            ));
        }
        blind::explain(&growth.blind).for_each(note);
        let stacks = Stacks::new(after.text(Part::Stacks));
        let frames = |change: &Change| match self.stacks && change.has_grown() {
            true => stacks.of(&change.object.line),
            false => Vec::new(),
        };
        let mut changes: Vec<&Change> = growth.objects.iter().collect();
        if self.sort == Order::Bytes {
            changes.sort_by_key(|change| Reverse(change.pinned_growth().unwrap_or(0)));
        }
        if !self.output.format.json {
            return print(|out| {
                out.write_all(&extra.preface)?;
                match &extra.objects {
                    Some(table) => out.write_all(table)?,
                    None => write_objects(view, out, &changes)?,
                }
                write_references(view, out, growth)?;
                for change in changes.iter().filter(|change| !frames(change).is_empty()) {
                    writeln!(out, "\n{} was born", change.object.label())?;
                    view.write_frames(out, "  ", &frames(change))?;
                }
                let prose = self.prose(view, after, extra.snapshot);
                for finding in &growth.findings {
                    writeln!(out)?;
                    match extra.printed.contains(&finding.number) {
                        true => prose.write_briefly(out, finding)?,
                        false => prose.write(out, finding)?,
                    }
                }
                if !growth.findings.is_empty() && !extra.summary.is_empty() {
                    writeln!(out)?;
                }
                out.write_all(extra.summary.as_bytes())?;
                match extra.outcome {
                    Outcome::Found => Ok(()),
                    Outcome::Clean => writeln!(out, "{}", extra.clean),
                    Outcome::Blind => writeln!(out, "no verdict: not everything could be seen"),
                }
            });
        }
        let reference = |change: &Change| {
            json!({
                "category": change.object.category,
                "dev": change.object.dev.map(decode),
                "owner": change.object.owner.map(decode),
                "site": view.site_json(change.site),
                "before": change.before,
                "after": change.after,
                "growth": i64::try_from(change.growth()).ok(),
                "example": change.object.label(),
            })
        };
        let object = |change: &Change| {
            let mut value = reference(change);
            value["pooled"] = change.object.is_pooled().into();
            value["frames"] = view.frames_json(&frames(change));
            value["stack"] = view.frames_json(&change.frames);
            value["pinned"] = json!(change.pinned_after);
            value["pinned_growth"] = change.pinned_growth().into();
            value
        };
        let mut extra = extra.json;
        extra["objects"] = changes.into_iter().map(object).collect();
        extra["references"] = growth.references.iter().map(reference).collect();
        extra["findings"] = growth
            .findings
            .iter()
            .map(|f| view.finding_json(f))
            .collect();
        extra["unstored_findings"] = growth.unstored_findings.into();
        extra["dropped"] = growth.dropped.into();
        extra["blind"] = json!(growth.blind);
        print_json(&extra)
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let before = load(&args.a, &growth::PARTS)?;
    let after = match &args.b {
        Some(path) => load(path, &growth::PARTS)?,
        None => args.live.capture(&growth::PARTS)?,
    };
    let seconds = before.same_load(&after).then(|| after.now() - before.now());
    if seconds.is_none() {
        note("the two are from different loads of the module, so every finding counts as new");
    } else if seconds < Some(0.0) {
        note("the first snapshot is the later one; swap them to see what grew");
    }
    let mask = |capture: &Capture| {
        capture
            .status("settings")
            .get("debug_mask")
            .map(str::to_owned)
    };
    if mask(&before) != mask(&after) {
        note("debug_mask differs between the two, so they do not record the same things");
    }
    let growth = Growth::net(&before, &after, &Filtered(&args.report.filter, after.now()));
    let view = View::new(&args.report.output, &after)?;
    let mut extra = Extra {
        json: json!({ "seconds": seconds }),
        objects: None,
        preface: Vec::new(),
        summary: String::new(),
        outcome: outcome(&growth),
        clean: "no growth and no new finding",
        snapshot: args.b.as_deref(),
        printed: &HashSet::new(),
    };
    if let Some(key) = args.group_by {
        let [before, after] = [&before, &after].map(|capture| {
            let all = Object::parse_all(capture.text(Part::Objects));
            let chosen = all.filter(|object| args.report.filter.accepts_object(object));
            let stacks = Stacks::new(capture.text(Part::Stacks));
            Groups::new(key, &stacks, chosen.map(|object| (object, 1)))
        });
        let changes = after.since(before, args.report.sort);
        extra.json["groups"] = changes.json(&view);
        changes.write(&view, extra.objects.insert(Vec::new()))?;
    }
    args.report.print(&view, &growth, &after, extra)?;
    Ok(outcome(&growth))
}
