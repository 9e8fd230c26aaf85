// SPDX-License-Identifier: GPL-2.0

//! `graph`.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use anyhow::Result;

use super::why::{claim, facts, openers, title, Options, Printer};
use crate::analysis::tree::{Answer, Node};
use crate::format::block::{Block, Finding};
use crate::format::text::shown;
use crate::model::ledger::{Object, Stacks};
use crate::model::name::Name;
use crate::render::{print, print_json, View};

const OBJECT: &str = r##"fillcolor="#e8eef7""##;
const CALL_SITE: &str = r##"shape=note, style=filled, fillcolor="#fff3cd""##;
const FINDING: &str = r##"fillcolor="#f8d0d0", color="#b00020""##;
const GONE: &str = r#"style="rounded,dashed""#;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Named as for `why`; by default, everything
    object: Option<Name>,
    #[command(flatten)]
    options: Options,
}

/// An arrow runs from a holder to what it holds.
struct Drawing<'v, W> {
    out: W,
    view: &'v View,
    boxes: usize,
    /// The box of each serial and count. An object with two parents is drawn once.
    drawn: HashMap<(u64, usize), usize>,
    edges: HashSet<(usize, usize)>,
}

impl<W: Write> Drawing<'_, W> {
    fn add(&mut self, style: &str, lines: &[String]) -> io::Result<usize> {
        let quoted = |line: &String| {
            line.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('&', "&amp;")
                + "\\l"
        };
        let label: String = lines
            .iter()
            .filter(|line| !line.is_empty())
            .map(quoted)
            .collect();
        self.boxes += 1;
        writeln!(self.out, "  n{} [label=\"{label}\", {style}];", self.boxes)?;
        Ok(self.boxes)
    }

    fn link(&mut self, holder: usize, held: usize, style: &str) -> io::Result<()> {
        if self.edges.insert((holder, held)) {
            writeln!(self.out, "  n{holder} -> n{held} [{style}];")?;
        }
        Ok(())
    }

    fn site(&self, site: Option<&str>) -> String {
        site.filter(|&site| site != "?")
            .map(|site| self.view.brief(site))
            .unwrap_or_default()
    }

    fn node(&mut self, node: &Node) -> io::Result<usize> {
        let key = (node.object.serial, node.count);
        let id = match self.drawn.get(&key) {
            Some(&id) => id,
            None => self.add(
                OBJECT,
                &[
                    title(node),
                    facts(node),
                    self.site(Some(&node.object.birthplace())),
                    openers(node).unwrap_or_default(),
                ],
            )?,
        };
        self.drawn.insert(key, id);
        for site in &node.sites {
            let (what, facts) = claim(site);
            let holder = self.add(
                CALL_SITE,
                &[format!("{what}: {facts}"), self.site(site.line.site)],
            )?;
            self.link(holder, id, "")?;
        }
        for child in &node.children {
            let holder = self.node(child)?;
            self.link(holder, id, "")?;
        }
        if node.omitted > 0 {
            let rest = self.add(GONE, &[format!("{} more", node.omitted)])?;
            self.link(rest, id, "")?;
        }
        Ok(id)
    }

    fn dead(&mut self, block: &Block) -> io::Result<()> {
        let object = Object::named_by(block.line.word(0), block.line);
        let title = format!("{} {}", shown(object.category), object.label());
        let id = self.add(
            GONE,
            &[title, "destroyed".into(), self.site(block.line.site)],
        )?;
        self.drawn.insert((object.serial, 1), id);
        Ok(())
    }

    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        let header = finding.block.line;
        let object = Object::named_by(finding.category, header);
        let lines = [
            format!(
                "finding {}: {} {}",
                finding.number,
                shown(finding.kind),
                object.label()
            ),
            format!("blame {}", shown(header.get("blame").unwrap_or("-"))),
            self.site(Some(&finding.blame_site)),
        ];
        let id = self.add(FINDING, &lines)?;
        match self.drawn.get(&(object.serial, 1)) {
            Some(&subject) => self.link(id, subject, r##"style=dashed, color="#b00020""##),
            None => Ok(()),
        }
    }

    fn answer(&mut self, answer: &Answer) -> io::Result<()> {
        writeln!(self.out, "digraph holders {{\n  rankdir=RL;")?;
        let font = r#"fontname="sans-serif", fontsize=10"#;
        writeln!(
            self.out,
            "  node [shape=box, style=\"rounded,filled\", {font}];"
        )?;
        answer
            .roots
            .iter()
            .try_for_each(|root| self.node(root).map(drop))?;
        if answer.omitted > 0 {
            self.add(GONE, &[format!("{} more", answer.omitted)])?;
        }
        answer.dead.iter().try_for_each(|block| self.dead(block))?;
        answer
            .findings
            .iter()
            .try_for_each(|finding| self.finding(finding))?;
        writeln!(self.out, "}}")
    }
}

pub fn run(args: &Args) -> Result<()> {
    let capture = args.options.source.capture(&Answer::PARTS)?;
    let answer = args.options.answer(&capture, args.object.as_ref())?;
    let view = View::plain(&args.options.output, &capture)?;
    if args.options.output.format.json {
        return print_json(
            &Printer {
                view,
                stacks: Stacks::default(),
            }
            .answer_json(&answer),
        );
    }
    print(|out| {
        let (drawn, edges) = Default::default();
        Drawing {
            out,
            view: &view,
            boxes: 0,
            drawn,
            edges,
        }
        .answer(&answer)
    })
}
