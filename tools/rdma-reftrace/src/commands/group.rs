// SPDX-License-Identifier: GPL-2.0

//! `--group-by`: counts in place of a listing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use clap::ValueEnum;
use serde_json::json;

use crate::format::text::{decode, shown};
use crate::ledger::Object;
use crate::output::{print, print_json_list, units, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Key {
    Owner,
    Site,
    Category,
    Device,
}

#[derive(Default)]
struct Group<'a> {
    count: u64,
    oldest: f64,
    categories: BTreeMap<&'a str, u64>,
}

/// Prints the groups of `items`, each of which is an object and how many it stands for.
pub fn print_groups<'a>(
    view: &View,
    json: bool,
    key: Key,
    items: impl Iterator<Item = (Object<'a>, u64)>,
) -> Result<()> {
    let mut groups: HashMap<Option<&str>, Group> = HashMap::new();
    for (object, weight) in items {
        let value = match key {
            Key::Owner => object.owner,
            Key::Site => Some(object.site()),
            Key::Category => Some(object.category),
            Key::Device => object.dev,
        };
        let group = groups.entry(value).or_default();
        group.count = group.count.saturating_add(weight);
        group.oldest = group.oldest.max(object.age);
        let count = group.categories.entry(object.category).or_default();
        *count = count.saturating_add(weight);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(value, group)| (Reverse(group.count), *value));

    let (field, heading) = match key {
        Key::Owner => ("owner", "OWNER"),
        Key::Site => ("site", "SITE"),
        Key::Category => ("category", "CATEGORY"),
        Key::Device => ("dev", "DEVICE"),
    };
    if json {
        let items = groups.iter().map(|(value, group)| {
            let value = match value {
                Some(site) if key == Key::Site => view.site_json(site),
                _ => value.map(decode).into(),
            };
            let Group {
                count,
                oldest,
                categories,
            } = group;
            json!({field: value, "count": count, "oldest": oldest, "categories": categories})
        });
        return print_json_list("groups", items);
    }
    let rows = groups.iter().map(|(value, group)| {
        let parts = group
            .categories
            .iter()
            .map(|(name, count)| format!("{}={count}", shown(name)));
        let value = match value {
            Some(site) if key == Key::Site => view.site(site),
            _ => shown(value.unwrap_or("-")).into(),
        };
        let parts = parts.collect::<Vec<_>>().join(" ");
        [
            group.count.to_string(),
            units::age(group.oldest),
            parts,
            value,
        ]
    });
    print(|out| view.write_table(out, [">COUNT", ">OLDEST", "OF", heading], rows))
}
