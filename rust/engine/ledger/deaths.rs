// SPDX-License-Identifier: GPL-2.0

//! An object's way from its death, through a graveyard, to a free slot.

use super::{
    graph::Graph,
    index::Slot,
    object::{
        Handle,
        Object,
        Owner, //
    },
    runs::RunSet,
    Ledger, //
};
use crate::{
    engine::base::{
        event::Op,
        kinds::Category,
        lock::ObjectGuard,
        shares::Tenant,
        symbols::{
            Path,
            SiteId, //
        }, //
    },
    os::platform::{
        Alone,
        Os,
        Platform,
        Stamp, //
    }, //
};

impl Ledger {
    /// Moves an object to the graveyard. With no `site`, nobody saw it die.
    #[inline(always)]
    pub(crate) fn destroy(&self, handle: Handle, site: Option<SiteId>) {
        match site {
            Some(site) => self.destroy_at(handle, site),
            None => drop(self.bury(&mut self.graph(), handle, None)),
        }
    }

    /// The same for the live object at `key`, if there is one.
    #[inline(never)]
    pub(crate) fn destroy_at_key(&self, key: usize, site: SiteId) {
        self.destroy_found(site, || self.index.find(key));
    }

    #[inline(never)]
    fn destroy_at(&self, handle: Handle, site: SiteId) {
        self.destroy_found(site, || self.index.lock_alone(handle));
    }

