// SPDX-License-Identifier: GPL-2.0

//! Gives back what the ledger keeps for modules and objects that have gone.

use super::{
    object::{
        Count,
        Handle,
        Object,
        Owner, //
    },
    tally::{
        Tally,
        SITES_MAX, //
    },
    Ledger, //
};
use crate::engine::base::{
    kinds::Category,
    symbols::{
        Marker,
        Name,
        SiteId, //
    }, //
};

impl Ledger {
    /// Marks the symbols of objects, live or dead, of runs and of accounts. May sleep.
    pub(crate) fn mark_symbols(&self, marker: &Marker<'_>) {
        for (_, slot) in self.slots() {
            let mut object = slot.object.lock();
            // The graveyard must not keep a tenant's share full after its objects have gone.
            let tenant = self.tenant(&object).filter(|_| object.died().is_some());
            if tenant.is_some_and(|tenant| self.symbols.are_crowded_by(tenant)) {
                object.program = SiteId::NONE;
            }
            object.mark_symbols(marker);
            self.owner(&object).mark_symbols(marker);
        }
        self.runs.mark_symbols(marker);
        self.receipts.mark_symbols(marker);
        self.users.mark_symbols(marker);
        for (_, account) in self.accounts.after(0) {
            marker.name(account.dev());
            marker.name(account.owner());
        }
    }

    /// A module has unloaded, and has been checked for leaks. May sleep.
    pub(crate) fn release_module(&self, module: Name) {
        self.gather_graves(module);
        self.gather_young_graves(|dead| dead.owner() == Owner::Module(module));
        self.sweep(|graph, index, slot| {
            let mut object = slot.object.lock();
            // The module's own counts went with it, whether or not we were told.
            if object.category == Category::Driver && object.owner() == Owner::Module(module) {
                let serial = object.label.serial;
                self.index.remove(slot);
                drop(object);
                self.bury(graph, Handle { index, serial }, Some(SiteId::NONE));
            } else if object.tallies.iter().nth(SITES_MAX / 8).is_some() {
                self.drop_settled_sites(&mut object, module);
            }
        });
        self.orphan_accounts(module);
        self.symbols.unpin_sites_of(module);
    }

    /// Drops the tallies that an unloaded module has on `object`, if they hold nothing and pair only
    /// among themselves. Each build of a module has new sites, so they would otherwise pile up on a
    /// long-lived device or GID entry.
    fn drop_settled_sites(&self, object: &mut Object, module: Name) {
        let is_its = |it: &Tally| {
            let site = self.symbols.site(it.key.site());
            let mut callers = self.symbols.frames(site.stack);
            site.module == module || callers.any(|it| self.symbols.site(it).module == module)
        };
        let (mut held, mut unpaired) = (0, 0u64);
        for tally in object.tallies.iter().filter(|it| is_its(it)) {
            held |= tally.held();
            unpaired = match tally.key.is_get() {
                true => unpaired.wrapping_add(tally.total),
                false => unpaired.wrapping_sub(tally.total),
            };
        }
        if held == 0 && (unpaired == 0 || object.count == Count::Open) {
            object.tallies.remove(&self.tallies, is_its);
        }
    }
}
