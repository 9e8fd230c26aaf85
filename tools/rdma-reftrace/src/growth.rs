// SPDX-License-Identifier: GPL-2.0

//! What changed between two captures.

use std::collections::{HashMap, HashSet};

use crate::blind::{self, Blindness};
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

/// A device as it can be compared between two captures.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Device<'a> {
    Named(Option<&'a str>),
    Indexed(u32),
}

/// Tells which device of one capture is which of the other, whatever they are called.
#[derive(Clone, Default)]
struct Devices {
    /// If not, indices cannot be compared, and names have to do.
    by_index: bool,
    /// A device that has gone, and the new one of its name.
    successors: HashMap<u32, u32>,
}

impl Devices {
    fn new(before: &Capture, after: &Capture) -> Self {
        let of = |capture: &Capture| -> HashMap<u32, String> {
            let lines = capture.text(Part::Objects).lines();
            let devices = lines
                .filter(|it| it.starts_with("device "))
                .flat_map(Object::parse_all);
            devices
                .filter_map(|it| Some((it.dev_index?, it.dev?.into())))
                .collect()
        };
        let (old, new) = (of(before), of(after));
        let born = new.iter().filter(|(index, _)| !old.contains_key(index));
        let born: HashMap<&String, u32> = born.map(|(&index, name)| (name, index)).collect();
        let gone = old.iter().filter(|(index, _)| !new.contains_key(index));
        Devices {
            by_index: before.same_load(after) && after.reports_gaps(),
            successors: gone
                .filter_map(|(&index, name)| Some((index, *born.get(name)?)))
                .collect(),
        }
    }

    fn of<'a>(&self, object: &Object<'a>) -> Device<'a> {
        match object.dev_index.filter(|_| self.by_index) {
            Some(index) => Device::Indexed(*self.successors.get(&index).unwrap_or(&index)),
            None => Device::Named(object.dev),
        }
    }
}

/// The category; the device; the owner and type; and the site.
type Key<'a> = (&'a str, Device<'a>, [Option<&'a str>; 2], &'a str);

struct Tally<'a>(HashMap<Key<'a>, Change<'a>>, Devices);

impl<'a> Tally<'a> {
    /// One for objects, and one for references.
    fn pair(before: &Capture, after: &Capture) -> (Self, Self) {
        let devices = Devices::new(before, after);
        (
            Tally(HashMap::new(), devices.clone()),
            Tally(HashMap::new(), devices),
        )
    }

    fn add(
        &mut self,
        side: Side,
        object: Object<'a>,
        owner: Option<&'a str>,
        site: &'a str,
        n: u64,
    ) {
        let names = [owner, object.type_name()];
        let entry = self
            .0
            .entry((object.category, self.1.of(&object), names, site));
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

    fn category(&self, _name: &str) -> bool {
        true
    }

    /// Whether every process's refusals count.
    fn has_all_processes(&self) -> bool {
        true
    }

    /// Whether a refusal that counts could have come from the cgroup of this one.
    fn is_neighbour(&self, _: &Finding) -> bool {
        true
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
        let (mut objects, mut references) = Tally::pair(before, after);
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
        let unstored = |capture| unstored_findings(capture, selection.has_all_processes());
        Growth {
            objects: objects.changes(),
            references: references.changes(),
            findings,
            unstored_findings: unstored(after).saturating_sub(unstored(earlier)),
            blind: blind::between(before, after, &|it| selection.category(it), |it| {
                selection.is_neighbour(it)
            }),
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

fn drops(capture: &Capture, reason: &str) -> u64 {
    let mut drops = lines_of(capture.text(Part::Status), "drop");
    let line = drops.find(|line| line.get("reason") == Some(reason));
    line.and_then(|line| line.number("count")).unwrap_or(0)
}

/// How many findings the module made but had no room to keep: the kernel's, and perhaps processes'.
pub fn unstored_findings(capture: &Capture, with_processes: bool) -> u64 {
    let processes = drops(capture, "user_findings") * u64::from(with_processes);
    drops(capture, "findings").saturating_add(processes)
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
