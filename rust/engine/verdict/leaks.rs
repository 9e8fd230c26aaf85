// SPDX-License-Identifier: GPL-2.0

//! Finds what a module leaves behind when it unloads: its own objects, and references to others'.

use super::prelude::*;
use crate::engine::ledger::tally::Key;

/// What only the RDMA stack itself can tell, when a module unloads.
pub(crate) trait DeviceCounts {
    /// Waits for teardown that the module has started, and that the core's workers finish.
    fn settle(&mut self);

    /// How many references the device at `key` has, beyond those of the core and its clients.
    fn spare_references(&mut self, key: usize) -> Option<i64>;

    /// Whether `address` is in the module's own variables.
    fn is_static(&self, _address: usize) -> bool {
        false
    }
}

/// How sure we are that a module has leaked an object, or a reference to it.
#[derive(Clone, Copy)]
enum Suspicion {
    Sure,
    /// A device's gets are inline code. It is a leak only if the device truly has this many spare references.
    Device(i64),
    /// The references may be a connection's, or their puts may have been missed.
    Unclear,
}

impl Checks<'_> {
    /// Whether `module` leaves behind an object of its own.
    fn left_object(&self, object: &Object, module: Name) -> bool {
        object.owner() == Owner::Module(module)
            && match object.count {
                Count::Uses => Mask::CLIENT_MADE.has(object.category),
                Count::Refcount | Count::Atomic => {
                    object.tallies.held() > 0 && self.ledger.balance(object) == Balance::Exact
                }
                Count::Probed | Count::Open | Count::Tracked => false,
            }
    }

    /// Whether `module` seems to leave behind the object in slot `index`, or references to that object.
    fn suspect(
        &self,
        (index, slot): (u32, &Slot),
        module: Name,
        worksheet: &mut Worksheet,
    ) -> Option<(Handle, Suspicion)> {
        let (ledger, symbols) = (self.ledger, &self.ledger.symbols);
        let (graph, object) = (ledger.graph(), slot.object.lock());
        let (handle, category) = (object.handle(index), object.category);
        let is_settled = object.is(Object::DYING | Object::LEAKED | Object::FAULTED);
        if !object.is_live() || is_settled || object.count == Count::Tracked {
            return None;
        }
        if self.left_object(&object, module) {
            return Some((handle, Suspicion::Sure));
        }
        let is_modules_get = |key: Key| key.is_get() && symbols.site(key.site()).module == module;
        if !object.tallies.iter().any(|tally| is_modules_get(tally.key)) {
            return None;
        }
        worksheet.load(ledger, &object);
        let (balance, is_pooled) = (ledger.balance(&object), object.is(Object::POOLED));
        let children = ledger.edges.children(&graph, slot);
        drop(object);
        drop(graph);

        // A put in the core may have been for the module's get. So this many of the references that the
        // module seems to hold may really be those of the core's children.
        let doubt = worksheet.blame(symbols, &|| children, Question::default());
        let (mut of_module, mut of_clients) = (0i64, 0i64);
        // One of the module's references is certain; the core cannot have dropped one of them since the
        // module took it; and the core holds more than its children explain, as it does for a connection.
        let (mut is_exact, mut is_untouched, mut has_surplus) = (false, false, false);
        while let Some(claim) = worksheet.next_claim() {
            let site = symbols.site(claim.site);
            let held = match balance {
                Balance::Open => claim.agreed,
                Balance::Exact | Balance::Partial => claim.unpaired,
            } as i64;
            if site.module == module {
                of_module = of_module.saturating_add(held);
                is_exact |= claim.site_is_exact && site.is_source();
                is_untouched |= claim.is_untouched;
            }
            match site.is(Site::CORE) {
                true => has_surplus |= children.has_cm_id,
                false => of_clients = of_clients.saturating_add(held),
            }
        }
        let suspicion = match category.is(Trait::CoreHolds) && of_module > doubt {
            _ if category == Category::Device && of_module > 0 => Suspicion::Device(of_clients),
            _ if is_exact || (is_pooled && of_module > 0) => Suspicion::Sure,
            true if balance == Balance::Exact && (is_untouched || !has_surplus) => Suspicion::Sure,
            true => Suspicion::Unclear,
            false => return None,
        };
        Some((handle, suspicion))
    }

    /// A module has run its exit function. Reports what it left behind. May sleep.
    pub(crate) fn check_unload(
        &self,
        module: Name,
        devices: &mut impl DeviceCounts,
    ) -> Result<(), NoMemory> {
        let (ledger, worksheet) = (self.ledger, &mut Worksheet::new()?);
        // A leaked count comes first, since it explains the objects that it has kept.
        self.check_counts_at_unload(module, worksheet, &|address| devices.is_static(address));
        self.check_receipts_at_unload(module);
        let mut suspect = |slot| self.suspect(slot, module, worksheet);
        if ledger.symbols.is(module, is_core) || ledger.slots().find_map(&mut suspect).is_none() {
            return Ok(());
        }
        devices.settle();
        // Later slots mostly have later objects. So a child is reported before its parent, which says less.
        for (subject, suspicion) in ledger.slots().rev().filter_map(suspect) {
            let found = ledger.index.lock(subject);
            let Some((key, category)) = found.map(|(slot, object)| (slot.key(), object.category))
            else {
                continue;
            };
            match suspicion {
                Suspicion::Device(claimed) if devices.spare_references(key) < Some(claimed) => {}
                Suspicion::Device(_) | Suspicion::Sure => self.report_unload(subject, module),
                Suspicion::Unclear => self.miss(category, Reason::Undecided),
            }
        }
        Ok(())
    }

    pub(super) fn report_unload(&self, subject: Handle, module: Name) {
        let object = self.ledger.index.lock(subject);
        if object.is_some_and(|(_, mut object)| object.mark(Object::LEAKED)) {
            let fault = Fault::of(Cause::LeakAtUnload(module), subject);
            self.file(Gatherer::Worker, &fault);
        }
    }
}
