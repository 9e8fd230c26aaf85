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
    accounts::{
        self,
        Account, //
    },
    edges::Child,
    graph::Graph,
    index::Slot,
    lifecycle::{
        Birth,
        Parent, //
    },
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
        lock::{
            Guard,
            ObjectGuard, //
        },
        mask::Mask,
        symbols::Name, //
    },
    os::platform::{
        Alone,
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
        // A young object is in the hash table, and a dead one is not.
        if let Some(slot) = crib.slot().filter(|slot| slot.key() != 0) {
            self.lock_and_settle(slot);
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn lock_and_settle(&self, slot: &Slot) {
        self.settle(&mut self.graph.lock(), slot.index(), slot);
    }

    /// Gives an object its edges and counts it in, if it is young. Its young parents are settled too.
    pub(super) fn settle(&self, graph: &mut Graph, index: u32, slot: &Slot) {
        let mut object = slot.lock_within(graph);
        let Some(crib) = self.crib_of(slot, &object) else {
            return;
        };
        let pending = crib.pending();
        self.vacate(crib, &object);
        object.set(Object::LOCAL, false);
        self.count_in_share(&object, 1);
        self.count_in_pinned(&object, 1);
        let child = Child::of(index, slot, &object);
        drop(object);
        graph.taken = graph.taken.wrapping_add(1);
        self.nursery.close(graph.taken);
        let ((parents, time), (fixtures, fixtures_time)) = (pending.parents, pending.fixtures);
        self.link_all(graph, child, &parents, time);
        self.link_all(graph, child, &fixtures.map(Parent::fixture), fixtures_time);
    }

    /// The crib of the locked `object` in `slot`, if that is young.
    #[inline(always)]
    fn crib_of(&self, slot: &Slot, object: &Object) -> Option<&Crib> {
        object
            .is_young()
            .then(|| self.nursery.crib_at(slot.next.get()))?
    }

    /// Takes an object out of its crib, with the crib's region if it uses that.
    fn vacate(&self, crib: &Crib, object: &Object) {
        if object.region() != 0 {
            crib.set_region(self, 0);
        }
        crib.set_slot(self, 0);
    }

    /// Records a birth without the graph lock, for `owner` in place of the birth's own. If it returns
    /// `None` it has recorded nothing, and `create` has to be called.
    #[inline(always)]
    pub(crate) fn create_young(&self, birth: &Birth<'_>, owner: Owner<Mark>) -> Option<Handle> {
        let category = birth.identity.category;
        let is_plain = Mask::CLIENT_MADE.has(category) && birth.parents.len() <= PARENTS;
        let is_new = !birth.found && birth.initial == 0 && birth.key != 0;
        // A run keeps accounts of its own, and looks at every birth.
        if !is_plain || !is_new || self.runs.active() != RunSet::NONE {
            return None;
        }
        Alone::with(
            #[inline(always)]
            |stamp| self.cradle(birth, owner, stamp),
        )
    }

    /// Puts a new object in the next crib of this CPU.
    #[inline(always)]
    fn cradle(&self, birth: &Birth<'_>, owner: Owner<Mark>, stamp: &Alone) -> Option<Handle> {
        let (category, dev) = (birth.identity.category, birth.identity.dev);
        let has_memory = birth.has_memory();
        let ward = self
            .nursery
            .ward(stamp.cpu, matches!(owner, Owner::Process(_)))?;
        let number = ward.next();
        self.settle_crib(ward.crib(number.wrapping_sub(YOUTH)));
        let account = match accounts::holder(category, dev, owner) {
            Some(holder) => {
                let last = ward.account().filter(|last| last.is_open_for(dev, holder));
                Some(last.or_else(|| self.change_account(ward, dev, holder))?)
            }
            None => None,
        };

        let crib = ward.crib(number);
        let (slot, mut object) = loop {
            match Self::lock_crib(crib, owner, has_memory) {
                Some(ready) => break ready,
                None => self.refit(ward, number, owner, has_memory)?,
            }
        };
        // SAFETY: A crib's slot is one of our index's.
        unsafe { self.index.insert_if_absent(slot, birth.key) }?;
        // Whoever sees that our serial has been taken must also find us in the ward.
        ward.count_birth(number);
        crib.set_parents(birth.parents, stamp.time);
        crib.set_fixtures(birth.fixtures, stamp.time);
        let value = self.add_details_to(crib.region(), category, &birth.details);
        let account = account.map_or(0, |account| account.enter(category, true));
        let serial = self.serials.take();

        let object = &mut *object;
        object.recycle(&self.tallies);
        birth.describe(object, serial, stamp.time);
        object.set(Object::LOCAL, true);
        if let Owner::Module(name) = owner {
            object.set_owner(Owner::Module(name));
        }
        object.account = account;
        value.give_to(object);
        self.record_quickly(
            category,
            &object.label,
            stamp,
            Op::Create,
            birth.site,
            value.shown,
        );
        Some(object.handle(slot.index()))
    }

    #[cold]
    #[inline(never)]
    fn change_account(&self, ward: &Ward, dev: Name, holder: Name) -> Option<&Account> {
        let account = self.accounts.open_for(dev, holder)?;
        ward.set_account(self, account.number());
        Some(account)
    }

    /// Locks the slot of a crib, if a birth can take that over as it is. The caller is on the crib's CPU,
    /// and has that to itself.
    #[inline(always)]
    fn lock_crib(
        crib: &Crib,
        owner: Owner<Mark>,
        has_memory: bool,
    ) -> Option<(&Slot, ObjectGuard<'_, Object>)> {
        let slot = crib.slot()?;
        let object = slot.object.lock_alone();
        let is_same_owner = match owner {
            Owner::Process(mark) => crib.has_mark(mark),
            Owner::Module(_) => true,
        };
        // Another CPU may have emptied the crib meanwhile, but cannot have filled it.
        let is_ready = crib.slot().is_some() && (!has_memory || crib.region().is_some());
        (is_same_owner && is_ready).then_some((slot, object))
    }

    /// Gives a crib what it lacks for a birth: a slot, a region, or a reference to the owner's entry.
    #[cold]
    #[inline(never)]
    fn refit(&self, ward: &Ward, birth: u32, owner: Owner<Mark>, has_memory: bool) -> Option<()> {
        let (graph, crib) = (&mut *self.graph.lock(), ward.crib(birth));
        let mut process = None;
        if let Owner::Process(mark) = owner {
            // One tenant's churn must not erase the dead of another.
            let queue = graph.owners.find(&self.owners, mark)?.1.tenant().queue();
            self.move_grave(graph, crib, |dead| self.queue_of(dead) != queue);
            // That may have freed the entry.
            process = Some((mark, graph.owners.find(&self.owners, mark)?));
        }

        if crib.slot().is_none() {
            let (index, slot) = graph.slots.take(&self.index.slots)?;
            slot.prepare(index);
            slot.next.set(ward.address(birth));
            crib.set_slot(self, index);
        }
        let mut object = crib.slot()?.lock_within(graph);
        if let Some((mark, (index, entry))) = process {
            // The grave is lost here, so nobody sees it with the wrong owner.
            object.recycle(&self.tallies);
            entry.add_user();
            if let Owner::Process(earlier) = object.owner() {
                graph.owners.put(&self.owners, earlier);
            }
            object.set_owner(Owner::Process(index));
            object.label.set_tenant(entry.tenant());
            crib.set_mark(mark);
        }
        if has_memory && crib.region().is_none() {
            crib.set_region(self, graph.regions.take(&self.regions)?.0);
        }
        Some(())
    }

    /// Moves the dead object of a crib to the graph's graveyard, if it `has_to_go`.
    fn move_grave(&self, graph: &mut Graph, crib: &Crib, has_to_go: impl Fn(&Object) -> bool) {
        let Some(slot) = crib.slot() else {
            return;
        };
        let object = slot.lock_within(graph);
        if object.is(Object::DEAD) && has_to_go(&object) {
            self.vacate(crib, &object);
            let queue = self.queue_of(&object);
            drop(object);
            self.add_grave(graph, slot.index(), false, queue);
        }
    }

    /// The same for all cribs. Otherwise every CPU could keep the symbols of old objects in use. May sleep.
    pub(crate) fn gather_young_graves(&self, has_to_go: impl Fn(&Object) -> bool) {
        for crib in self.nursery.wards().flat_map(Ward::cribs) {
            if crib.slot().is_some() {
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
        self.crib_of(slot, &object)
            .is_some_and(|crib| edit(&mut object, crib))
    }
}
