// SPDX-License-Identifier: GPL-2.0

//! Objects that are born and die without the graph lock.
//!
//! Most objects die within microseconds, and nobody asks about them meanwhile. So a new object is
//! *young*: it has a slot, a serial and a line in history like any other, and hooks find it by its key.
//! But it has no edges yet, and is in none of the sums of its parents, its process or its tenant. Its crib
//! only remembers its parents' keys.
//!
//! A young object is *settled*, and so becomes an ordinary one, when any of these happens:
//!
//! - Somebody wants to look at the graph. [`Ledger::graph`] settles every young object first, and
//!   readers and checks have no other way to the graph. The watchdog does the same at each tick.
//! - It is to be an end of an edge.
//! - Its ward has had [`YOUTH`] more births.

use super::{
    details::Details,
    edges::Child,
    graph::Graph,
    index::Slot,
    lifecycle::Birth,
    nursery::{
        Crib,
        Ward,
        PARENTS,
        YOUTH, //
    },
    object::{
        Handle,
        Mark,
        Object,
        Owner, //
    },
    runs::RunSet,
    Ledger, //
};
use crate::{
    engine::base::{
        event::Op,
        kinds::Trait,
        lock::{
            Guard,
            ObjectGuard, //
        },
        mask::Mask,
        shares::Tenant, //
    },
    os::platform::{
        Os,
        Platform, //
    }, //
};

