// SPDX-License-Identifier: GPL-2.0

//! Turns text into names, and return addresses into sites and stacks.

use super::Ledger;
use crate::{
    engine::base::{
        drops::{
            Reason,
            Scope, //
        },
        kinds::Category,
        mask::Mask,
        symbols::{
            is_core,
            Name,
            Site,
            SiteId,
            StackId,
            SITE_BITS, //
        },
        unwind::{
            self,
            Question,
            Route,
            Ticket,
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

/// The kernel's functions that take or drop references for their callers. A compiler can
/// leave a copy of an inline one in a driver.
const HANDING_ON: &[&[u8]] = &[
    b"__refcount_add",
    b"__refcount_add_not_zero",
    b"__refcount_dec",
    b"__refcount_inc",
    b"__refcount_sub_and_test",
    b"ib_device_try_get",
    b"kref_get",
    b"kref_get_unless_zero",
    b"kref_put",
    b"refcount_dec",
    b"refcount_dec_and_test",
    b"refcount_inc",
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

/// The questions that routes answer. A question below `1 << SITE_BITS` is a driver's site, and asks for its
/// path with as many callers as the settings give to every object that the site can be used on.
pub(crate) mod ask {
    use super::*;

    /// Added to a driver's site whose object decides: it wants a whole stack, or only its callers.
    pub(super) const STACKED: u32 = 1 << SITE_BITS;
    pub(super) const UNSTACKED: u32 = 2 << SITE_BITS;
    pub(super) const STACK: Question = Question(3 << SITE_BITS);
    /// Added to every question while walks are checked, so that `find_quickly` knows no answer.
    pub(super) const CHECKED: u32 = 8 << SITE_BITS;

    /// The path of a get or a put at a driver's `site`, where that does not depend on the object.
    #[inline(always)]
    pub(crate) const fn driver(site: SiteId) -> Question {
        Question(site.0)
    }

    /// The path of a hooked get or put.
    #[inline(always)]
    pub(crate) const fn reference(category: Category) -> Question {
        Question(4 << SITE_BITS | (category as u32) << 1)
    }
}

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

    /// Call it when code comes or goes, since other code may have its addresses next. Call it too when the
    /// settings for callers, stacks or checked walks have changed.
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

    /// Answers a `question` that `find_quickly` could not. If its route is new, `identify` gets the first
    /// `depth` return addresses. It returns the answer, and whether that may be given again.
    #[inline(always)]
    fn answer(
        &self,
        (ticket, question): (Ticket, Question),
        from: &Frame,
        depth: impl FnOnce() -> usize,
        identify: impl Fn(&[usize]) -> (u32, bool),
    ) -> u32 {
        let checking = self.unwinder.checking.load(Relaxed);
        let question = Question(question.0 | if checking { ask::CHECKED } else { 0 });
        match self.symbols.routes.find(question, from) {
            Some(known) if !checking => known,
            known => self.learn((ticket, question), from, depth(), known, &identify),
        }
    }

    /// `known` is the answer that a route has given, if that is to be checked.
    #[cold]
    #[inline(never)]
    fn learn(
        &self,
        (ticket, question): (Ticket, Question),
        from: &Frame,
        depth: usize,
        known: Option<u32>,
        identify: &dyn Fn(&[usize]) -> (u32, bool),
    ) -> u32 {
        let (mut buffer, mut route) = ([0; FRAMES], Route::new(from));
        let addresses = match buffer.get_mut(..depth).unwrap_or(&mut []) {
            [] => &[],
            buffer => self.unwinder.walk(from, buffer, &mut route),
        };
        let (answer, lasts) = identify(addresses);
        if question.0 & ask::CHECKED != 0 && depth != 0 {
            // A route that was followed just before the settings changed may have another depth.
            let is_wrong = known.is_some_and(|known| known != answer)
                && ticket == self.symbols.routes.ticket();
            let differs = is_wrong || !unwind::is_confirmed(from, addresses);
            self.unwinder.counts.count(known.is_some(), differs);
        }
        if lasts && known.is_none() {
            self.symbols.routes.add(ticket, question, &route, answer);
        }
        answer
    }

    /// The stack of whoever called a probed function or a wrapper.
    #[inline(never)]
    pub(crate) fn caller_stack(&self, caller: &Frame) -> StackId {
        let known = self.symbols.routes.find_quickly(ask::STACK, caller);
        StackId(known.unwrap_or_else(|| self.find_stack(caller)))
    }

    #[inline(never)]
    fn find_stack(&self, caller: &Frame) -> u32 {
        let identify = |addresses: &[usize]| {
            let hash = unwind::hash(STACK_SEED, addresses);
            let stack = self.symbols.cached_stack(hash).unwrap_or_else(|| {
                let stack = self.stack_at(addresses);
                self.symbols.cache_stack(hash, stack);
                stack
            });
            (stack.0, stack != StackId::NONE)
        };
        let ticket = self.symbols.routes.ticket();
        self.answer((ticket, ask::STACK), caller, || FRAMES, identify)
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

    /// The path of `site` through `addresses`, as an answer. One that there was no room for is not given
    /// again, so that each such loss is counted.
    fn identify_path(&self, site: SiteId, addresses: &[usize]) -> (u32, bool) {
        if addresses.is_empty() {
            return (site.0, site != SiteId::NONE);
        }
        let path = self.path_at(site, addresses);
        (path.0, path != site)
    }

    /// The call path of a hooked get or put. `None` inside a wrapper, which reports its event itself.
    #[inline(never)]
    pub(crate) fn hooked_path(&self, category: Category, caller: &Frame) -> Option<SiteId> {
        let known = (self.symbols.routes).find_quickly(ask::reference(category), caller);
        let id = known.unwrap_or_else(|| self.find_hooked_path(category, caller));
        (id & WRAPPED == 0).then_some(SiteId(id))
    }

    #[inline(never)]
    fn find_hooked_path(&self, category: Category, caller: &Frame) -> u32 {
        let question = (self.symbols.routes.ticket(), ask::reference(category));
        let site = || self.unwrapped_site_at(caller.ip);
        let depth = || site().map_or(0, |_| self.depth(self.coverage.stacked.has(category)));
        self.answer(question, caller, depth, |addresses| match site() {
            Some(site) => self.identify_path(site, addresses),
            None => (WRAPPED, true),
        })
    }

    /// The call path of a get or a put at a driver's `site`, with as many callers as the object at `key`
    /// records.
    #[inline(never)]
    pub(crate) fn driver_path(&self, key: usize, site: SiteId, caller: &Frame) -> SiteId {
        let ticket = self.symbols.routes.ticket();
        let is_drivers = || self.symbols.flags(site) & (Site::REFCOUNT | Site::ATOMIC) != 0;
        let (is_stacked, variant) = match self.coverage.stacked.get() {
            Mask::NONE => (false, 0),
            // The site of a driver's own count saves looking for the object.
            mask if mask.has(Category::Driver) && is_drivers() => (true, 0),
            mask if self.category(key).is_some_and(|kind| mask.has(kind)) => (true, ask::STACKED),
            _ => (false, ask::UNSTACKED),
        };
        let question = (ticket, Question(site.0 | variant));
        let identify = |addresses: &[usize]| self.identify_path(site, addresses);
        SiteId(self.answer(question, caller, || self.depth(is_stacked), identify))
    }
}
