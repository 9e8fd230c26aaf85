// SPDX-License-Identifier: GPL-2.0

//! What the ledger can say about one object.

use super::{
    details::Details,
    object::{
        Balance,
        Count,
        Failure,
        Handle,
        Identity,
        Object,
        Owner, //
    },
    runs::RunSet,
    Ledger, //
};
use crate::{
    engine::base::{
        mask::Mask,
        shares::Tenant,
        symbols::{
            is_core,
            Marker,
            SiteId,
            StackId, //
        }, //
    },
    os::platform::Ticks, //
};

/// A copy of an object's facts, for reports.
#[derive(Clone, Copy, Default)]
pub(crate) struct Summary {
    pub(crate) identity: Identity,
    pub(crate) owner: Owner,
    pub(crate) born: Ticks,
    pub(crate) died: Option<Ticks>,
    pub(crate) death_site: SiteId,
    pub(crate) failure: Option<Failure>,
    pub(crate) found: bool,
    pub(crate) tracked: bool,
    /// `None` for something that is not in the ledger.
    pub(crate) balance: Option<Balance>,
    pub(crate) site: SiteId,
    pub(crate) stack: StackId,
    pub(crate) program: SiteId,
    pub(crate) details: Details,
    pub(crate) reclaimed: bool,
    /// As `Ledger::claimants` gives them.
    pub(crate) runs: Option<RunSet>,
    /// Its slot, where its program's stack can be looked for later.
    pub(crate) index: u32,
}

impl Summary {
    pub(crate) fn mark_symbols(&self, marker: &Marker<'_>) {
        self.identity.mark_symbols(marker);
        self.owner.mark_symbols(marker);
        marker.site(self.site);
        marker.site(self.program);
        marker.site(self.death_site);
        marker.stack(self.stack);
    }
}

impl Ledger {
    /// Whether we have seen every event of these categories that could bear on the object.
    fn is_covered(&self, object: &Object, mask: Mask) -> bool {
        match object.owner() {
            Owner::Process(_) => self.coverage.processes_covered_since(mask, object.born),
            Owner::Module(_) => self.coverage.covered_since(mask, object.born),
        }
    }

    pub(crate) fn balance(&self, object: &Object) -> Balance {
        let needed = Mask::of(&[object.category]).with(object.category.counted_children());
        if object.count == Count::Open {
            Balance::Open
        } else if object.is(Object::PARTIAL) || !self.is_covered(object, needed) {
            Balance::Partial
        } else {
            Balance::Exact
        }
    }

    /// Whether the object may have a child or a reference that we failed to see.
    pub(crate) fn may_lack_holders(&self, object: &Object) -> bool {
        let needed = object.category.holders().with(object.category.into());
        object.is(Object::PARTIAL) || !self.is_covered(object, needed)
    }

    pub(crate) fn owner(&self, object: &Object) -> Owner {
        match object.owner() {
            Owner::Module(name) => Owner::Module(name),
            Owner::Process(index) => match self.owners.get(index) {
                Some(entry) => Owner::Process(entry.process()),
                None => Owner::default(),
            },
        }
    }

    /// The owner, with a process as its pid. That is much quicker than all its details.
    pub(crate) fn brief_owner(&self, object: &Object) -> Owner<u32> {
        match object.owner() {
            Owner::Process(it) => Owner::Process(self.owners.get(it).map_or(0, |it| it.pid.get())),
            module => module,
        }
    }

    /// The tenant of a process's object.
    pub(crate) fn tenant(&self, object: &Object) -> Option<Tenant> {
        match object.owner() {
            Owner::Process(index) => self.owners.get(index).map(|entry| entry.tenant()),
            Owner::Module(_) => None,
        }
    }

    pub(crate) fn tenant_of(&self, handle: Handle) -> Option<Tenant> {
        self.tenant(&self.index.lock(handle)?.1)
    }

    /// `object` is in the slot at `index`.
    pub(crate) fn summary(&self, index: u32, object: &Object) -> Summary {
        Summary {
            identity: object.identity(),
            owner: self.owner(object),
            born: object.born,
            died: object.died(),
            death_site: object.death_site,
            failure: object.failure(),
            found: object.is(Object::FOUND),
            tracked: object.count == Count::Tracked,
            balance: Some(self.balance(object)),
            site: object.site,
            stack: object.stack,
            program: object.program,
            details: self.details(object),
            reclaimed: object.is(Object::RECLAIMED) && !object.is_live(),
            runs: (self.runs.active() != RunSet::NONE)
                .then(|| self.claimants(object))
                .flatten(),
            index,
        }
    }

    pub(crate) fn summary_of(&self, handle: Handle) -> Option<Summary> {
        Some(self.summary(handle.index, &self.index.lock(handle)?.1))
    }

    /// Whether a process or a client module owns the object, and not the RDMA core.
    pub(crate) fn is_client(&self, owner: Owner<u32>) -> bool {
        match owner {
            Owner::Module(name) => !self.symbols.is(name, is_core),
            Owner::Process(_) => true,
        }
    }
}
