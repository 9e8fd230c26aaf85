// SPDX-License-Identifier: GPL-2.0

//! What changed between two captures.

use std::collections::{HashMap, HashSet};

use crate::format::block::Finding;
use crate::format::line::{lines, lines_of, Line};
use crate::format::snapshot::{Capture, Part};
use crate::ledger::Object;

/// The files that a comparison draws on.
pub const PARTS: [Part; 3] = [Part::Objects, Part::Holders, Part::Findings];

/// The objects that were born at one site, or the references that were taken at one.
#[derive(Clone, Debug)]
pub struct Change<'a> {
    /// One of the objects: the newest, if the number grew.
    pub object: Object<'a>,
    pub site: &'a str,
    pub before: u64,
    pub after: u64,
}

impl Change<'_> {
    pub fn growth(&self) -> i128 {
        i128::from(self.after) - i128::from(self.before)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Before,
    After,
}

type Key<'a> = (&'a str, Option<&'a str>, Option<&'a str>, &'a str);

#[derive(Default)]
struct Tally<'a>(HashMap<Key<'a>, Change<'a>>);

impl<'a> Tally<'a> {
    fn add(
        &mut self,
        side: Side,
        object: Object<'a>,
        owner: Option<&'a str>,
        site: &'a str,
        n: u64,
    ) {
        let entry = self.0.entry((object.category, object.dev, owner, site));
        let change = entry.or_insert(Change {
            object,
            site,
            before: 0,
            after: 0,
        });
        if side == Side::Before {
            change.before = change.before.saturating_add(n);
            return;
        }
        if change.after == 0 || object.serial > change.object.serial {
            change.object = object;
        }
        change.after = change.after.saturating_add(n);
    }

    fn add_object(&mut self, side: Side, object: Object<'a>) {
        self.add(side, object, object.owner, object.site(), 1);
    }

    /// Those whose number changed, greatest growth first.
    fn changes(self) -> Vec<Change<'a>> {
        let mut changes: Vec<_> = self
            .0
            .into_iter()
            .filter(|(_, c)| c.growth() != 0)
            .collect();
        changes.sort_by_key(|(key, change)| (-change.growth(), *key));
        changes.into_iter().map(|(_, change)| change).collect()
    }
}

/// Decides what takes part in a comparison.
pub trait Selection {
    fn object(&self, object: &Object) -> bool;
    fn finding(&self, finding: &Finding) -> bool;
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
}

impl<'a> Growth<'a> {
    /// Compares the number of objects from each birth site.
    pub fn net(before: &'a Capture, after: &'a Capture, selection: &impl Selection) -> Self {
        let mut tally = Tally::default();
        for (side, capture) in [(Side::Before, before), (Side::After, after)] {
            for object in objects(capture).filter(|object| selection.object(object)) {
                tally.add_object(side, object);
            }
        }
        let mut changes = tally.changes();
        changes.retain(|change| !(change.object.found && change.growth() > 0));
        Self::with(changes, before, after, selection)
    }

    /// Counts the objects that were born between the two and are still there, whatever else died.
    pub fn survivors(before: &'a Capture, after: &'a Capture, selection: &impl Selection) -> Self {
        let old: HashSet<u64> = objects(before).map(|object| object.serial).collect();
        let mut tally = Tally::default();
        for object in objects(after) {
            if !object.found && !old.contains(&object.serial) && selection.object(&object) {
                tally.add_object(Side::After, object);
            }
        }
        let mut growth = Self::with(tally.changes(), before, after, selection);
        growth.references.retain(|change| change.growth() > 0);
        growth
    }

    fn with(
        objects: Vec<Change<'a>>,
        before: &'a Capture,
        after: &'a Capture,
        selection: &impl Selection,
    ) -> Self {
        let mut references = Tally::default();
        count_references(&mut references, Side::Before, before, selection);
        count_references(&mut references, Side::After, after, selection);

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
            objects,
            references: references.changes(),
            findings,
            unstored_findings: unstored_findings(after).saturating_sub(unstored_findings(earlier)),
            dropped: dropped(after).saturating_sub(dropped(earlier)),
        }
    }

    /// Whether anything grew but the core's pool of CQs, which is meant to.
    pub fn has_grown(&self) -> bool {
        let mut objects = self
            .objects
            .iter()
            .filter(|change| !change.object.is_pooled());
        objects.any(|change| change.growth() > 0)
            || self.references.iter().any(|change| change.growth() > 0)
    }

    pub fn is_suspect(&self) -> bool {
        self.has_grown() || !self.findings.is_empty() || self.unstored_findings > 0
    }
}

fn objects(capture: &Capture) -> impl Iterator<Item = Object<'_>> {
    Object::parse_all(capture.text(Part::Objects))
}

fn count_references<'a>(
    tally: &mut Tally<'a>,
    side: Side,
    capture: &'a Capture,
    selection: &impl Selection,
) {
    let counted = |line: Line<'a>| Some((line.number("serial")?, line.number("count")?, line.site));
    let mut holders: Vec<(u64, u64, _)> = lines(capture.text(Part::Holders))
        .filter_map(counted)
        .collect();
    if holders.is_empty() {
        return;
    }
    holders.sort_unstable_by_key(|holder| holder.0);
    for object in objects(capture) {
        let start = holders.partition_point(|holder| holder.0 < object.serial);
        let own = holders[start..]
            .iter()
            .take_while(|holder| holder.0 == object.serial);
        for &(_, count, site) in own {
            // To a filter, a reference belongs to the code that took it.
            let mut held = object;
            held.line.site = site;
            held.owner = crate::filter::module(&held.line);
            if selection.object(&held) {
                tally.add(side, held, None, held.site(), count);
            }
        }
    }
}

/// How many findings the module made but had no room to keep.
pub fn unstored_findings(capture: &Capture) -> u64 {
    let drops = lines_of(capture.text(Part::Status), "drop");
    let mut ours = drops.filter(|line| line.get("reason") == Some("findings"));
    ours.next()
        .and_then(|line| line.number("count"))
        .unwrap_or(0)
}

/// How many events the module dropped, or its probes missed.
pub fn dropped(capture: &Capture) -> u64 {
    let counts = lines(capture.text(Part::Status)).filter_map(|line| match line.word(0) {
        "drop" => line.number("count"),
        "hook" => line.number("missed"),
        _ => None,
    });
    counts.fold(0, u64::saturating_add)
}
