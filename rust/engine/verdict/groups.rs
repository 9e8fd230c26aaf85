// SPDX-License-Identifier: GPL-2.0

//! Sorts any number of children into the few lines that a finding has room for.

use super::prelude::*;

/// How suspect a child is. Ranks compare field by field, and the greater rank is listed first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// The provider has failed to destroy the child.
    has_failed: bool,
    /// A client owns the child. The core's objects are mostly made for a client's.
    is_clients: bool,
    /// The child raises its parent's count. An object that merely is on a device does not.
    holds: bool,
    /// A module owns the child. The kernel destroys a process's objects by itself.
    is_modules: bool,
}

/// Children of one category and owner, made at one site in the kernel and by one stack of their program.
#[derive(Clone, Copy)]
pub(super) struct Group {
    likeness: ([SiteId; 2], Category, Owner<u32>, bool),
    pub(super) oldest: Handle,
    pub(super) count: u32,
    pub(super) hold: Hold,
    rank: Rank,
    /// When its oldest child was born, and its newest.
    born: (Ticks, Ticks),
}

impl Group {
    /// The core's own objects are on a device until the device has gone, so they prove nothing.
    pub(super) fn is_evidence(self) -> bool {
        self.rank.has_failed || self.rank.is_clients || self.rank.holds
    }
}

/// The most suspect groups, in order. Among equals, the group with the newest child is first.
#[derive(Default)]
pub(super) struct Groups {
    pub(super) kept: [Option<Group>; HOLDERS],
    /// How many children are in none of those groups.
    pub(super) omitted: u32,
}

impl Groups {
    /// Adds the child in slot `index`. Unless `merge` is set, each child is a group of its own.
    ///
    /// Children come in the order of their edges, and a young object gets its edges late. So the times of
    /// their births decide which is the oldest.
    pub(super) fn add(
        &mut self,
        ledger: &Ledger,
        index: u32,
        child: &Object,
        hold: Hold,
        merge: bool,
    ) {
        let (oldest, category, failure) = (child.handle(index), child.category, child.failure());
        let has_failed = failure.is_some_and(|failure| failure.is_providers(category));
        let owner = ledger.brief_owner(child);
        let likeness = ([child.site, child.program], category, owner, has_failed);
        let is_like =
            |place: &Option<Group>| merge && place.is_some_and(|group| group.likeness == likeness);
        let known = self.kept.iter().position(is_like);
        let group = match known.and_then(|place| self.kept.get_mut(place)?.take()) {
            Some(group) => Group {
                oldest: if child.born <= group.born.0 {
                    oldest
                } else {
                    group.oldest
                },
                count: group.count.saturating_add(1),
                born: (group.born.0.min(child.born), group.born.1.max(child.born)),
                ..group
            },
            None => Group {
                likeness,
                oldest,
                count: 1,
                hold,
                rank: Rank {
                    has_failed,
                    is_clients: ledger.is_client(owner),
                    holds: hold != Hold::Member,
                    is_modules: matches!(owner, Owner::Module(_)),
                },
                born: (child.born, child.born),
            },
        };

        // Each less suspect group moves down, as far as the place that this one has left. If it is new, the
        // last may fall off the end.
        let order = |group: Group| (group.rank, group.born.1);
        let stays =
            |place: &&mut Option<Group>| place.is_some_and(|other| order(other) >= order(group));
        let mut carried = Some(group);
        for place in self.kept.iter_mut().skip_while(stays) {
            carried = core::mem::replace(place, carried);
            if carried.is_none() {
                break;
            }
        }
        let fallen = carried.map_or(0, |group| group.count);
        self.omitted = self.omitted.saturating_add(fallen);
    }
}
