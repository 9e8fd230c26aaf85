// SPDX-License-Identifier: GPL-2.0

//! Tells what is the command's from what else goes on in the host.

use std::collections::{HashMap, HashSet};

use super::registration::{tagged_objects, Registration};
use super::suppressions::Suppressions;
use super::watcher::Seen;
use crate::analysis::growth::Selection;
use crate::commands::diff::Filtered;
use crate::format::block::Finding;
use crate::format::line::Line;
use crate::format::site::Site;
use crate::format::snapshot::{Capture, Part};
use crate::model::ledger::{Object, Stacks};

/// The module says whose a process's object is. An object that the kernel makes in a worker, and a
/// reference, can be for anybody. Those count if a driver has them, and not if the RDMA core does.
pub struct Ours<'f> {
    filter: Filtered<'f>,
    run: &'f Registration,
    suppressions: &'f Suppressions,
    stacks: Stacks<'f>,
    /// The modules that made objects in strangers' system calls during the run, and none in ours.
    strangers_modules: HashSet<&'f str>,
    /// As [`made_once_by_providers`] gives them.
    providers_own: HashSet<u64>,
}

/// The serials of the objects that an adapter's driver has made once, for itself. mlx5 makes a QP and a CQ
/// when the first MR is registered on a device, and keeps them. A second object from the same place in the
/// driver makes both count, since that is what a leak in the driver looks like.
fn made_once_by_providers(capture: &Capture) -> HashSet<u64> {
    let lines = || capture.text(Part::Objects).lines();
    let devices = lines().filter(|line| line.starts_with("device "));
    let devices = devices.flat_map(Object::parse_all);
    let drivers: HashSet<_> = devices
        .map(|device| (device.dev_index, device.owner))
        .collect();
    let mut by_site: HashMap<_, Vec<u64>> = HashMap::new();
    let of_modules = lines().filter(|line| !line.contains(" pid="));
    for object in of_modules.flat_map(Object::parse_all) {
        // A driver's own counts come from wrappers, which its author wants checked.
        let is_verbs = !matches!(object.category, "device" | "driver");
        if is_verbs && drivers.contains(&(object.dev_index, object.owner)) {
            let place = (object.dev_index, object.category, object.site());
            by_site.entry(place).or_default().push(object.serial);
        }
    }
    let singles = by_site.into_values().filter(|serials| serials.len() == 1);
    singles.flatten().collect()
}

fn has_asker(object: &Object) -> bool {
    object.line.fields().any(|(key, _)| key == "runs")
}

impl<'f> Ours<'f> {
    pub fn new(
        filter: Filtered<'f>,
        run: &'f Registration,
        seen: &Seen,
        suppressions: &'f Suppressions,
        after: &'f Capture,
    ) -> Self {
        let strangers_modules = tagged_objects(after)
            .filter(|object| object.pid.is_none() && !run.tag.is_on(&object.line))
            .filter_map(|object| object.owner)
            .filter(|module| !seen.modules.contains(*module))
            .collect();
        Ours {
            filter,
            run,
            suppressions,
            stacks: Stacks::new(after.text(Part::Stacks)),
            strangers_modules,
            providers_own: made_once_by_providers(after),
        }
    }

    /// The user has named an owner, and so asks for all that the kernel does in that name.
    fn wants_all_of_kernel(&self) -> bool {
        self.filter.0.scope.owner.is_some()
    }

    fn is_driver(&self, module: Option<&str>) -> bool {
        module.is_some_and(|module| self.run.is_driver(module))
    }

    fn has(&self, object: &Object) -> bool {
        let may_be_ours = || {
            let is_for_strangers = object
                .owner
                .is_some_and(|module| self.strangers_modules.contains(module));
            !has_asker(object) && self.is_driver(object.owner) && !is_for_strangers
        };
        if object.pid.is_none() && self.wants_all_of_kernel() {
            return true;
        }
        let is_ours = self.run.tag.is_on(&object.line) || (object.pid.is_none() && may_be_ours());
        is_ours && !self.providers_own.contains(&object.serial)
    }

    /// The module of the function that keeps a reference, which the core may have taken for it.
    fn keeper<'a>(&'a self, holder: &Line<'a>) -> Option<&'a str> {
        let function = holder.get("kept_by")?;
        let mut frames = self.stacks.of(holder).into_iter().map(Site::parse);
        frames.find(|frame| frame.symbol == Some(function))?.module
    }
}

impl Selection for Ours<'_> {
    fn object(&self, object: &Object) -> bool {
        let is_suppressed = || self.suppressions.cover(&self.stacks.of(&object.line));
        self.has(object) && self.filter.object(object) && !is_suppressed()
    }

    fn reference<'a>(&self, object: &Object<'a>, holder: &Line<'a>) -> bool {
        let is_ours = if self.run.tag.is_on(&object.line) {
            !self.suppressions.cover(&self.stacks.of(&object.line))
        } else {
            let is_drivers =
                || self.is_driver(holder.module()) || self.is_driver(self.keeper(holder));
            object.pid.is_none()
                && (self.wants_all_of_kernel() || (!has_asker(object) && is_drivers()))
        };
        // The references that an object already had when the module found it have no site.
        let is_older = object.found && matches!(holder.site, None | Some("?"));
        is_ours && !is_older && self.filter.reference(object, holder)
    }

    fn finding(&self, finding: &Finding) -> bool {
        self.filter.finding(finding)
    }
}
