// SPDX-License-Identifier: GPL-2.0

//! What is left behind when a module unloads.

use super::{
    blame::{
        Question,
        Worksheet, //
    },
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
            edges::Children,
            object::{
                Balance,
                Count,
                Handle,
                Object,
                Owner, //
            }, //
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
    /// The references may be a connection's, or their puts may have been missed.
    Unclear,
}

impl Checks<'_> {
    /// Whether `module` leaves behind an object of its own.
    fn left_object(&self, object: &Object, module: Name) -> bool {
        object.owner() == Owner::Module(module)
            && match object.count {
                Count::Uses => Mask::VERBS.with(Category::Mad.into()).has(object.category),
                Count::Refcount | Count::Atomic => {
                    object.tallies.held() > 0 && self.ledger.balance(object) == Balance::Exact
                }
                Count::Probed | Count::Open => false,
            }
    }

    /// Whether `module` leaves behind references on the object whose tallies are in `worksheet`.
    fn left_references(
        &self,
        (category, balance, pooled): (Category, Balance, bool),
        children: &Children,
        module: Name,
        worksheet: &mut Worksheet,
    ) -> Option<Suspicion> {
        // A put in the core may have been for the module's get, and been paired with the core's.
        // Children show how much the core truly holds, except that a connection holds more.
        let doubt = worksheet.blame(&self.ledger.symbols, &|| *children, Question::default());

        let (mut own, mut all, mut exact) = (0i64, 0i64, false);
        // Whether the module took a reference that the core cannot have dropped since.
        let mut untouched = false;
        // Whether the core holds more than its children do, as it does for a connection.
        let mut has_surplus = false;
        while let Some(claim) = worksheet.next_claim() {
            let site = self.ledger.symbols.site(claim.site);
            let held = match balance {
                Balance::Open => claim.agreed,
                _ => claim.unpaired,
            } as i64;
            if site.module == module {
                own = own.saturating_add(held);
                exact |= claim.site_is_exact && site.is_source();
                untouched |= claim.is_untouched;
            }
            has_surplus |= site.is(Site::CORE) && children.has_cm_id;
            if !site.is(Site::CORE) {
                all = all.saturating_add(held);
            }
        }
        match category {
            Category::Device if own > 0 => Some(Suspicion::Device(all)),
            _ if exact => Some(Suspicion::Sure),
            Category::Gid if own > doubt => {
                match balance == Balance::Exact && (untouched || !has_surplus) {
                    true => Some(Suspicion::Sure),
                    false => Some(Suspicion::Unclear),
                }
            }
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
        let serial = object.label.serial;
        if self.left_object(&object, module) {
            return Some((Handle { index, serial }, Suspicion::Sure));
        }
        let mut sites = object.tallies.iter().filter(|it| it.key.is_get());
        if !sites.any(|it| self.ledger.symbols.site(it.key.site()).module == module) {
            return None;
        }
        worksheet.load(self.ledger, &object);
        let balance = self.ledger.balance(&object);
        let traits = (object.category, balance, object.is(Object::POOLED));
        let children = self.ledger.edges.children(&graph, slot);
        drop(sites);
        drop(object);
        drop(graph);
        let suspicion = self.left_references(traits, &children, module, worksheet)?;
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
        let is_client = !self.ledger.symbols.is(module, is_core);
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
        Ok(())
    }

    fn confirm(
        &self,
        subject: Handle,
        module: Name,
        why: Suspicion,
        devices: &mut impl DeviceCounts,
    ) -> Option<()> {
        match why {
            Suspicion::Sure => {}
            Suspicion::Device(claimed) => {
                let key = self.ledger.index.lock(subject)?.0.key();
                devices.spare_references(key).filter(|it| *it >= claimed)?;
            }
            Suspicion::Unclear => {
                self.ledger
                    .coverage
                    .drops
                    .count(Category::Gid, Reason::Undecided);
                return None;
            }
        }
        self.ledger.index.lock(subject)?.1.set(Object::LEAKED, true);
        self.file_whole(Type::Leak, Some(subject), SiteId::NONE, &|facts| {
            facts.headline.when = Some(When::Unload);
            facts.leaver = Some(module);
        });
        Some(())
    }
}
