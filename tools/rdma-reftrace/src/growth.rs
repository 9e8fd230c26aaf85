// SPDX-License-Identifier: GPL-2.0

//! What changed between two captures.

use std::collections::{HashMap, HashSet};

use crate::format::block::Finding;
use crate::format::line::{lines, lines_of};
use crate::format::snapshot::{Capture, Part};
use crate::ledger::{Holders, Object};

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

/// The category; the device, owner and type; and the site.
type Key<'a> = (&'a str, [Option<&'a str>; 3], &'a str);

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
        let names = [object.dev, owner, object.type_name()];
        let entry = self.0.entry((object.category, names, site));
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

    /// Adds the references of a capture. `visit` sees each object, so that none is parsed twice.
    fn add_references(
        &mut self,
        side: Side,
        capture: &'a Capture,
        selection: &impl Selection,
        mut visit: impl FnMut(Object<'a>),
    ) {
        let holders = Holders::new(capture.text(Part::Holders));
        for object in Object::parse_all(capture.text(Part::Objects)) {
            visit(object);
            for holder in holders.of(&object) {
                // To a filter, a reference belongs to the code that took it.
                let mut held = object;
                held.line.site = holder.site;
                held.owner = holder.module();
                if let Some(count) = holder.number("count").filter(|_| selection.object(&held)) {
                    self.add(side, held, None, held.site(), count);
                }
            }
        }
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
        let (mut objects, mut references) = (Tally::default(), Tally::default());
        for (side, capture) in [(Side::Before, before), (Side::After, after)] {
            references.add_references(side, capture, selection, |object| {
                if selection.object(&object) {
                    objects.add_object(side, object);
                }
            });
        }
        let mut growth = Self::with(objects, references, before, after, selection);
        growth
            .objects
            .retain(|change| !(change.object.found && change.growth() > 0));
        growth
    }

    /// Counts the objects that were born between the two and are still there, whatever else died.
    pub fn survivors(before: &'a Capture, after: &'a Capture, selection: &impl Selection) -> Self {
        let (mut objects, mut references) = (Tally::default(), Tally::default());
        let mut old = HashSet::new();
        references.add_references(Side::Before, before, selection, |object| {
            old.insert(object.serial);
        });
        references.add_references(Side::After, after, selection, |object| {
            if !object.found && !old.contains(&object.serial) && selection.object(&object) {
                objects.add_object(Side::After, object);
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
