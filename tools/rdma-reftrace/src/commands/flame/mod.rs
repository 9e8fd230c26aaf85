// SPDX-License-Identifier: GPL-2.0

//! `flame`.

mod draw;

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;

use crate::analysis::filter::Filter;
use crate::analysis::pinned::Pinned;
use crate::format::library::{file_name, is_c_library, is_rdma_library};
use crate::format::site::Site;
use crate::format::snapshot::{Capture, Part};
use crate::format::text::shown;
use crate::model::ledger::{Object, Stacks};
use crate::render::{note, print, units, SiteFormat, View};
use crate::source::file;
use crate::source::{load, Source};

const PARTS: [Part; 2] = [Part::Objects, Part::Stacks];

/// No module keeps a longer stack. The limit bounds the recursion over a damaged snapshot's.
const MAX_DEPTH: usize = 128;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Make the widths pinned bytes, and not numbers of objects
    #[arg(short, long)]
    bytes: bool,
    /// Draw only what has grown since this snapshot
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    since: Option<PathBuf>,
    /// Write the SVG to this file, and not to standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    sites: SiteFormat,
    #[command(flatten)]
    filter: Filter,
}

/// The owner, the frames from the innermost, and the category.
type Path<'a> = (&'a str, Vec<&'a str>, &'a str);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Layer {
    Owner,
    /// A frame of the owner: of its program and the libraries that came with it, or of its module.
    Own,
    Library,
    Kernel,
    Category,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Label {
    /// On the box.
    short: String,
    /// In its tooltip.
    long: String,
    layer: Layer,
}

#[derive(Default)]
struct Node {
    weight: u64,
    above: BTreeMap<Label, Node>,
}

impl Node {
    fn add(&mut self, labels: impl Iterator<Item = Label>, weight: u64) {
        let mut node = self;
        for label in labels {
            node.weight = node.weight.saturating_add(weight);
            node = node.above.entry(label).or_default();
        }
        node.weight = node.weight.saturating_add(weight);
    }

    fn depth(&self) -> usize {
        let above = self.above.values().map(|node| node.depth() + 1);
        above.max().unwrap_or(0)
    }
}

fn word_label(word: &str, layer: Layer) -> Label {
    let (short, long) = (shown(word).into(), shown(word).into());
    Label { short, long, layer }
}

/// The C library, the RDMA libraries, and any other that the distribution has installed.
fn is_system_library(path: &str) -> bool {
    let is_installed =
        ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"].map(|dir| path.starts_with(dir));
    is_c_library(path)
        || is_rdma_library(path)
        || (is_installed.contains(&true) && file_name(path).contains(".so"))
}

fn frame_label(view: &View, owner: &str, frame: &str) -> Label {
    let site: Site = view.resolve(frame);
    // The C library links this into every program.
    let is_start = site.symbol == Some("_start");
    let long = view.site(frame);
    let short = match (site.function(), &site.source) {
        (Some(function), Some((_, line))) => format!("{function}:{line}"),
        (Some(function), None) => function,
        (None, _) => {
            let mut site = site.clone().briefly();
            site.build_id = None;
            site.to_string()
        }
    };
    let layer = match site.module {
        Some(path) if site.is_in_program() && (is_start || is_system_library(path)) => {
            Layer::Library
        }
        Some(module) if site.is_in_program() || module == owner => Layer::Own,
        _ => Layer::Kernel,
    };
    Label { short, long, layer }
}

impl Args {
    fn weights<'a>(&self, capture: &'a Capture) -> HashMap<Path<'a>, u64> {
        let stacks = Stacks::new(capture.text(Part::Stacks));
        let (mut weights, mut pinned) = (HashMap::<_, u64>::new(), Pinned::default());
        let objects = Object::parse_all(capture.text(Part::Objects));
        for object in objects.filter(|object| self.filter.accepts_object(object)) {
            pinned.add(Pinned::of(&object));
            let owner = object.owner.unwrap_or("-");
            let path = (owner, stacks.of_birth(&object), object.category);
            let weight = weights.entry(path).or_default();
            *weight = weight.saturating_add(match self.bytes {
                true => object.pinned.unwrap_or(0),
                false => 1,
            });
        }
        if self.bytes && pinned.unknown > 0 {
            let mrs = units::counted(pinned.unknown, "MR");
            note(format!("the graph leaves out {mrs} of unknown size"));
        }
        weights
    }

    fn quantity(&self, weight: u64) -> String {
        match self.bytes {
            true => units::bytes(weight),
            false => units::counted(weight, "object"),
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    anyhow::ensure!(
        !args.sites.format.json,
        "a flame graph is SVG; for JSON, use `objects --group-by stack`"
    );
    let before = args.since.as_deref().map(|path| load(path, &PARTS));
    let before = before.transpose()?.unwrap_or_default();
    let after = args.source.capture(&PARTS)?;
    let view = View::plain(&args.sites, &after)?;
    let earlier = args.weights(&before);
    let mut root = Node::default();
    for (path, weight) in args.weights(&after) {
        let growth = weight.saturating_sub(earlier.get(&path).copied().unwrap_or(0));
        let (owner, frames, category) = path;
        let frames = frames.iter().take(MAX_DEPTH).rev();
        let labels = [word_label(owner, Layer::Owner)]
            .into_iter()
            .chain(frames.map(|frame| frame_label(&view, owner, frame)))
            .chain([word_label(category, Layer::Category)]);
        if growth > 0 {
            root.add(labels, growth);
        }
    }
    let title = format!(
        "{} on {}: {}",
        match (args.bytes, args.since.is_some()) {
            (true, true) => "Growth of pinned memory",
            (true, false) => "Pinned memory",
            (false, true) => "Growth of RDMA objects",
            (false, false) => "Live RDMA objects",
        },
        shown(after.host().get("name").unwrap_or("this host")),
        args.quantity(root.weight),
    );
    let image = draw::image(&root, &title, &|weight| args.quantity(weight));
    match args.output.as_deref().and_then(file::named) {
        Some(path) => file::replace(path, 0o600, |out| writeln!(out, "{image}")),
        None => print(|out| writeln!(out, "{image}")),
    }
}
