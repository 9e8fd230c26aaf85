// SPDX-License-Identifier: GPL-2.0

//! `diff`, and the report that `run` shares with it.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;
use serde_json::{json, Value};

use super::{findings, Outcome};
use crate::blind;
use crate::filter::Filter;
use crate::format::block::Finding;
use crate::format::snapshot::{Capture, Part};
use crate::format::text::{decode, shown};
use crate::growth::{self, Change, Growth, Selection};
use crate::ledger::{Object, Stacks};
use crate::output::{note, print, print_json, units, SiteFormat, View};
use crate::source::{load, Live};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The earlier snapshot
    #[arg(value_hint = ValueHint::FilePath)]
    a: PathBuf,
    /// The later one; by default, the live kernel
    #[arg(value_hint = ValueHint::FilePath)]
    b: Option<PathBuf>,
    #[command(flatten)]
    live: Live,
    #[command(flatten)]
    report: Report,
}

#[derive(clap::Args, Debug)]
pub struct Report {
    /// Show a birth stack for each site that grew
    #[arg(short, long)]
    stacks: bool,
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

pub fn outcome(growth: &Growth) -> Outcome {
    match Outcome::found_if(growth.is_suspect()) {
        Outcome::Clean if growth.blind.iter().any(|it| it.decisive) => Outcome::Blind,
        outcome => outcome,
    }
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

fn write_changes(view: &View, out: &mut impl Write, growth: &Growth) -> io::Result<()> {
    let cell = |value: Option<&str>| shown(value.unwrap_or("-")).into_owned();
    if !growth.objects.is_empty() {
        let rows = growth.objects.iter().map(|change| {
            let ([growth, before, after], object) = (counts(change), &change.object);
            let site = view.site(change.site);
            [
                growth,
                before,
                after,
                kind(object),
                cell(object.dev),
                cell(object.owner),
                site,
            ]
        });
        let headings = [
            ">GROWTH", ">BEFORE", ">AFTER", "OBJECTS", "DEVICE", "OWNER", "BORN AT",
        ];
        view.write_table(out, headings, rows)?;
    }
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

impl Report {
    /// The files to read for the later capture.
    pub fn parts(&self) -> Vec<Part> {
        growth::PARTS
            .into_iter()
            .chain(self.stacks.then_some(Part::Stacks))
            .collect()
    }

    /// `extra` has the fields that the JSON gets besides. `clean` is said if there is nothing else.
    pub fn print(
        &self,
        growth: &Growth,
        after: &Capture,
        mut extra: Value,
        clean: &str,
    ) -> Result<()> {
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
        let view = View::new(&self.output, after)?;
        let stacks = Stacks::new(after.text(Part::Stacks));
        let frames = |change: &Change| match change.growth() > 0 {
            true => stacks.of(&change.object.line),
            false => Vec::new(),
        };
        if !self.output.format.json {
            return print(|out| {
                write_changes(&view, out, growth)?;
                for change in growth
                    .objects
                    .iter()
                    .filter(|change| !frames(change).is_empty())
                {
                    writeln!(out, "\n{} was born", change.object.label())?;
                    for frame in frames(change) {
                        writeln!(out, "  at {}", view.site(frame))?;
                    }
                }
                findings::write_all(&view, out, &growth.findings)?;
                match outcome(growth) {
                    Outcome::Found => Ok(()),
                    Outcome::Clean => writeln!(out, "{clean}"),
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
            value["frames"] = frames(change)
                .iter()
                .map(|frame| view.site_json(frame))
                .collect();
            value
        };
        extra["objects"] = growth.objects.iter().map(object).collect();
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
        Some(path) => load(path, &args.report.parts())?,
        None => args.live.capture(&args.report.parts())?,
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
    let extra = json!({ "seconds": seconds });
    args.report
        .print(&growth, &after, extra, "no growth and no new finding")?;
    Ok(outcome(&growth))
}
