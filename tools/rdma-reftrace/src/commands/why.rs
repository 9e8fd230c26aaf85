// SPDX-License-Identifier: GPL-2.0

//! `why`.

use std::io::{self, Write};

use anyhow::{ensure, Result};
use serde_json::{json, Value};

use crate::analysis::tree::{Answer, HeldAt, Node};
use crate::format::block::Block;
use crate::format::line::Line;
use crate::format::site::demangled;
use crate::format::snapshot::{Capture, Part};
use crate::format::text::{printable, shown};
use crate::model::ledger::{Object, Stacks};
use crate::model::name::Name;
use crate::render::finding::{tenant, Detail, Prose};
use crate::render::moment::Moment;
use crate::render::{print, print_json, units, SiteFormat, View, ALARM, FAINT, STRONG};
use crate::source::Source;

/// The fields of an MR, a QP or a CM id that are shown beside its name.
const DETAILS: [&str; 6] = ["length", "access", "lkey", "rkey", "state", "event_status"];

const MAX_OPENERS: usize = 8;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// A device, a netdev, DEVICE/CATEGORY/ID, a QP number, a driver's type, an MR's key=N, or
    /// serial=N
    object: Name,
    /// Show the stack of each birth and of each get that has one
    #[arg(short, long)]
    stacks: bool,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    options: Options,
}

/// What `why` and `graph` share.
#[derive(clap::Args, Debug)]
pub struct Options {
    /// Show every object, where alike ones would be folded and long lists cut
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub output: SiteFormat,
}

impl Options {
    pub fn answer<'a>(&self, capture: &'a Capture, name: Option<&Name>) -> Result<Answer<'a>> {
        let answer = Answer::new(capture, name, self.all);
        if let Some(name) = name {
            ensure!(
                !answer.is_empty(),
                "no recorded object is named {name}; `rdma-reftrace objects` lists them, \
                 and `rdma-reftrace status` shows which categories are on"
            );
        }
        Ok(answer)
    }
}

/// The first line of a node: what it is.
pub fn title(node: &Node) -> String {
    let object = &node.object;
    let (category, label) = (shown(object.category), object.label());
    match (node.count, object.category, object.name) {
        (1, "gid", Some(address)) => format!("{category} {label} ({})", shown(address)),
        (1, ..) if label.starts_with(&format!("{category}#")) => label,
        (1, ..) => format!("{category} {label}"),
        (count, ..) => format!("{count} x {category}, oldest {label}"),
    }
}

/// Whose a node is, and since when.
pub fn facts(node: &Node) -> String {
    let object = &node.object;
    if object.serial == 0 {
        return "gone, or not recorded".into();
    }
    let owner = object.owner.map(|_| object.owner_label());
    let mut facts = Vec::from_iter(owner.map(|owner| format!("owner {owner}")));
    facts.extend(tenant(&object.line));
    facts.push(format!("age {}", units::object_age(object)));
    if node.pinned.bytes > 0 {
        facts.push(format!("pins {}", node.pinned));
    }
    for key in DETAILS.into_iter().filter(|_| node.count == 1) {
        let value = object.line.get(key);
        facts.extend(value.map(|value| format!("{key} {}", shown(value))));
    }
    facts.join(", ")
}

/// Who has a node open, unless that is its maker alone.
pub fn openers(node: &Node) -> Option<String> {
    let is_maker = |line: &Line| line.number("pid") == node.object.pid && !node.object.exited;
    let process = |line: &Line| {
        let [task, pid] = ["task", "pid"].map(|key| shown(line.get(key).unwrap_or("?")));
        match line.get("by") {
            Some("mapping") => format!("{task}[{pid}] (only mapped)"),
            _ => format!("{task}[{pid}]"),
        }
    };
    let mut names: Vec<_> = node.open_in.iter().take(MAX_OPENERS).map(process).collect();
    if let more @ 1.. = node.open_in.len() - names.len() {
        names.push(format!("and {more} more"));
    }
    (!node.open_in.iter().all(is_maker)).then(|| format!("held open by {}", names.join(", ")))
}

/// What a call site holds, and since when.
pub fn claim(site: &HeldAt) -> (String, String) {
    let what = match site.count {
        Some(count) => units::counted(count, "reference"),
        None => format!("{}, puts unseen", units::counted(site.gets, "get")),
    };
    let claim = site
        .line
        .get("claim")
        .map(|claim| shown(claim).into_owned());
    let tag = site
        .line
        .get("tag")
        .map(|tag| format!("tag {}", shown(tag)));
    let age = site
        .line
        .number("age")
        .map(|age| format!("age {}", units::age(age)));
    let keeper = site.line.get("kept_by");
    let keeper = keeper.map(|it| format!("kept by {}", printable(&demangled(it))));
    (
        what,
        [keeper, claim, tag, age]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", "),
    )
}

pub struct Printer<'a> {
    pub view: View,
    pub stacks: Stacks<'a>,
}

