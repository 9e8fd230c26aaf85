// SPDX-License-Identifier: GPL-2.0

//! Where a hooked function was called from, and the gets and puts that are recorded for that place.

use super::{
    Call,
    Glimpse, //
};
use crate::{
    engine::{
        ask,
        object::Owner,
        shortcuts::Change,
        symbols::{
            SiteId,
            StackId, //
        },
        Category, //
    },
    os::platform::Alone, //
};

/// An object's key, and its count before a get or a put.
type Count = (usize, i32);

impl Glimpse<'_> {
    /// As [`Call::record_usual`].
    #[inline(always)]
    pub(super) fn record_usual<C: Change>(&self, category: Category, count: Count) -> bool {
        self.shortcut(
            #[inline(always)]
            |alone, caller| {
                let path = (ask::reference(category), caller);
                self.context.recorder.usual::<C>(alone, path, count, None)
            },
        )
    }
}

impl Call<'_> {
    #[inline(always)]
    pub(super) fn site(&self) -> SiteId {
        self.recorder.site_at(self.caller.ip)
    }

    pub(super) fn stack(&self) -> StackId {
        self.recorder.caller_stack(self.caller)
    }

    /// The site of a get or a put. `None` if a driver's wrapper reports the same call, which would
    /// count it twice.
    #[inline(always)]
    pub(super) fn reference_site(&self, category: Category) -> Option<SiteId> {
        self.recorder.hooked_path(category, self.caller)
    }

    /// Where an object dies. For a kernel client's object that includes the callers, so that a later use of
    /// the object can be told who destroyed it.
    #[inline(always)]
    pub(super) fn death_site(&self, is_clients: bool) -> SiteId {
        let path = is_clients.then(|| self.reference_site(Category::Driver));
        path.flatten().unwrap_or_else(|| self.site())
    }

    /// The site with its whole stack, for a fault.
    pub(super) fn stacked_site(&self) -> SiteId {
        self.recorder.with_stack(self.site(), self.stack())
    }

    /// The module that made the call.
    pub(super) fn module<P>(&self) -> Owner<P> {
        Owner::Module(self.recorder.symbols.site(self.site()).module)
    }

    /// Records a get or a put, if its call path is known and the object has a tally for that path. Returns
    /// whether it has.
    #[inline(always)]
    pub(super) fn record_usual<C: Change>(&self, category: Category, count: Count) -> bool {
        Alone::for_shortcut(
            #[inline(always)]
            |alone| {
                let path = (ask::reference(category), self.caller);
                self.recorder.usual::<C>(alone, path, count, None)
            },
        )
    }

    /// Records a get of an object that should be in the ledger.
    pub(super) fn get(&self, category: Category, key: usize, before: i32) -> Option<()> {
        let site = self.reference_site(category)?;
        (!self.recorder.get(key, site, before, None)).then(|| self.lose_event(category))
    }

    /// Records a put of an object that should be in the ledger.
    pub(super) fn put(&self, category: Category, key: usize, before: i32) -> Option<()> {
        let site = self.reference_site(category)?;
        (!self.recorder.put(key, site, before, None)).then(|| self.lose_event(category))
    }
}
