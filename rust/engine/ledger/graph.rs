// SPDX-License-Identifier: GPL-2.0

//! What the graph lock guards: which slots, edges and accounts are in use, and the graveyards.

use super::{
    accounts::Account,
    details::RegionEntry,
    edges::{
        Edge,
        Family, //
    },
    graveyard::Graveyard,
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
    /// The RDMA stack's dead, and drivers'. Churn in one must not erase the other's stories.
    pub(super) graveyards: [Graveyard; 2],
    pub(crate) live: u32,
    /// An object has been refused because of `max_objects`.
    pub(super) was_full: bool,
    pub(crate) serial: u64,
}

impl Graph {
    pub(crate) fn new(serial: u64) -> Self {
        Self {
            slots: FreeList::new(SPARE_OBJECTS, |slot| &slot.next),
            edges: FreeList::new(SPARE_EDGES, |edge| &edge.next),
            families: FreeList::new(SPARE_OBJECTS, |family| &family.newest),
            accounts: FreeList::new(SPARE_ACCOUNTS, |account| &account.next),
            owners: Owners::new(),
            regions: FreeList::new(SPARE_OBJECTS, |region| &region.access),
            graveyards: Default::default(),
            live: 0,
            was_full: false,
            serial,
        }
    }
}
