// SPDX-License-Identifier: GPL-2.0

//! What changed between two captures.

mod tally;

use std::collections::{HashMap, HashSet};

pub use self::tally::Change;
use self::tally::{Side, Tally};
use crate::analysis::blind::{self, Blindness};
use crate::format::block::Finding;
use crate::format::line::{lines, lines_of, Line};
use crate::format::snapshot::{Capture, Part};
use crate::model::ledger::{Object, Stacks};

/// The files that a comparison draws on.
pub const PARTS: [Part; 4] = [Part::Objects, Part::Holders, Part::Stacks, Part::Findings];

/// Decides what takes part in a comparison.
pub trait Selection {
    fn object(&self, object: &Object) -> bool;
    fn finding(&self, finding: &Finding) -> bool;

    fn category(&self, _name: &str) -> bool {
        true
    }

    /// Whether the references count that the line `holder` has on `object`.
    fn reference<'a>(&self, object: &Object<'a>, holder: &Line<'a>) -> bool {
        // To a filter, a reference belongs to the code that took it.
        self.object(&object.as_held_by(holder))
    }
}

#[derive(Debug)]
pub struct Growth<'a> {
    pub objects: Vec<Change<'a>>,
    pub references: Vec<Change<'a>>,
    /// Those that are new, or that happened again.
    pub findings: Vec<Finding<'a>>,
    /// New findings for which the module had no room.
    pub unstored_findings: u64,
    /// Events that the module dropped meanwhile.
    pub dropped: u64,
    pub blind: Vec<Blindness>,
}

impl<'a> Growth<'a> {
    /// Compares the number of objects from each birth site.
    pub fn net(before: &'a Capture, after: &'a Capture, selection: &impl Selection) -> Self {
        let (mut objects, mut references) = Tally::pair(before, after);
        // An object's stack comes a moment after its birth, so the earlier capture may lack it.
        let mut late = HashMap::new();
        let stacks = Stacks::new(after.text(Part::Stacks));
        references.add_references(Side::After, after, selection, |object| {
            let frames = stacks.in_program(&object);
            if !frames.is_empty() {
                late.insert(object.serial, object);
            }
            if selection.object(&object) {
                objects.add_object(Side::After, object, frames);
            }
        });
        if !before.same_load(after) {
            late.clear();
        }
        let earlier = Stacks::new(before.text(Part::Stacks));
        references.add_references(Side::Before, before, selection, |object| {
            let (object, stacks) = match late.get(&object.serial) {
                Some(later) if object.program_stack.is_none() => (*later, &stacks),
                _ => (object, &earlier),
            };
            if selection.object(&object) {
                objects.add_object(Side::Before, object, stacks.in_program(&object));
            }
        });
        let mut growth = Self::with(objects, references, before, after, selection);
        growth
            .objects
            .retain(|change| !(change.object.found && change.has_grown()));
        let since = |count: fn(&Capture) -> u64| {
            count(after).saturating_sub(if before.same_load(after) {
                count(before)
            } else {
                0
            })
        };
        growth.unstored_findings = since(unstored_findings);
        growth.dropped = since(dropped);
        growth.blind = blind::between(before, after, &|name| selection.category(name));
        growth
    }

    /// Counts the objects that were born between the two and are still there, whatever else died.
    /// The caller knows better what was lost meanwhile, and fills that in.
    pub fn survivors(before: &'a Capture, after: &'a Capture, selection: &impl Selection) -> Self {
        let (mut objects, mut references) = Tally::pair(before, after);
        let (mut old, stacks) = (HashSet::new(), Stacks::new(after.text(Part::Stacks)));
        references.add_references(Side::Before, before, selection, |object| {
            old.insert(object.serial);
        });
        references.add_references(Side::After, after, selection, |object| {
            if !object.found && !old.contains(&object.serial) && selection.object(&object) {
                objects.add_object(Side::After, object, stacks.in_program(&object));
            }
        });
        let mut growth = Self::with(objects, references, before, after, selection);
        growth.references.retain(|change| change.growth() > 0);
        growth
    }

    fn with(
        objects: Tally<'a>,
        references: Tally<'a>,
        before: &'a Capture,
        after: &'a Capture,
        selection: &impl Selection,
    ) -> Self {
        let nothing = Capture::default();
        let earlier = if before.same_load(after) {
            before
        } else {
            &nothing
        };
        let seen = Finding::parse_all(earlier.text(Part::Findings));
        let seen: HashMap<u64, u64> = seen.iter().map(|f| (f.number, f.occurrences())).collect();
        let mut findings = Finding::parse_all(after.text(Part::Findings));
        findings.retain(|finding| {
            finding.occurrences() > seen.get(&finding.number).copied().unwrap_or(0)
                && selection.finding(finding)
        });
        Growth {
            objects: objects.changes(),
            references: references.changes(),
            findings,
            unstored_findings: 0,
            dropped: 0,
            blind: Vec::new(),
        }
    }

    /// Whether anything grew but the core's pool of CQs, which is meant to.
    pub fn has_grown(&self) -> bool {
        let mut objects = self
            .objects
            .iter()
            .filter(|change| !change.object.is_pooled());
        objects.any(Change::has_grown) || self.references.iter().any(|change| change.growth() > 0)
    }

    pub fn is_suspect(&self) -> bool {
        self.has_grown() || !self.findings.is_empty() || self.unstored_findings > 0
    }
}

fn drops(capture: &Capture, reason: &str) -> u64 {
    let mut drops = lines_of(capture.text(Part::Status), "drop");
    let line = drops.find(|line| line.get("reason") == Some(reason));
    line.and_then(|line| line.number("count")).unwrap_or(0)
}

/// How many findings the module made but had no room to keep.
pub fn unstored_findings(capture: &Capture) -> u64 {
    drops(capture, "findings").saturating_add(drops(capture, "user_findings"))
}

/// How many events the module dropped, or its probes missed.
pub fn dropped(capture: &Capture) -> u64 {
    let counts = lines(capture.text(Part::Status)).filter_map(|line| match line.word(0) {
        "drop" if line.get("reason") != Some("user_findings") => line.number("count"),
        "hook" => line.number("missed"),
        _ => None,
    });
    counts.fold(0, u64::saturating_add)
}