    #[inline(always)]
    fn destroy_found<'a>(
        &'a self,
        site: SiteId,
        find: impl FnOnce() -> Option<(&'a Slot, ObjectGuard<'a, Object>)>,
    ) {
        let older = Alone::with(
            #[inline(always)]
            |alone| {
                let (slot, mut object) = find()?;
                if !object.is_young() {
                    return Some(object.handle(slot.index()));
                }
                // Its crib is its grave.
                self.leave_open_account(&mut object);
                self.tombs.add(slot, &object);
                self.index.remove(slot);
                self.mark_dead_at(&mut object, alone, Some(site));
                None
            },
        );
        if let Some(handle) = older {
            self.destroy_older(handle, site);
        }
    }

    #[inline(never)]
    fn destroy_older(&self, handle: Handle, site: SiteId) {
        let Some((_, mut object)) = self.index.lock(handle) else {
            return;
        };
        if object.is(Object::LOCAL) {
            let (cpu, name) = (self.mark_dead(&mut object, Some(site)), object.name());
            drop(object);
            return self.bury_locally(cpu, handle.index, name);
        }
        let is_device = object.category == Category::Device;
        drop(object);
        if is_device {
            self.settle_all();
        }
        self.bury(&mut self.graph.lock(), handle, Some(site));
    }

    /// Records the death of a live object. Returns the CPU that it died on.
    #[inline(never)]
    fn mark_dead(&self, object: &mut Object, site: Option<SiteId>) -> u32 {
        let stamp = Os::stamp();
        self.mark_dead_at(object, &stamp, site);
        stamp.cpu
    }

    #[inline(always)]
    fn mark_dead_at(&self, object: &mut Object, stamp: &Stamp, site: Option<SiteId>) {
        object.set(Object::DEAD, true);
        object.set(Object::LOCAL, false);
        object.set(Object::EVICTED, site.is_none());
        (object.died, object.death_site) = (stamp.time, site.unwrap_or_default());
        if let Some(site) = site {
            let value = self.last_value(object);
            self.record_quickly(
                object.category,
                &object.label,
                stamp,
                Op::Destroy,
                site,
                value,
            );
            if !self.symbols.is_noted(object.stack) {
                self.note_balanced_birth(object);
            }
        }
        if object.is(Object::RECLAIMED) || self.runs.active() != RunSet::NONE {
            self.tell_of_death(object, site.is_some());
        }
    }

    /// Teaches blame that objects which are born as this one was do get destroyed.
    #[cold]
    #[inline(never)]
    fn note_balanced_birth(&self, dead: &Object) {
        if dead.death_site != SiteId::NONE && !dead.is(Object::LEAKED) {
            self.symbols
                .note_balanced(dead.site, dead.stack, &Path::default());
        }
    }

    /// Tells runs and the agent of a process's object. Unless the death was `seen`, we have only lost
    /// sight of the object.
    #[cold]
    #[inline(never)]
    fn tell_of_death(&self, object: &Object, seen: bool) {
        if !matches!(object.owner(), Owner::Process(_)) {
            return;
        }
        if self.runs.active() != RunSet::NONE {
            self.tell_runs_of_death(object, seen);
        }
        if seen && object.is(Object::RECLAIMED) {
            self.sink
                .reclaimed(&self.symbols, &|| self.summary(0, object));
        }
    }

    /// Which of a graveyard's queues an object goes in: that of its type for a driver's, and otherwise
    /// that of its tenant.
    pub(super) fn queue_of(&self, object: &Object) -> u32 {
        match object.category {
            Category::Driver => object.name().0,
            _ => self.tenant(object).map_or(u32::MAX, Tenant::queue),
        }
    }

    /// The object is not young.
    pub(super) fn bury(
        &self,
        graph: &mut Graph,
        handle: Handle,
        site: Option<SiteId>,
    ) -> Option<()> {
        let (index, slot) = (handle.index, self.index.slots.get(handle.index)?);
        let (is_drivers, queue) = {
            let object = &mut *slot.lock_within(graph);
            if !object.is_live() || object.label.serial != handle.serial {
                return None;
            }
            self.count_in_pinned(object, -1);
            self.count_in_share(object, -1);
            self.mark_dead(object, site);
            self.leave_account(graph, object, site.is_some());
            self.tombs.add(slot, object);
            // Only drivers' counts stay in the hash table, where a late get or put looks for them.
            if object.category != Category::Driver || site.is_none() {
                self.index.remove(slot);
            }
            (object.category == Category::Driver, self.queue_of(object))
        };
        graph.taken = graph.taken.wrapping_sub(1);
        self.nursery.reopen(graph.taken);
        self.unlink_where(graph, slot, |_| true);
        if site.is_none() {
            return self.free_if_unused(graph, index);
        }
        self.add_grave(graph, index, is_drivers, queue)
    }

    /// Puts a dead object in one of the graph's graveyards.
    pub(super) fn add_grave(
        &self,
        graph: &mut Graph,
        index: u32,
        is_drivers: bool,
        queue: u32,
    ) -> Option<()> {
        let graveyard = graph.graveyards.get_mut(usize::from(is_drivers))?;
        let oldest = graveyard.push(&self.index.slots, index, queue)?;
        let slot = self.index.slots.get(oldest)?;
        let mut object = slot.lock_within(graph);
        object.set(Object::EVICTED, true);
        self.index.remove(slot);
        drop(object);
        self.free_if_unused(graph, oldest)
    }

    pub(super) fn free_if_unused(&self, graph: &mut Graph, index: u32) -> Option<()> {
        let slot = self.index.slots.get(index)?;
        if slot.family.get() != 0 {
            return None;
        }
        let mut object = slot.lock_within(graph);
        if object.is(Object::EVICTED) {
            let old = core::mem::take(&mut *object);
            self.free_details(graph, &old);
            if let Owner::Process(owner) = old.owner() {
                graph.owners.put(&self.owners, owner);
            }
            self.tallies.give(old.tallies);
            graph.slots.give(index, slot);
        }
        Some(())
    }

    /// Visits every live object, taking the graph lock anew for each. May sleep.
    pub(crate) fn sweep(&self, mut visit: impl FnMut(&mut Graph, u32, &Slot)) {
        for (index, slot) in self.slots() {
            let graph = &mut *self.graph.lock();
            if slot.lock_within(graph).is_live() {
                self.settle(graph, index, slot);
                visit(graph, index, slot);
            }
        }
    }

    /// Drops the objects whose deaths we will not see. May sleep.
    pub(crate) fn forget_objects(&self, is_lost: impl Fn(&Object) -> bool) {
        self.sweep(|graph, index, slot| {
            let object = slot.lock_within(graph);
            let (is_lost, serial) = (is_lost(&object), object.label.serial);
            drop(object);
            if is_lost {
                self.bury(graph, Handle { index, serial }, None);
            }
        });
        self.trim_accounts();
    }
}
