// SPDX-License-Identifier: GPL-2.0

//! `objects`.

use std::cmp::Reverse;

use anyhow::Result;

use super::group::{Groups, Key, Order};
use crate::analysis::filter::Filter;
use crate::analysis::pinned::Pinned;
use crate::format::snapshot::Part;
use crate::format::text::shown;
use crate::model::job::Job;
use crate::model::ledger::{Object, Stacks};
use crate::render::{print, print_json_list, units, SiteFormat, View};
use crate::source::Source;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Count them instead
    #[arg(short, long, value_name = "KEY", ignore_case = true)]
    group_by: Option<Key>,
    /// What to put first
    #[arg(
        long,
        value_name = "ORDER",
        ignore_case = true,
        default_value = "count"
    )]
    sort: Order,
    /// Show the stack of each birth that has one
    #[arg(short, long, conflicts_with = "group_by")]
    stacks: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: SiteFormat,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: &Args) -> Result<()> {
    let mut parts = Key::parts(args.group_by);
    parts.push(Part::Objects);
    parts.extend(args.stacks.then_some(Part::Stacks));
    let capture = args.source.capture(&parts)?;
    let view = View::new(&args.output, &capture)?;
    let stacks = Stacks::new(capture.text(Part::Stacks));
    let json = args.output.format.json;
    let all = Object::parse_all(capture.text(Part::Objects));
    let chosen = all.filter(|object| args.filter.accepts_object(object));
    if let Some(key) = args.group_by {
        let groups = Groups::new(key, &stacks, chosen.map(|object| (object, 1)));
        return groups.print(&view, json, Some(args.sort));
    }
    let mut objects: Vec<Object> = chosen.collect();
    objects.sort_unstable_by_key(|object| {
        let bytes = object.pinned.filter(|_| args.sort == Order::Bytes);
        (Reverse(bytes), object.serial)
    });
    let frames = |object: &Object| match args.stacks {
        true => stacks.of(&object.line),
        false => Vec::new(),
    };
    if json {
        let items = objects.iter().map(|object| {
            let mut value = view.object_json(object);
            if args.stacks {
                value["frames"] = view.frames_json(&frames(object));
            }
            value
        });
        return print_json_list("objects", items);
    }
    let job_of = |object: &Object| object.cgroup.and_then(Job::of);
    let rows = objects.iter().flat_map(|object| {
        let row = [
            shown(object.category).into(),
            object.label(),
            object.owner_label(),
            object.uid.map_or("-".into(), |uid| uid.to_string()),
            job_of(object).map_or("-".into(), |job| job.to_string()),
            units::object_age(object),
            Pinned::of(object).to_string(),
            view.brief(&object.birthplace()),
        ];
        let under = frames(object)
            .into_iter()
            .map(|frame| view.frame_row(frame));
        [row].into_iter().chain(under)
    });
    // A column that would say nothing is left out.
    let if_any = |heading, test: &dyn Fn(&Object) -> bool| match objects.iter().any(test) {
        true => heading,
        false => "",
    };
    let headings = [
        "CATEGORY",
        "OBJECT",
        "OWNER",
        if_any(">UID", &|object| object.uid.is_some()),
        if_any("JOB", &|object| job_of(object).is_some()),
        ">AGE",
        if_any(">PINNED", &|object| object.pinned > Some(0)),
        "BORN AT",
    ];
    print(|out| view.write_table(out, headings, rows))
}
