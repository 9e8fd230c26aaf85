// SPDX-License-Identifier: GPL-2.0

//! Frees the names, sites and stacks that nothing refers to any more.

use super::{
    chain,
    intern::Interner,
    Name,
    SiteId,
    StackId,
    Symbols, //
};
use crate::{
    engine::base::shares::Tenant,
    os::platform::{
        Os,
        Platform, //
    }, //
};

/// Is shown every id that is in use, during a collection.
pub(crate) struct Marker<'a> {
    symbols: &'a Symbols,
    /// How many more names, and sites, may be kept for history alone.
    spare_names: u32,
    spare_sites: u32,
}

fn mark_if_room(table: &Interner, id: u32, spare: &mut u32) {
    if *spare > 0 && table.mark(id) == Some(true) {
        *spare = spare.saturating_sub(1);
    }
    table.retire(id);
}

impl Marker<'_> {
    pub(crate) fn name(&self, name: Name) {
        self.symbols.names.mark(name.0);
    }

    pub(crate) fn site(&self, site: SiteId) {
        self.symbols.sites.mark(site.0);
    }

    pub(crate) fn stack(&self, stack: StackId) {
        self.symbols.stacks.mark(stack.0);
    }

    /// For an event in a ring. Old events must not crowd out live objects, so past a fourth of a
    /// table they lose their words, and read as unknown.
    pub(crate) fn event(&mut self, name: Name, site: SiteId) {
        mark_if_room(&self.symbols.names, name.0, &mut self.spare_names);
        mark_if_room(&self.symbols.sites, site.0, &mut self.spare_sites);
    }
}

impl Symbols {
    pub(crate) fn want_collection(&self) -> bool {
        self.tables().into_iter().any(Interner::wants_collection) || self.routes.wants_recycling()
    }

    /// Whether a tenant holds a large part of some table.
    pub(crate) fn are_crowded_by(&self, tenant: Tenant) -> bool {
        self.tables()
            .iter()
            .any(|table| table.is_crowded_by(tenant))
    }

    /// A process has no live object any more. If its tenant has many symbols, they may be free now.
    pub(crate) fn process_has_gone(&self, tenant: Tenant) {
        for table in self.tables() {
            if table.is_crowded_by(tenant) {
                table.ask_for_collection();
            }
        }
    }

    /// Frees all but what `roots` marks and what that refers to. Only one may run at a time. May
    /// sleep.
    pub(crate) fn collect(&self, roots: impl FnOnce(&mut Marker<'_>)) {
        self.tables().into_iter().for_each(Interner::unmark_all);
        self.cache.clear();
        // An event that got its ids before this has to store them before we look.
        // SAFETY: Whoever follows a route has a `Frame`, and `Platform` promises to wait for those. Only
        // one collection runs at a time.
        unsafe { self.routes.recycle(Os::wait_for_events) };
        let marker = &mut Marker {
            symbols: self,
            spare_names: self.names.capacity() / 4,
            spare_sites: self.sites.capacity() / 4,
        };
        roots(marker);

        for site in self.sites.marked().map(SiteId) {
            marker.site(self.hint(site));
        }
        for site in self.sites.marked().map(SiteId) {
            marker.stack(self.site(site).stack);
            marker.site(self.plain(site));
        }
        for stack in self.stacks.marked() {
            chain(&self.stacks, stack).for_each(|(id, _)| marker.stack(StackId(id)));
            self.frames(StackId(stack)).for_each(|it| marker.site(it));
        }
        for id in self.sites.marked().map(SiteId) {
            let site = self.site(id);
            for name in [site.module, site.function, site.stem, site.file, site.tag] {
                marker.name(name);
            }
            marker.name(self.balanced_caller(id));
        }
        for name in self.names.marked().map(Name) {
            chain(&self.names, self.first_piece(name)).for_each(|(id, _)| marker.name(Name(id)));
        }
        self.tables().into_iter().for_each(Interner::sweep);
        self.relations.clear();
    }
}
