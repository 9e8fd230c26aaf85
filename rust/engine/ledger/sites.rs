// SPDX-License-Identifier: GPL-2.0

//! Turns text into names, and return addresses into sites and stacks.

use super::Ledger;
use crate::{
    engine::base::{
        drops::{
            Reason,
            Scope, //
        },
        mask::Mask,
        symbols::{
            is_core,
            Name,
            Site,
            SiteId,
            StackId, //
        },
        unwind::{
            self,
            FRAMES, //
        }, //
    },
    os::platform::{
        Frame,
        Os,
        Platform, //
    }, //
};
use core::sync::atomic::Ordering::Relaxed;

/// The kernel's functions whose callers have to drop the references that they take. A compiler can
/// leave a copy of an inline one in a driver.
const HANDING_ON: [&[u8]; 12] = [
    b"__refcount_add_not_zero",
    b"ib_device_try_get",
    b"refcount_inc_not_zero",
    b"ib_create_ah_from_wc",
    b"ib_init_ah_attr_from_path",
    b"ib_init_ah_attr_from_wc",
    b"ib_init_ah_from_mcmember",
    b"rdma_copy_ah_attr",
    b"rdma_replace_ah_attr",
    b"rdma_rw_ctx_init",
    b"rdma_rw_ctx_init_bvec",
    b"rdma_rw_ctx_signature_init",
];

/// Set in the cache, on the id of a site inside a wrapper. Real ids are even.
const WRAPPED: u32 = 1;

/// A path's hash starts from its site, which is even. This starts a stack's.
const STACK_SEED: usize = 1;

impl Ledger {
    /// For what only adds detail to a report.
    fn or_drop<T: Default>(&self, id: Option<T>) -> T {
        id.unwrap_or_else(|| {
            self.coverage.drops.count(Mask::ALL, Reason::Names);
            T::default()
        })
    }

    /// For what blame depends on. Without it, an event is paired wrongly, or has no owner.
    fn or_miss<T: Default>(&self, id: Option<T>) -> T {
        id.unwrap_or_else(|| {
            self.coverage
                .missed(Scope::All, Mask::ALL, Reason::Names, 1);
            T::default()
        })
    }

    pub(crate) fn name(&self, text: &[u8]) -> Name {
        self.or_miss(self.symbols.add_name(text))
    }

    /// The name of the device that has this index in the RDMA core, and is called `text` now.
    pub(crate) fn device_name(&self, index: u32, text: &[u8]) -> Name {
        self.or_drop(self.symbols.add_device(index, text))
    }

    /// For the name of an object, such as an address. A host can have any number of those, and
    /// they must not crowd out the names of code.
    pub(crate) fn transient_name(&self, text: &[u8]) -> Name {
        self.or_drop(match self.symbols.names_are_scarce() {
            true => self.symbols.find_name(text),
            false => self.symbols.add_name(text),
        })
    }

    pub(crate) fn site(&self, site: &Site) -> SiteId {
        self.or_miss(self.symbols.add_site(site))
    }

    pub(crate) fn stack(&self, frames: &[SiteId]) -> StackId {
        match frames {
            [] => StackId::NONE,
            _ => self.or_drop(self.symbols.add_stack(frames)),
        }
    }

    #[inline(always)]
    fn cached(&self, address: usize) -> SiteId {
        self.symbols
            .cached(address)
            .unwrap_or_else(|| self.look_up(address))
    }

    #[cold]
    #[inline(never)]
    fn look_up(&self, address: usize) -> SiteId {
        let id = Os::with_symbol(address, |symbol| {
            const MARK: &[u8] = b"reftrace_unprobed";
            let wrapped = symbol.function.windows(MARK.len()).any(|it| it == MARK);
            // The kernel's own code calls none of the RDMA stack, so a tail call hid the caller.
            let anonymous = symbol.module.is_empty() || symbol.function == b"rdma_destroy_ah_attr";
            let flag = |flag, on| if on { flag } else { 0 };
            let stem = symbol.function.split(|it| *it == b'.').next();
            let stem = stem.unwrap_or(symbol.function);
            let id = self.site(&Site {
                module: self.name(symbol.module),
                function: self.name(symbol.function),
                stem: self.name(stem),
                place: symbol.offset,
                size: symbol.size,
                flags: flag(Site::CORE, is_core(symbol.module))
                    | flag(Site::ANONYMOUS, anonymous)
                    | flag(Site::HANDS_ON, HANDING_ON.contains(&stem)),
                ..Site::default()
            });
            SiteId(id.0 | flag(WRAPPED, wrapped))
        });
        let id = id.unwrap_or(SiteId::NONE);
        self.symbols.cache(address, id);
        id
    }

