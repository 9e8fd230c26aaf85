// SPDX-License-Identifier: GPL-2.0

//! A cgroup and those above it. Nothing here can fault, even if the cgroup has gone.

use super::{
    bindings,
    memory::copy_name, //
};

/// How many of the outermost levels of a path are read.
const LEVELS: usize = 48;

/// The address of a cgroup, or zero.
#[derive(Clone, Copy)]
pub(crate) struct Cgroup(pub(super) usize);

/// The cgroups from the root down to one, without the root itself.
pub(crate) struct Ancestry {
    cgroups: [Cgroup; LEVELS],
    len: usize,
    /// The cgroup lies deeper than these.
    pub(crate) is_cut: bool,
    pub(crate) is_unified: bool,
}

impl Cgroup {
    fn facts(self) -> Option<bindings::rr_cgroup> {
        let mut facts = bindings::rr_cgroup {
            parent: 0,
            name: 0,
            id: 0,
            level: 0,
            is_unified: false,
        };
        // SAFETY: The helper survives any address.
        (self.0 != 0 && unsafe { bindings::rr_cgroup(self.0, &mut facts) }).then_some(facts)
    }

    pub(crate) fn ancestry(self) -> Ancestry {
        let own = self.facts();
        let depth = own.map_or(0, |facts| facts.level as usize);
        let mut ancestry = Ancestry {
            cgroups: [Self(0); LEVELS],
            len: depth.min(LEVELS),
            is_cut: depth > LEVELS,
            is_unified: own.is_some_and(|facts| facts.is_unified),
        };
        let upwards =
            core::iter::successors(Some(self), |cgroup| Some(Self(cgroup.facts()?.parent)));
        for (level, cgroup) in (0..depth).rev().zip(upwards) {
            if let Some(place) = ancestry.cgroups.get_mut(level) {
                *place = cgroup;
            }
        }
        ancestry
    }
}

impl Ancestry {
    fn at(&self, level: usize) -> Option<bindings::rr_cgroup> {
        self.cgroups.get(level)?.facts()
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn name_at<'a>(&self, level: usize, buffer: &'a mut [u8]) -> &'a [u8] {
        copy_name(self.at(level).map_or(0, |facts| facts.name), buffer)
    }

    pub(crate) fn id_at(&self, level: usize) -> u64 {
        self.at(level).map_or(0, |facts| facts.id)
    }
}
