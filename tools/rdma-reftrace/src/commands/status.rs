// SPDX-License-Identifier: GPL-2.0

//! `status`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use serde_json::{json, Value};

use crate::analysis::filter::Categories;
use crate::format::line::{lines_of, Line};
use crate::format::snapshot::{Capture, Part};
use crate::format::text::shown;
use crate::render::{note, print, print_json, units, Format, View, ALARM};
use crate::source::Source;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// List every hook, not only those in trouble
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    categories: Categories,
}

fn cell(line: &Line, key: &str) -> String {
    shown(line.get(key).unwrap_or("-")).into()
}

fn is_above_zero(line: &Line, key: &str) -> bool {
    line.number::<u64>(key).is_some_and(|count| count > 0)
}

/// Which modules' own counts are followed, and which families of counts have been dropped.
fn write_tracking(out: &mut impl Write, capture: &Capture) -> io::Result<()> {
    let all = |kind| lines_of(capture.text(Part::Status), kind);
    let followed = all("track").filter_map(|line| match line.get("state")? {
        "warnings" => None,
        "unsupported" => Some("not supported on this architecture".into()),
        _ if is_above_zero(&line, "failed") => Some(format!(
            "{} ({} probes failed)",
            cell(&line, "module"),
            cell(&line, "failed")
        )),
        _ => Some(cell(&line, "module")),
    });
    let followed = Vec::from_iter(followed);
    if !followed.is_empty() {
        writeln!(out, "tracked   {}", followed.join(", "))?;
    }
    for family in all("family") {
        let (function, module) = (cell(&family, "function"), cell(&family, "module"));
        let why = match family.get("state") {
            Some("hot") => format!("it fires too often; add {module} to `track` to keep it"),
            Some("no-room") => "the ledger was nearly full".into(),
            _ => continue,
        };
        writeln!(
            out,
            "dropped   the count of {function}() in {module}: {why}"
        )?;
    }
    Ok(())
}

fn write_summary(view: &View, out: &mut impl Write, capture: &Capture) -> io::Result<()> {
    let all = |kind| lines_of(capture.text(Part::Status), kind);
    let field = |kind, key| cell(&capture.status(kind), key);
    let host = |key| cell(&capture.host(), key);
    let loaded = capture.status("clock").number("loaded").unwrap_or(0.0);
    let bytes = capture.status("memory").number("bytes");
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));

    let (name, kernel, taken) = (host("name"), host("kernel"), host("taken"));
    writeln!(
        out,
        "host      {name}, kernel {kernel}, at {taken} ({})",
        host("source")
    )?;
    let uptime = units::age(capture.now() - loaded);
    writeln!(
        out,
        "module    {}, loaded for {uptime}",
        field("version", "module")
    )?;
    for (index, (key, value)) in capture.status("settings").fields().enumerate() {
        let title = if index == 0 { "settings" } else { "" };
        writeln!(out, "{title:10}{}={}", shown(key), shown(value))?;
    }
    let memory = bytes.map_or("-".into(), |bytes| units::scaled(bytes, "B"));
    writeln!(
        out,
        "memory    {memory} for {} objects",
        field("memory", "objects")
    )?;
    let (total, stored) = (field("findings", "total"), field("findings", "stored"));
    let open: u64 = all("type")
        .filter_map(|line| line.number::<u64>("open"))
        .fold(0, u64::saturating_add);
    match capture.reports_gaps() {
        true => writeln!(
            out,
            "findings  {total}, of which {stored} stored and {open} open"
        )?,
        false => writeln!(out, "findings  {total}, of which {stored} stored")?,
    }

    let mut states: BTreeMap<String, usize> = BTreeMap::new();
    for hook in all("hook") {
        *states.entry(cell(&hook, "state")).or_default() += 1;
    }
    let states = states
        .iter()
        .map(|(state, count)| format!("{count} {state}"));
    let states = list(states.collect()).unwrap_or("-".into());
    writeln!(out, "hooks     {states}")?;
    write_tracking(out, capture)?;
    if let Some(agent) = all("agent").next() {
        let [stacks, lost, unreadable, no_room] =
            ["stacks", "lost", "unreadable", "no_room"].map(|key| cell(&agent, key));
        writeln!(
            out,
            "agent     {stacks} stacks given; {lost} lost, {unreadable} unreadable, \
             {no_room} without room"
        )?;
    }
    let drops = all("drop").filter(|line| is_above_zero(line, "count"));
    let drops = drops.map(|line| format!("{} {}", cell(&line, "count"), cell(&line, "reason")));
    match list(drops.collect()) {
        None => writeln!(out, "drops     none"),
        Some(drops) => writeln!(out, "drops     {}", view.paint(ALARM, drops)),
    }
}

pub fn run(args: &Args) -> Result<()> {
    let capture = args.source.capture(&[])?;
    let (ours, theirs) = (env!("CARGO_PKG_VERSION"), capture.module_version());
    if let Some(theirs) = theirs.filter(|theirs| *theirs != ours && args.source.from.is_none()) {
        note(format_args!(
            "the loaded module is version {theirs} and this tool is {ours}, so some commands may \
             refuse to work; after an upgrade, run `rmmod rdma_reftrace && modprobe rdma_reftrace`"
        ));
    }
    let view = View::without_sites();
    let all = |kind| lines_of(capture.text(Part::Status), kind).collect::<Vec<_>>();
    let (mut categories, mut hooks) = (all("category"), all("hook"));
    categories.retain(|line| args.categories.accept(line.get("name").unwrap_or("")));

    if args.format.json {
        let list = |lines: &[Line]| {
            lines
                .iter()
                .map(|line| view.line_json(line))
                .collect::<Value>()
        };
        let mut value = json!({
                   "host": view.line_json(&capture.host()),
                   "categories": list(&categories),
                   "hooks": list(&hooks),
                   "drops": list(&all("drop")),
                   "tracepoints": list(&all("tracepoint")),
                   "watches": list(&all("watch")),
        "tracks": list(&all("track")),
        "families": list(&all("family")),
                   "types": list(&all("type")),
               });
        for kind in [
            "version", "clock", "settings", "memory", "findings", "waits", "agent", "build",
            "walks",
        ] {
            value[kind] = view.line_json(&capture.status(kind));
        }
        return print_json(&value);
    }

    hooks.retain(|hook| {
        args.all
            || matches!(
                hook.get("state"),
                Some("missing" | "failed" | "unconfirmed")
            )
            || is_above_zero(hook, "missed")
    });
    print(|out| {
        write_summary(&view, out, &capture)?;
        writeln!(out)?;
        let rows = categories.iter().map(|line| {
            let [name, state, events] = ["name", "state", "events"].map(|k| cell(line, k));
            let ago = |time: f64| units::age((capture.now() - time).max(0.0));
            let gap = line
                .number("gap")
                .map(|it| format!("{} ago: {}", ago(it), cell(line, "gap_reason")));
            [name, state, events, gap.unwrap_or("-".into())]
        });
        view.write_table(out, ["CATEGORY", "STATE", ">EVENTS", "LAST BLIND"], rows)?;
        if hooks.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
        let keys = ["name", "module", "state", "missed", "affects"];
        let rows = hooks.iter().map(|line| keys.map(|key| cell(line, key)));
        view.write_table(out, ["HOOK", "MODULE", "STATE", ">MISSED", "AFFECTS"], rows)
    })
}