impl Ledger {
    /// Locks the graph, which then has every object that was born before this call.
    pub(crate) fn graph(&self) -> Guard<'_, Graph> {
        self.settle_all();
        self.graph.lock()
    }

    /// Settles every young object. The caller holds no lock of the ledger's.
    pub(crate) fn settle_all(&self) {
        self.serials.if_any_taken(|| {
            for ward in self.nursery.wards() {
                ward.settle(|crib| self.settle_crib(crib));
            }
        });
    }

    #[inline(always)]
    fn settle_crib(&self, crib: &Crib) {
        let index = crib.slot();
        // A young object is in the hash table, and a dead one is not.
        if let Some(slot) = self.index.slots.get(index).filter(|slot| slot.key() != 0) {
            self.lock_and_settle(index, slot);
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn lock_and_settle(&self, index: u32, slot: &Slot) {
        self.settle(&mut self.graph.lock(), index, slot);
    }

    /// Gives an object its edges and counts it in, if it is young. Its young parents are settled too.
    pub(super) fn settle(&self, graph: &mut Graph, index: u32, slot: &Slot) {
        let mut object = slot.lock_within(graph);
        let crib = object
            .is_young()
            .then(|| self.nursery.crib_at(slot.next.get()));
        let Some(crib) = crib.flatten() else {
            return;
        };
        let pending = crib.pending();
        Self::vacate(crib, &object);
        object.set(Object::LOCAL, false);
        self.count_in_share(&object, 1);
        self.count_in_pinned(&object, 1);
        let child = Child::of(index, slot, &object);
        drop(object);
        graph.taken = graph.taken.wrapping_add(1);
        self.nursery.close(graph.taken);
        self.link_all(
            graph,
            child,
            &pending.parents,
            pending.fixtures,
            pending.time,
        );
    }

    /// Takes an object out of its crib, with the crib's region if it uses that.
    fn vacate(crib: &Crib, object: &Object) {
        if object.region() != 0 {
            crib.region.set(0);
        }
        crib.set_slot(0);
    }

    /// Records a birth without the graph lock, for `owner` in place of the birth's own. If it returns
    /// `None` it has recorded nothing, and `create` has to be called.
    #[inline(always)]
    pub(crate) fn create_young(&self, birth: &mut Birth<'_>, owner: Owner<Mark>) -> Option<Handle> {
        let category = birth.identity.category;
        let is_plain = Mask::CLIENT_MADE.has(category) && birth.parents.len() <= PARENTS;
        // A run keeps accounts of its own, and looks at every birth.
        if !is_plain || birth.found || birth.key == 0 || self.runs.active() != RunSet::NONE {
            return None;
        }
        let has_memory = matches!(birth.details, Details::Region(_)) && category.is(Trait::Memory);
        Os::alone(
            #[inline(always)]
            || {
                let stamp = Os::stamp();
                let ward = self
                    .nursery
                    .ward(stamp.cpu, matches!(owner, Owner::Process(_)))?;
                let number = ward.next();
                self.settle_crib(ward.crib(number.wrapping_sub(YOUTH)));

                let crib = ward.crib(number);
                let (index, slot, mut object) = match self.lock_crib(crib, owner, has_memory) {
                    Some(ready) => ready,
                    None => {
                        self.refit(ward, number, owner, has_memory)?;
                        self.lock_crib(crib, owner, has_memory)?
                    }
                };
                let account = self.open_account(category, birth.identity.dev, owner)?;
                self.index.insert_if_absent(slot, birth.key)?;
                // Whoever sees that our serial has been taken must also find us in the ward.
                ward.count_birth(number);
                let serial = self.serials.take();

                object.recycle(&self.tallies);
                self.describe(&mut object, birth, serial, &stamp);
                object.set(Object::LOCAL, true);
                if let Owner::Module(name) = owner {
                    object.set_owner(Owner::Module(name));
                }
                crib.set_parents(birth.parents);
                crib.set_fixtures(birth.fixtures, stamp.time);
                account.enter(&mut object);
                let value = self.add_details(&mut object, &birth.details, || crib.region.get());
                self.record(&object, &stamp, Op::Create, birth.site, value);
                Some(Handle { index, serial })
            },
        )
    }

    /// Locks the slot of a crib, if a birth can take that over as it is. The caller is on the crib's CPU,
    /// and has that to itself.
    #[inline(always)]
    fn lock_crib(
        &self,
        crib: &Crib,
        owner: Owner<Mark>,
        has_memory: bool,
    ) -> Option<(u32, &Slot, ObjectGuard<'_, Object>)> {
        let index = crib.slot();
        let slot = self.index.slots.get(index)?;
        let object = slot.object.lock_alone();
        let is_same_owner = match (owner, object.owner()) {
            (Owner::Process(mark), Owner::Process(entry)) => self.owners.get(entry)?.has(mark),
            (Owner::Process(_), Owner::Module(_)) => false,
            (Owner::Module(_), _) => true,
        };
        let has_region = !has_memory || crib.region.get() != 0;
        (crib.slot() == index && is_same_owner && has_region).then_some((index, slot, object))
    }

    /// Gives a crib what it lacks for a birth: a slot, a region, or a reference to the owner's entry.
    #[cold]
    #[inline(never)]
    fn refit(&self, ward: &Ward, birth: u32, owner: Owner<Mark>, has_memory: bool) -> Option<()> {
        let (graph, crib) = (&mut *self.graph.lock(), ward.crib(birth));
        let process = match owner {
            Owner::Process(mark) => Some(graph.owners.find(&self.owners, mark)?),
            Owner::Module(_) => None,
        };
        // One tenant's churn must not erase the dead of another.
        let queue = process.map(|(_, entry)| entry.tenant().queue());
        self.move_grave(graph, crib, |dead| {
            self.tenant(dead).map(Tenant::queue) != queue
        });
        // That may have freed the entry.
        if let Owner::Process(mark) = owner {
            graph.owners.find(&self.owners, mark)?;
        }

        if crib.slot() == 0 {
            let (index, slot) = graph.slots.take(&self.index.slots)?;
            slot.prepare(index);
            slot.next.set(ward.address(birth));
            crib.set_slot(index);
        }
        let mut object = self.index.slots.get(crib.slot())?.lock_within(graph);
        if has_memory && crib.region.get() == 0 {
            crib.region.set(graph.regions.take(&self.regions)?.0);
        }
        if let Some((index, entry)) = process {
            // The grave is lost here, so nobody sees it with the wrong owner.
            object.recycle(&self.tallies);
            entry.add_user();
            if let Owner::Process(earlier) = object.owner() {
                graph.owners.put(&self.owners, earlier);
            }
            object.set_owner(Owner::Process(index));
            object.label.set_tenant(entry.tenant());
        }
        Some(())
    }

    /// Moves the dead object of a crib to the graph's graveyard, if it `has_to_go`.
    fn move_grave(&self, graph: &mut Graph, crib: &Crib, has_to_go: impl Fn(&Object) -> bool) {
        let index = crib.slot();
        let Some(slot) = self.index.slots.get(index) else {
            return;
        };
        let object = slot.lock_within(graph);
        if object.is(Object::DEAD) && has_to_go(&object) {
            Self::vacate(crib, &object);
            let queue = self.queue_of(&object);
            drop(object);
            self.add_grave(graph, index, false, queue);
        }
    }

    /// The same for all cribs. Otherwise every CPU could keep the symbols of old objects in use. May sleep.
    pub(crate) fn gather_young_graves(&self, has_to_go: impl Fn(&Object) -> bool) {
        for crib in self.nursery.wards().flat_map(Ward::cribs) {
            if crib.slot() != 0 {
                self.move_grave(&mut self.graph.lock(), crib, &has_to_go);
                Os::relax();
            }
        }
    }

    /// Runs `edit` on the object at `key` and its crib, if the object is young.
    #[inline(always)]
    pub(super) fn edit_young(
        &self,
        key: usize,
        edit: impl FnOnce(&mut Object, &Crib) -> bool,
    ) -> bool {
        let Some((slot, mut object)) = self.index.lock_slot_at(key) else {
            return false;
        };
        let crib = object
            .is_young()
            .then(|| self.nursery.crib_at(slot.next.get()));
        crib.flatten().is_some_and(|crib| edit(&mut object, crib))
    }
}
