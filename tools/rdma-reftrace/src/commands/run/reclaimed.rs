// SPDX-License-Identifier: GPL-2.0

//! What the kernel cleaned up after a command, by birth stack.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{json, Value};

use super::suppressions::Suppressions;
use super::watcher::{Frames, Seen};
use crate::analysis::filter::Filter;
use crate::analysis::pinned::Pinned;
use crate::commands::diff::short_stacks;
use crate::commands::group::Order;
use crate::format::line::Line;
use crate::format::text::{decode, shown};
use crate::model::ledger::Object;
use crate::render::{units, View};

static NO_FRAMES: Frames = Frames {
    all: Vec::new(),
    lead: 0,
};

/// The objects of one category, device and owner that have one stack.
struct Row<'a> {
    example: Object<'a>,
    frames: &'a Frames,
    serials: Vec<u64>,
    pinned: Pinned,
}

impl Row<'_> {
    fn count(&self) -> u64 {
        self.serials.len() as u64
    }

    fn stack(&self) -> &[String] {
        &self.frames.all[self.frames.lead..]
    }
}

pub struct Reclaimed<'a> {
    rows: Vec<Row<'a>>,
    pub suppressed: u64,
    /// Some have no stack, which `--site` or the suppressions would have needed.
    pub has_unjudged: bool,
    /// The serials of those that are leaks for certain.
    pub leaks: Vec<u64>,
}

impl<'a> Reclaimed<'a> {
    pub fn new(seen: &'a Seen, filter: &Filter, order: Order, suppressions: &Suppressions) -> Self {
        let (mut rows, mut has_unjudged) = (BTreeMap::new(), false);
        let without_site = filter.without_site();
        for (serial, text) in &seen.reclaimed {
            let line = Line::parse(text);
            let object = Object::named_by(line.word(1), line);
            let frames = seen.stacks.get(serial).and_then(Option::as_deref);
            let frames = frames.unwrap_or(&NO_FRAMES);
            // To a filter, it was born in its program.
            let mut judged = object;
            judged.line.site = frames.all.get(frames.lead).map(String::as_str);
            if !filter.accepts_object(&judged) {
                has_unjudged |= frames.all.is_empty() && without_site.accepts_object(&judged);
            } else {
                let stack = &frames.all[frames.lead..];
                let key = (object.category, object.dev, object.owner, stack);
                let row = rows.entry(key).or_insert(Row {
                    example: object,
                    frames,
                    serials: Vec::new(),
                    pinned: Pinned::default(),
                });
                row.serials.push(*serial);
                row.pinned.add(Pinned::of(&object));
            }
        }
        let is_suppressed = |row: &Row| suppressions.cover(&row.frames.all);
        let (passed, mut rows): (Vec<_>, Vec<_>) = rows.into_values().partition(is_suppressed);
        rows.sort_by_key(|row| {
            let bytes = (order == Order::Bytes).then_some(row.pinned);
            Reverse((bytes, row.count()))
        });
        let is_judged = |row: &&Row| suppressions.is_empty() || !row.frames.all.is_empty();
        Reclaimed {
            has_unjudged: has_unjudged || !rows.iter().all(|row| is_judged(&row)),
            leaks: rows
                .iter()
                .filter(is_judged)
                .flat_map(|row| row.serials.clone())
                .collect(),
            rows,
            suppressed: passed.iter().map(|row| row.count()).sum(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn json(&self, view: &View) -> Value {
        let rows = self.rows.iter().map(|row| {
            json!({
                "category": row.example.category,
                "dev": row.example.dev.map(decode),
                "owner": row.example.owner.map(decode),
                "count": row.count(),
                "pinned": row.pinned,
                "stack": view.frames_json(row.stack()),
            })
        });
        rows.collect()
    }

    pub fn write(&self, view: &View, out: &mut impl Write, with_stacks: bool) -> io::Result<()> {
        if self.suppressed > 0 {
            let objects = units::counted(self.suppressed, "reclaimed object");
            writeln!(out, "the suppressions passed {objects}")?;
        }
        if self.is_empty() {
            return Ok(());
        }
        let total = self.rows.iter().map(|row| row.count()).sum();
        let objects = units::counted(total, "object");
        writeln!(
            out,
            "the kernel reclaimed {objects} that the command never destroyed:"
        )?;
        let stacks: Vec<_> = self.rows.iter().map(Row::stack).collect();
        let places = short_stacks(view, &stacks);
        let rows = self.rows.iter().zip(&places).flat_map(|(row, place)| {
            let cell = |value: Option<&str>| shown(value.unwrap_or("-")).into_owned();
            let first = [
                row.count().to_string(),
                row.pinned.to_string(),
                cell(Some(row.example.category)),
                cell(row.example.dev),
                cell(row.example.owner),
                if place.is_empty() {
                    "?".into()
                } else {
                    place.clone()
                },
            ];
            let frames = row.frames.all.iter().filter(move |_| with_stacks);
            [first]
                .into_iter()
                .chain(frames.map(|frame| view.frame_row(frame)))
        });
        let headings = [">COUNT", ">PINNED", "OBJECTS", "DEVICE", "OWNER", "BORN AT"];
        view.write_table(out, headings, rows)?;
        writeln!(out)
    }
}
