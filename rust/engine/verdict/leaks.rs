// SPDX-License-Identifier: GPL-2.0

//! What is left behind when a device is removed or a module unloads.

use super::{
    blame::Worksheet,
    finding::{
        Type,
        When, //
    },
    Checks, //
};
use crate::{
    engine::{
        base::{
            drops::Reason,
            event::UNKNOWN,
            kinds::Category,
            mask::Mask,
            symbols::{
                is_core,
                Name,
                Site,
                SiteId, //
            }, //
        },
        ledger::{
            graph::Graph,
            index::Slot,
            object::{
                Balance,
                Count,
                Handle,
                Identity,
                Object,
                Owner, //
            },
            summary::CHILDREN_MAX, //
        }, //
    },
    os::platform::{
        NoMemory,
        Os,
        Platform, //
    }, //
};

/// What only the RDMA stack itself can tell, when a module unloads.
pub(crate) trait DeviceCounts {
    /// Waits for teardown that the module started and that others finish.
    fn settle(&mut self);

    /// How many references the device at `key` has beyond those of the core and its clients.
    fn spare_references(&mut self, key: usize) -> Option<i64>;
}

/// Why an object looks leaked by a module.
#[derive(Clone, Copy)]
enum Suspicion {
    Sure,
    /// It depends on whether the device truly has this many spare references.
    Device(i64),
}

