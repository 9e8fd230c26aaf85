// SPDX-License-Identifier: GPL-2.0

//! What the graph lock guards: which slots, edges and accounts are in use, and the graveyards.

use super::{
    accounts::Account,
    details::RegionEntry,
    edges::{
        Edge,
        Family, //
    },
    graveyard::{
        Graveyard,
        GRAVES, //
    },
    index::Slot,
    owners::Owners, //
};
use crate::engine::base::storage::FreeList;

const SPARE_OBJECTS: u32 = 8192;
const SPARE_EDGES: u32 = 32768;
const SPARE_ACCOUNTS: u32 = 512;

pub(crate) struct Graph {
    pub(crate) slots: FreeList<Slot>,
    pub(crate) edges: FreeList<Edge>,
    pub(super) families: FreeList<Family>,
    pub(super) accounts: FreeList<Account>,
    pub(super) owners: Owners,
    pub(super) regions: FreeList<RegionEntry>,
    /// The RDMA stack's dead, and those of drivers' that no CPU keeps. Churn in one must not erase
    /// the other's stories.
    pub(super) graveyards: [Graveyard; 2],
    /// What counts toward `max_objects`: the live objects, and the CPUs' spare slots.
    pub(super) taken: u32,
    /// An object has been refused because of `max_objects`.
    pub(super) was_full: bool,
}

impl Graph {
    pub(crate) fn new() -> Self {
        Self {
            slots: FreeList::new(SPARE_OBJECTS, |slot| &slot.next),
            edges: FreeList::new(SPARE_EDGES, |edge| &edge.next),
            families: FreeList::new(SPARE_OBJECTS, |family| &family.newest),
            accounts: FreeList::new(SPARE_ACCOUNTS, |account| &account.next),
            owners: Owners::new(),
            regions: FreeList::new(SPARE_OBJECTS, |region| &region.access),
            graveyards: [GRAVES; 2].map(Graveyard::new),
            taken: 0,
            was_full: false,
        }
    }
}
