// SPDX-License-Identifier: GPL-2.0

//! `counters`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::ValueEnum;

use crate::analysis::filter::Scope;
use crate::format::line::{is_category, lines, Line};
use crate::format::snapshot::Part;
use crate::format::text::shown;
use crate::render::{print, print_json_list, Format, View};
use crate::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Key {
    Owner,
    Device,
}

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Add up each owner's counters over its devices, or each device's over its owners; peaks are
    /// left out
    #[arg(short, long, value_name = "KEY", ignore_case = true)]
    group_by: Option<Key>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    scope: Scope,
}

/// Splits a name such as `qp_live`, if it is that of a count of objects.
pub fn object_count(name: &str) -> Option<(&str, &str)> {
    name.split_once('_').filter(|(category, what)| {
        is_category(category) && ["created", "destroyed", "live", "peak"].contains(what)
    })
}

fn category<'a>(line: &Line<'a>) -> &'a str {
    match (line.word(0), line.get("name").and_then(object_count)) {
        ("driver", _) => "driver",
        ("process", _) => "mr",
        (_, Some((category, _))) => category,
        _ => "counters",
    }
}

fn owner<'a>(line: &Line<'a>) -> Option<&'a str> {
    line.get("owner").or(line.get("group"))
}

/// Adds up the lines that differ only in the field `dropped`.
fn sums<'a>(counters: impl Iterator<Item = Line<'a>>, dropped: &str) -> String {
    let mut sums: BTreeMap<String, u64> = BTreeMap::new();
    // The sum of peaks is not the peak of the sum.
    let is_peak = |line: &Line| {
        let count = line.get("name").and_then(object_count);
        line.word(0) == "stack" && matches!(count, Some((_, "peak")))
    };
    for line in counters.filter(|line| !is_peak(line)) {
        let apart = [
            dropped,
            "dev_index",
            "value",
            "pid",
            "uid",
            "cgroup",
            "unknown",
        ];
        let kept = line.fields().filter(|(key, _)| !apart.contains(key));
        let head = kept.fold(line.word(0).to_owned(), |head, (key, value)| {
            head + " " + key + "=" + value
        });
        let sum = sums.entry(head).or_default();
        *sum = sum.saturating_add(line.number("value").unwrap_or(0));
    }
    let lines = sums.iter().map(|(head, sum)| format!("{head} value={sum}"));
    lines.collect::<Vec<_>>().join("\n")
}

pub fn run(args: &Args) -> Result<()> {
    let capture = args.source.capture(&[Part::Counters])?;
    let chosen = lines(capture.text(Part::Counters)).filter(|line| {
        args.scope.categories.accept(category(line))
            && args.scope.accepts_device(line.get("dev"))
            && args.scope.accepts_owner(owner(line))
    });
    let summed;
    let counters: Vec<Line> = match args.group_by {
        None => chosen.collect(),
        Some(key) => {
            summed = sums(chosen, if key == Key::Owner { "dev" } else { "owner" });
            lines(&summed).collect()
        }
    };

    let view = View::without_sites();
    if args.format.json {
        let items = counters.iter().map(|line| {
            let mut value = view.line_json(line);
            value["kind"] = line.word(0).into();
            value
        });
        return print_json_list("counters", items);
    }
    let rows = counters.iter().map(|line| {
        let cell = |value: Option<&str>| shown(value.unwrap_or("-")).into_owned();
        let mut name = cell(line.get("name"));
        for (key, value) in line.fields() {
            if !["dev", "dev_index", "owner", "group", "name", "value"].contains(&key) {
                name += &format!(" {}={}", shown(key), shown(value));
            }
        }
        [
            cell(line.get("dev")),
            cell(owner(line)),
            name,
            cell(line.get("value")),
        ]
    });
    print(|out| view.write_table(out, ["DEVICE", "OWNER", "COUNTER", ">VALUE"], rows))
}
