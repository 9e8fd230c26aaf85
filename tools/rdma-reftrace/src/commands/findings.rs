// SPDX-License-Identifier: GPL-2.0

//! `findings`.

use std::io::Write;

use anyhow::Result;
use serde_json::json;

use super::group::{Groups, Key};
use super::Outcome;
use crate::analysis::blind;
use crate::analysis::filter::Filter;
use crate::analysis::growth::unstored_findings;
use crate::format::block::Finding;
use crate::format::snapshot::Part;
use crate::model::ledger::{Object, Stacks};
use crate::render::finding::{Detail, Prose};
use crate::render::moment::Moment;
use crate::render::{note, print, print_json_list_and, units, SiteFormat, View, ALARM};
use crate::source::Source;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Count them instead; the owner and the site are the likeliest culprit's
    #[arg(short, long, value_name = "KEY", ignore_case = true)]
    group_by: Option<Key>,
    /// Leave out those that are resolved
    #[arg(long)]
    open: bool,
    /// Print the module's own lines of key=value fields, and not prose
    #[arg(long, conflicts_with_all = ["group_by", "json", "verbose"])]
    raw: bool,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: SiteFormat,
    #[command(flatten)]
    filter: Filter,
}

fn as_culprit<'a>(finding: &'a Finding, now: f64) -> Object<'a> {
    let header = finding.block.line;
    let mut object = Object::named_by(finding.category, header);
    object.owner = header.get("blame");
    object.line.site = Some(&finding.blame_site);
    // The process is on the line of the object, or else on that of who noticed.
    let mut lines = finding.block.under.iter().map(|block| block.line);
    object.pid = object.pid.or(lines.find_map(|line| line.number("pid")));
    object.age = now - header.number("time").unwrap_or(now);
    object
}

pub fn run(args: &Args) -> Result<Outcome> {
    let capture = args
        .source
        .capture(&[Key::parts(args.group_by), vec![Part::Findings]].concat())?;
    let view = View::new(&args.output, &capture)?;
    let (json, now) = (args.output.format.json, capture.now());
    let mut findings = Finding::parse_all(capture.text(Part::Findings));
    findings.retain(|finding| args.filter.accepts_finding(finding, now));
    findings.retain(|finding| !(args.open && finding.is_resolved()));
    let is_wanted = |category: &str| args.filter.scope.categories.accept(category);
    let blind = blind::so_far(&capture, &is_wanted);

    if let Some(key) = args.group_by {
        let items = findings
            .iter()
            .map(|finding| (as_culprit(finding, now), finding.occurrences()));
        let stacks = Stacks::new(capture.text(Part::Stacks));
        Groups::new(key, &stacks, items).print(&view, json, None)?;
    } else if json {
        let items = findings.iter().map(|finding| view.finding_json(finding));
        print_json_list_and("findings", items, &[("blind", json!(blind))])?;
    } else {
        let prose = Prose {
            view: &view,
            moment: Moment::of(&capture, args.source.from.as_deref()),
            detail: args.detail,
        };
        print(|out| {
            for (index, finding) in findings.iter().enumerate() {
                if index > 0 {
                    writeln!(out)?;
                }
                match args.raw {
                    true => view.write_block(out, &finding.block, ALARM)?,
                    false => prose.write(out, finding)?,
                }
            }
            Ok(())
        })?;
    }
    blind::explain(&blind).for_each(note);
    if let lost @ 1.. = unstored_findings(&capture) {
        note(format!(
            "the module had no room for {}",
            units::counted(lost, "more finding")
        ));
    }
    Ok(match findings.is_empty() {
        true if blind::is_blind_now(&capture, &is_wanted) => Outcome::Blind,
        is_empty => Outcome::found_if(!is_empty),
    })
}