    /// The site of a return address.
    #[inline(always)]
    pub(crate) fn site_at(&self, address: usize) -> SiteId {
        SiteId(self.cached(address).0 & !WRAPPED)
    }

    /// The same, or `None` inside a wrapper, which reports its event itself.
    #[inline(always)]
    pub(crate) fn unwrapped_site_at(&self, address: usize) -> Option<SiteId> {
        Some(self.cached(address)).filter(|site| site.0 & WRAPPED == 0)
    }

    /// Call it when code comes or goes, since other code may have its addresses next.
    pub(crate) fn forget_addresses(&self) {
        self.unwinder.forget();
        self.symbols.forget_addresses();
    }

    #[inline(never)]
    fn stack_at(&self, addresses: &[usize]) -> StackId {
        let mut frames = [SiteId::NONE; FRAMES];
        let name = |(frame, address): (&mut SiteId, &usize)| *frame = self.site_at(*address);
        let len = frames.iter_mut().zip(addresses).map(name).count();
        self.stack(frames.get(..len).unwrap_or(&[]))
    }

    /// The stack of whoever called a probed function or a wrapper.
    #[inline(never)]
    pub(crate) fn caller_stack(&self, caller: &Frame) -> StackId {
        let hash = self.unwinder.hash(STACK_SEED, caller, FRAMES);
        let known = hash.and_then(|it| self.symbols.cached_stack(it));
        known.unwrap_or_else(|| self.walk_stack(caller))
    }

    #[cold]
    #[inline(never)]
    fn walk_stack(&self, caller: &Frame) -> StackId {
        let buffer = &mut [0; FRAMES];
        let addresses = self.unwinder.walk(caller, buffer);
        let hash = unwind::hash(STACK_SEED, addresses);
        self.symbols.cached_stack(hash).unwrap_or_else(|| {
            let stack = self.stack_at(addresses);
            self.symbols.cache_stack(hash, stack);
            stack
        })
    }

    /// `site`, told apart by the stack that it is reached through.
    #[cold]
    pub(crate) fn with_stack(&self, site: SiteId, stack: StackId) -> SiteId {
        if site == SiteId::NONE || stack == StackId::NONE {
            return site;
        }
        match self.or_drop(self.symbols.add_path(site, stack)) {
            SiteId::NONE => site,
            path => path,
        }
    }

    /// How many return addresses a get or a put records: none, or its own and its callers'.
    #[inline(always)]
    pub(crate) fn depth(&self, is_stacked: bool) -> usize {
        match self.coverage.callers.load(Relaxed) {
            _ if is_stacked => FRAMES,
            0 => 0,
            callers => (callers as usize).wrapping_add(1).min(FRAMES),
        }
    }

    /// `site`, told apart by the return addresses that it is reached through.
    #[inline(always)]
    pub(crate) fn path_at(&self, site: SiteId, addresses: &[usize]) -> SiteId {
        let hash = unwind::hash(site.0 as usize, addresses);
        let known = self.symbols.cached(hash);
        known.unwrap_or_else(|| self.add_path(site, addresses, hash))
    }

    #[cold]
    #[inline(never)]
    fn add_path(&self, site: SiteId, addresses: &[usize], hash: usize) -> SiteId {
        let path = self.with_stack(site, self.stack_at(addresses));
        if path != site {
            self.symbols.cache(hash, path);
        }
        path
    }

    /// `site`, told apart by its callers from `caller` on, or by its whole stack.
    #[inline(always)]
    pub(crate) fn path(&self, site: SiteId, caller: &Frame, is_stacked: bool) -> SiteId {
        match self.depth(is_stacked) {
            0 => site,
            depth => self.path_of(site, caller, depth),
        }
    }

    #[inline(never)]
    fn path_of(&self, site: SiteId, caller: &Frame, depth: usize) -> SiteId {
        let hash = self.unwinder.hash(site.0 as usize, caller, depth);
        let known = hash.and_then(|it| self.symbols.cached(it));
        known.unwrap_or_else(|| self.walk_path(site, caller, depth))
    }

    #[cold]
    #[inline(never)]
    fn walk_path(&self, site: SiteId, caller: &Frame, depth: usize) -> SiteId {
        let mut buffer = [0; FRAMES];
        let buffer = buffer.get_mut(..depth).unwrap_or(&mut []);
        self.path_at(site, self.unwinder.walk(caller, buffer))
    }
}
