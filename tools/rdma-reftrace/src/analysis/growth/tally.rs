// SPDX-License-Identifier: GPL-2.0

//! Counts objects and references on both sides of a comparison, by where they came from.

use std::collections::HashMap;

use super::Selection;
use crate::analysis::pinned::Pinned;
use crate::format::snapshot::{Capture, Part};
use crate::model::ledger::{Holders, Object};

/// The objects that were born at one site, or the references that were taken at one.
#[derive(Clone, Debug)]
pub struct Change<'a> {
    /// One of the objects: the newest, if the number grew.
    pub object: Object<'a>,
    pub site: &'a str,
    /// Their stack in their program, from its call into the RDMA libraries outwards.
    pub frames: Vec<&'a str>,
    pub before: u64,
    pub after: u64,
    pub pinned_before: Pinned,
    pub pinned_after: Pinned,
}

impl Change<'_> {
    pub fn growth(&self) -> i128 {
        i128::from(self.after) - i128::from(self.before)
    }

    pub fn pinned_growth(&self) -> Option<i64> {
        self.pinned_after.since(&self.pinned_before)
    }

    pub fn has_grown(&self) -> bool {
        self.growth() > 0 || self.pinned_growth() > Some(0)
    }

    fn has_changed(&self) -> bool {
        self.growth() != 0 || self.pinned_growth().is_some_and(|bytes| bytes != 0)
    }

    fn absorb(&mut self, other: &Change) {
        self.before = self.before.saturating_add(other.before);
        self.after = self.after.saturating_add(other.after);
        self.pinned_before.add(other.pinned_before);
        self.pinned_after.add(other.pinned_after);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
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

/// Each [`Key`] is split by the stack in the program, which is empty where it is not known.
pub struct Tally<'a>(HashMap<(Key<'a>, Vec<&'a str>), Change<'a>>, Devices);

impl<'a> Tally<'a> {
    /// One for objects, and one for references.
    pub fn pair(before: &Capture, after: &Capture) -> (Self, Self) {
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
        frames: &[&'a str],
        (n, pinned): (u64, Pinned),
    ) {
        let (names, site) = ([owner, object.type_name()], object.site());
        let key = (object.category, self.1.of(&object), names, site);
        let entry = self.0.entry((key, frames.to_vec()));
        let change = entry.or_insert_with(|| Change {
            object,
            site,
            frames: frames.to_vec(),
            before: 0,
            after: 0,
            pinned_before: Pinned::default(),
            pinned_after: Pinned::default(),
        });
        if side == Side::Before {
            change.before = change.before.saturating_add(n);
            change.pinned_before.add(pinned);
            return;
        }
        if change.after == 0 || object.seniority() > change.object.seniority() {
            change.object = object;
        }
        change.after = change.after.saturating_add(n);
        change.pinned_after.add(pinned);
    }

    pub fn add_object(&mut self, side: Side, object: Object<'a>, frames: &[&'a str]) {
        self.add(side, object, object.owner, frames, (1, Pinned::of(&object)));
    }

    /// Adds the references of a capture. `visit` sees each object, so that none is parsed twice.
    pub fn add_references(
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
                // A tracked count is first seen when it is first used, which can be long after its birth.
                let count = holder
                    .number("count")
                    .filter(|_| !object.tracked || holder.site.is_some_and(|site| site != "?"));
                if let Some(count) = count.filter(|_| selection.reference(&object, &holder)) {
                    let held = object.as_held_by(&holder);
                    self.add(side, held, None, &[], (count, Pinned::default()));
                }
            }
        }
    }

    /// When the agent starts or stops, objects with no stack give way to their like with one, or
    /// the reverse. Unless their sum has grown, that is no growth, so they are counted as one.
    fn join_replaced(&mut self) {
        let unknown = self
            .0
            .iter()
            .filter(|(key, it)| key.1.is_empty() && it.has_changed());
        let mut sums: HashMap<_, _> = unknown.map(|(key, it)| (key.0, it.clone())).collect();
        for ((key, _), change) in self.0.iter().filter(|(key, _)| !key.1.is_empty()) {
            sums.entry(*key).and_modify(|sum| sum.absorb(change));
        }
        sums.retain(|_, sum| !sum.has_grown());
        self.0.retain(|(key, _), _| !sums.contains_key(key));
        let joined = sums.into_iter().map(|(key, sum)| ((key, Vec::new()), sum));
        self.0.extend(joined);
    }

    /// Those that changed, greatest growth first.
    pub fn changes(mut self) -> Vec<Change<'a>> {
        self.join_replaced();
        let mut changes = Vec::from_iter(self.0.into_iter().filter(|it| it.1.has_changed()));
        changes.sort_by(|a, b| (-a.1.growth(), &a.0).cmp(&(-b.1.growth(), &b.0)));
        changes.into_iter().map(|(_, change)| change).collect()
    }
}
