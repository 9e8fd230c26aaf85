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
        shares::Tenant,
        symbols::{
            Path,
            SiteId, //
        }, //
    },
    os::platform::{
        Os,
        Platform, //
    }, //
};

impl Ledger {
    /// Moves an object to the graveyard. With no `site`, nobody saw it die.
    pub(crate) fn destroy(&self, handle: Handle, site: Option<SiteId>) {
        let Some((_, mut object)) = self.index.lock(handle) else {
            return;
        };
        if object.is(Object::LOCAL) && site.is_some() {
            let (cpu, name) = (self.mark_dead(&mut object, site), object.name());
            drop(object);
            return self.bury_locally(cpu, handle.index, name);
        }
        drop(object);
        self.bury(&mut self.graph.lock(), handle, site);
    }

    /// Records the death of a live object. Returns the CPU that it died on.
    fn mark_dead(&self, object: &mut Object, site: Option<SiteId>) -> u32 {
        let stamp = Os::stamp();
        object.set(Object::DEAD, true);
        object.set(Object::LOCAL, false);
        object.set(Object::EVICTED, site.is_none());
        (object.died, object.death_site) = (stamp.time, site.unwrap_or_default());
        let value = self.end_details(object);
        if matches!(object.owner(), Owner::Process(_)) {
            self.process_object_died(object, site.is_some());
        }
        if let Some(site) = site {
            self.record(object, &stamp, Op::Destroy, site, value);
            let is_balanced = site != SiteId::NONE && !object.is(Object::LEAKED);
            if is_balanced && !self.symbols.is_noted(object.stack) {
                self.symbols
                    .note_balanced(object.site, object.stack, &Path::default());
            }
        }
        stamp.cpu
    }

    /// Unless the death was `seen`, we have only lost sight of the object.
    fn process_object_died(&self, object: &Object, seen: bool) {
        self.count_in_share(object, -1);
        if self.runs.active() != RunSet::NONE {
            self.tell_runs_of_death(object, seen);
        }
        if seen && object.is(Object::RECLAIMED) {
            self.sink
                .reclaimed(&self.symbols, &|| self.summary(0, object));
        }
    }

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
            self.mark_dead(object, site);
            self.leave_account(graph, object, site.is_some());
            // Only a wrapper can report a use after the death, so only drivers' counts stay in the hash
            // table.
            if object.category != Category::Driver || site.is_none() {
                self.index.remove(slot);
            }
            match object.category {
                Category::Driver => (true, object.name().0),
                _ => (false, self.tenant(object).map_or(u32::MAX, Tenant::queue)),
            }
        };
        graph.taken = graph.taken.wrapping_sub(1);
        self.unlink_where(graph, slot, |_| true);
        if site.is_none() {
            return self.free_if_unused(graph, index);
        }
        self.add_grave(graph, index, is_drivers, queue)
    }

    /// Puts a dead object in one of the graph's graveyards. `queue` is the type of a driver's object, and
    /// otherwise its tenant.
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