impl Checks<'_> {
    /// A device is going. Reports its members in `mask` for which `remains` gives a true count,
    /// or [`UNKNOWN`]. The others are gone, and are dropped from the ledger.
    pub(crate) fn check_removal(
        &self,
        device: usize,
        mask: Mask,
        site: SiteId,
        remains: impl Fn(&Identity, usize) -> Option<i32>,
    ) -> Option<()> {
        let (device, slot) = self.ledger.index.find(&self.ledger.graph.lock(), device)?;
        let mut next = slot.children.get();
        // The lock is dropped between members, so that interrupts are not off for long.
        for _ in 0..CHILDREN_MAX {
            let graph = self.ledger.graph.lock();
            let edge = self.ledger.edges.0.get(next);
            let edge = edge.filter(|it| it.parent.get() == device)?;
            next = edge.older.get();
            let (index, slot) = (edge.child(), self.ledger.index.slots.get(edge.child())?);
            let mut object = slot.object.lock();
            let identity = object.identity();
            if !mask.has(identity.category) || object.is(Object::DYING) {
                continue;
            }
            let refs = remains(&identity, slot.key());
            // References can be leaked anew, but an object only once.
            let is_news = !object.is(Object::LEAKED) || object.count == Count::Probed;
            object.set(Object::LEAKED, true);
            drop(object);
            drop(graph);

            let serial = identity.serial;
            match refs {
                Some(refs) if is_news => self.outlived(Handle { index, serial }, site, refs),
                Some(_) => {}
                None => {
                    self.ledger.destroy(Handle { index, serial }, None);
                    self.ledger.coverage.drops.count(Reason::MissedDeath);
                }
            }
        }
        Some(())
    }

    fn outlived(&self, subject: Handle, site: SiteId, refs: i32) {
        self.report(Type::Leak, subject, site, |facts| {
            facts.headline.when = Some(When::Removal);
            facts.refs = (refs != UNKNOWN).then_some(refs);
        });
    }

    /// Whether `module` leaves behind an object of its own.
    fn left_object(&self, object: &Object, module: Name) -> bool {
        object.owner == Owner::Module(module)
            && match object.count {
                Count::Uses => Mask::VERBS.has(object.category),
                Count::Refcount | Count::Atomic => {
                    object.tallies.held() > 0 && self.ledger.balance(object) == Balance::Exact
                }
                Count::Probed | Count::Open => false,
            }
    }

    /// Whether `module` leaves behind references on the object in `slot`.
    fn left_references(
        &self,
        graph: &Graph,
        slot: &Slot,
        module: Name,
        worksheet: &mut Worksheet,
    ) -> Option<Suspicion> {
        let (category, balance, pooled) = {
            let object = slot.object.lock();
            let mut sites = object.tallies.iter().filter(|it| it.key.is_get());
            if !sites.any(|it| self.ledger.symbols.site(it.key.site()).module == module) {
                return None;
            }
            worksheet.load(self.ledger, &object);
            (
                object.category,
                self.ledger.balance(&object),
                object.is(Object::POOLED),
            )
        };
        worksheet.settle(&self.ledger.symbols);
        // A put in the core may have been for the module's get, and been paired with the core's.
        // Children show how much the core truly holds, except that a connection holds more.
        let children = self.ledger.children(graph, slot);
        let doubt = match category {
            Category::Gid if children.has_cm_id || children.more => i64::MAX,
            Category::Gid => worksheet.discount(children.references),
            _ => 0,
        };

        let (mut own, mut all, mut exact) = (0i64, 0i64, false);
        while let Some(claim) = worksheet.next_claim(None, false) {
            let site = self.ledger.symbols.site(claim.site);
            let held = match balance {
                Balance::Open => claim.agreed,
                _ => claim.unpaired,
            } as i64;
            if site.module == module {
                own = own.saturating_add(held);
                exact |= claim.exact && site.is_source();
            }
            if !site.is(Site::CORE) {
                all = all.saturating_add(held);
            }
        }
        match category {
            Category::Device if own > 0 => Some(Suspicion::Device(all)),
            _ if exact => Some(Suspicion::Sure),
            Category::Gid if own > doubt && balance == Balance::Exact => Some(Suspicion::Sure),
            Category::Cq if own > 0 && pooled => Some(Suspicion::Sure),
            _ => None,
        }
    }

    fn suspect(
        &self,
        index: u32,
        module: Name,
        worksheet: &mut Worksheet,
    ) -> Option<(Handle, Suspicion)> {
        Os::relax();
        let slot = self.ledger.index.slots.get(index)?;
        let graph = self.ledger.graph.lock();
        let object = slot.object.lock();
        if !object.is_live() || object.is(Object::DYING | Object::LEAKED | Object::FAULTED) {
            return None;
        }
        let (serial, own) = (object.label.serial, self.left_object(&object, module));
        drop(object);
        let suspicion = match own {
            true => Suspicion::Sure,
            false => self.left_references(&graph, slot, module, worksheet)?,
        };
        Some((Handle { index, serial }, suspicion))
    }

    /// A module has run its exit function. Reports what it left behind. May sleep.
    pub(crate) fn check_unload(
        &self,
        module: Name,
        devices: &mut impl DeviceCounts,
    ) -> Result<(), NoMemory> {
        let worksheet = &mut Worksheet::new()?;
        let slots = 1..=self.ledger.graph.lock().slots.high();
        let is_client = !is_core(self.ledger.symbols.text(module));
        if is_client
            && slots
                .clone()
                .any(|it| self.suspect(it, module, worksheet).is_some())
        {
            devices.settle();
            // Later slots mostly hold later objects, and children say more than their parents.
            for (subject, suspicion) in slots
                .rev()
                .filter_map(|it| self.suspect(it, module, worksheet))
            {
                self.confirm(subject, module, suspicion, devices);
            }
        }

        // The module's own counts went with it, whether or not we were told.
        self.ledger.sweep(|graph, index, slot| {
            let object = slot.object.lock();
            if object.category == Category::Driver && object.owner == Owner::Module(module) {
                self.ledger.index.remove(graph, index, slot);
                drop(object);
                self.ledger.bury(graph, index, Some(SiteId::NONE));
            }
        });
        Ok(())
    }

    fn confirm(
        &self,
        subject: Handle,
        module: Name,
        why: Suspicion,
        devices: &mut impl DeviceCounts,
    ) -> Option<()> {
        if let Suspicion::Device(claimed) = why {
            let key = self.ledger.index.lock(subject)?.0.key();
            devices.spare_references(key).filter(|it| *it >= claimed)?;
        }
        self.ledger.index.lock(subject)?.1.set(Object::LEAKED, true);
        self.report(Type::Leak, subject, SiteId::NONE, |facts| {
            facts.headline.when = Some(When::Unload);
            facts.leaver = Some(module);
        });
        Some(())
    }
}
