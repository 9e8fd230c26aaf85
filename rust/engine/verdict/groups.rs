// SPDX-License-Identifier: GPL-2.0

//! Sorts any number of children into the few lines that a finding has room for.

use super::finding::HOLDERS;
use crate::engine::{
    base::{
        kinds::Category,
        symbols::SiteId, //
    },
    ledger::{
        edges::Hold,
        object::{
            Handle,
            Object,
            Owner, //
        },
        Ledger, //
    }, //
};

/// Children of one category, birth site and owner, and from one stack of their program.
#[derive(Clone, Copy)]
pub(super) struct Group {
    kind: ([SiteId; 2], Category, Owner<u32>, bool),
    pub(super) oldest: Handle,
    pub(super) count: u32,
    pub(super) hold: Hold,
    /// Greater is more suspect. What its provider failed to destroy comes first. A client's objects come before those that the core makes for it,
    /// and what holds a device before what merely is on it. A process's objects come after a
    /// module's, since the kernel takes them back by itself.
    rank: [bool; 4],
}

impl Group {
    /// The core's own objects are on a device until it has gone, and prove nothing.
    pub(super) fn is_evidence(&self) -> bool {
        let [has_failed, is_client, holds, _] = self.rank;
        has_failed || is_client || holds
    }
}

/// The most suspect groups, in order. Among equals, the one with the newest child is first.
#[derive(Default)]
pub(super) struct Groups {
    kept: [Option<Group>; HOLDERS],
    /// How many children are in none of them.
    pub(super) omitted: u32,
}

impl Groups {
    pub(super) fn clear(&mut self) {
        self.kept.iter_mut().for_each(|it| *it = None);
        self.omitted = 0;
    }

    /// Children must come newest first. Unless `merge`, each is a group of its own.
    pub(super) fn add(
        &mut self,
        ledger: &Ledger,
        child: (Handle, &Object),
        hold: Hold,
        merge: bool,
    ) {
        let (handle, object) = child;
        let owner = ledger.brief_owner(object);
        let has_failed = object.category != Category::Context
            && object
                .failure()
                .is_some_and(|failure| failure.is_providers());
        let sites = [object.site, object.program];
        let kind = (sites, object.category, owner, has_failed);
        let mut kept = self.kept.iter_mut().map_while(Option::as_mut);
        if let Some(group) = kept.find(|it| merge && it.kind == kind) {
            (group.oldest, group.count) = (handle, group.count.saturating_add(1));
            return;
        }

        let is_module = matches!(owner, Owner::Module(_));
        let rank = [
            has_failed,
            ledger.is_client(owner),
            hold != Hold::Member,
            is_module,
        ];
        let mut carried = Some(Group {
            kind,
            oldest: handle,
            count: 1,
            hold,
            rank,
        });
        let outranks_it = |it: &&mut Option<Group>| it.is_some_and(|it| it.rank >= rank);
        for place in self.kept.iter_mut().skip_while(outranks_it) {
            carried = core::mem::replace(place, carried);
            if carried.is_none() {
                break;
            }
        }
        self.omitted = self
            .omitted
            .saturating_add(carried.map_or(0, |it| it.count));
    }

    pub(super) fn get(&self, index: usize) -> Option<Group> {
        *self.kept.get(index)?
    }

    pub(super) fn len(&self) -> usize {
        self.kept.iter().take_while(|it| it.is_some()).count()
    }
}
