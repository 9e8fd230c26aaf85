// SPDX-License-Identifier: GPL-2.0

//! Where a hooked function was called from, and the gets and puts that are recorded for that place.

use super::Call;
use crate::engine::{
    object::Owner,
    symbols::{
        SiteId,
        StackId, //
    },
    Category, //
};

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

    /// The site with its whole stack, for a fault.
    pub(super) fn stacked_site(&self) -> SiteId {
        self.recorder.with_stack(self.site(), self.stack())
    }

    /// The module that made the call.
    pub(super) fn module<P>(&self) -> Owner<P> {
        Owner::Module(self.recorder.symbols.site(self.site()).module)
    }

    /// Records a get of an object that should be in the ledger.
    #[inline(always)]
    pub(super) fn get(&self, category: Category, key: usize, before: i32) -> Option<()> {
        let site = self.reference_site(category)?;
        (!self.recorder.get(key, site, before, None)).then(|| self.lose_event(category))
    }

    /// Records a put of an object that should be in the ledger.
    #[inline(always)]
    pub(super) fn put(&self, category: Category, key: usize, before: i32) -> Option<()> {
        let site = self.reference_site(category)?;
        (!self.recorder.put(key, site, before, None)).then(|| self.lose_event(category))
    }
}