impl Printer<'_> {
    fn write_place(
        &self,
        out: &mut impl Write,
        indent: &str,
        verb: &str,
        line: &Line,
    ) -> io::Result<()> {
        let site = line.site.filter(|&site| site != "?");
        if let Some(place) = self.view.place(&Line { site, ..*line }) {
            writeln!(out, "{indent}{verb} {place}")?;
        }
        let indent = format!("{indent}  ");
        self.view.write_frames(out, &indent, &self.stacks.of(line))
    }

    /// `first` goes before the node's first line, and `indent` before the others.
    fn write_node(
        &self,
        out: &mut impl Write,
        node: &Node,
        first: &str,
        indent: &str,
    ) -> io::Result<()> {
        let again = if node.repeated {
            "; its holders are shown above"
        } else {
            ""
        };
        let title = self.view.paint(STRONG, title(node));
        writeln!(
            out,
            "{first}{title}: {}{}",
            facts(node),
            self.view.paint(FAINT, again)
        )?;

        let mut left = node.sites.len() + node.children.len() + usize::from(node.omitted > 0);
        let stem = if left > 0 { "│ " } else { "  " };
        self.write_place(out, &format!("{indent}{stem}"), "born", &node.object.line)?;
        if let Some(openers) = openers(node) {
            writeln!(out, "{indent}{stem}{openers}")?;
        }
        let mut branch = || {
            left -= 1;
            let (first, rest) = if left > 0 {
                ("├─ ", "│  ")
            } else {
                ("└─ ", "   ")
            };
            (format!("{indent}{first}"), format!("{indent}{rest}"))
        };
        for site in &node.sites {
            let ((first, indent), (what, facts)) = (branch(), claim(site));
            writeln!(out, "{first}{}: {facts}", self.view.paint(ALARM, what))?;
            self.write_place(out, &format!("{indent}  "), "taken", &site.line)?;
        }
        for child in &node.children {
            let (first, indent) = branch();
            self.write_node(out, child, &first, &indent)?;
        }
        if node.omitted > 0 {
            writeln!(out, "{}{} more; --all shows them", branch().0, node.omitted)?;
        }
        Ok(())
    }

    fn write_answer(&self, out: &mut impl Write, answer: &Answer, name: &Name) -> io::Result<()> {
        for root in &answer.roots {
            self.write_node(out, root, "", "")?;
            let is_held = !root.sites.is_empty() || !root.children.is_empty() || root.repeated;
            if !is_held && openers(root).is_none() {
                writeln!(out, "  no recorded object or call site holds it")?;
            }
        }
        if answer.omitted > 0 {
            writeln!(
                out,
                "{} more have that name; --all shows them",
                answer.omitted
            )?;
        }
        if answer.roots.is_empty() {
            match answer.dead.is_empty() && answer.events.is_empty() {
                true => writeln!(out, "{name} is gone, or not recorded")?,
                false => writeln!(out, "{name} has been destroyed")?,
            }
        }
        for block in &answer.dead {
            writeln!(out)?;
            self.view.write_block(out, block, STRONG)?;
        }
        for event in &answer.events {
            writeln!(out, "  {}", self.view.line(event))?;
        }
        Ok(())
    }

    fn frames_json(&self, line: &Line) -> Value {
        self.view.frames_json(&self.stacks.of(line))
    }

    fn node_json(&self, node: &Node) -> Value {
        let held_at = |site: &HeldAt| {
            let mut value = self.view.line_json(&site.line);
            value["count"] = site.count.into();
            value["gets"] = site.gets.into();
            value["frames"] = self.frames_json(&site.line);
            value
        };
        let mut value = self.view.object_json(&node.object);
        value["count"] = node.count.into();
        value["frames"] = self.frames_json(&node.object.line);
        value["pinned_total"] = json!(node.pinned);
        value["open_in"] = node
            .open_in
            .iter()
            .map(|it| self.view.line_json(it))
            .collect();
        value["held_at"] = node.sites.iter().map(held_at).collect();
        value["held_by"] = node
            .children
            .iter()
            .map(|child| self.node_json(child))
            .collect();
        value["omitted"] = node.omitted.into();
        value["repeated"] = node.repeated.into();
        value
    }

    pub fn answer_json(&self, answer: &Answer) -> Value {
        let dead = |block: &Block| {
            let mut value = self
                .view
                .object_json(&Object::named_by(block.line.word(0), block.line));
            value["lines"] = self.view.under_json(block);
            value
        };
        let findings = answer
            .findings
            .iter()
            .map(|finding| self.view.finding_json(finding));
        json!({
            "objects": answer.roots.iter().map(|root| self.node_json(root)).collect::<Value>(),
            "omitted": answer.omitted,
            "dead": answer.dead.iter().map(dead).collect::<Value>(),
            "events": answer.events.iter().map(|it| self.view.event_json(it)).collect::<Value>(),
            "findings": findings.collect::<Value>(),
        })
    }
}

pub fn run(args: &Args) -> Result<()> {
    let mut parts = Answer::PARTS.to_vec();
    parts.extend(args.stacks.then_some(Part::Stacks));
    parts.extend(args.object.is_key().then_some(Part::History));
    let capture = args.options.source.capture(&parts)?;
    let answer = args.options.answer(&capture, Some(&args.object))?;
    let view = View::new(&args.options.output, &capture)?;
    let printer = Printer {
        view,
        stacks: Stacks::new(capture.text(Part::Stacks)),
    };
    match args.options.output.format.json {
        true => print_json(&printer.answer_json(&answer)),
        false => print(|out| {
            printer.write_answer(out, &answer, &args.object)?;
            let prose = Prose {
                view: &printer.view,
                moment: Moment::of(&capture, args.options.source.from.as_deref()),
                detail: args.detail,
            };
            prose.write_all(out, &answer.findings)
        }),
    }
}
