// SPDX-License-Identifier: GPL-2.0

//! `objects`.

use anyhow::Result;

use super::group::{print_groups, Key};
use crate::filter::Filter;
use crate::format::snapshot::Part;
use crate::format::text::shown;
use crate::ledger::Object;
use crate::output::{print, print_json_list, units, SiteFormat, View};
use crate::source::Source;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Count them instead
    #[arg(short, long, value_name = "KEY", ignore_case = true)]
    group_by: Option<Key>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: SiteFormat,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: &Args) -> Result<()> {
    let capture = args.source.capture(&[Part::Objects])?;
    let view = View::new(&args.output, &capture)?;
    let json = args.output.format.json;
    let all = Object::parse_all(capture.text(Part::Objects));
    let chosen = all.filter(|object| args.filter.accepts_object(object));
    if let Some(key) = args.group_by {
        return print_groups(&view, json, key, chosen.map(|object| (object, 1)));
    }
    let mut objects: Vec<Object> = chosen.collect();
    objects.sort_unstable_by_key(|object| object.serial);
    if json {
        return print_json_list(
            "objects",
            objects.iter().map(|object| view.object_json(object)),
        );
    }
    let rows = objects.iter().map(|object| {
        [
            shown(object.category).into(),
            object.label(),
            object.owner_label(),
            units::object_age(object),
            view.site(object.site()),
        ]
    });
    print(|out| {
        view.write_table(
            out,
            ["CATEGORY", "OBJECT", "OWNER", ">AGE", "BORN AT"],
            rows,
        )
    })
}
