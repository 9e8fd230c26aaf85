// SPDX-License-Identifier: GPL-2.0

//! Turns text into names, and return addresses into sites and stacks.

use super::Ledger;
use crate::{
    engine::base::{
        drops::Reason,
        mask::Mask,
        symbols::{
            is_core,
            Name,
            Site,
            SiteId,
            StackId, //
        }, //
    },
    os::platform::{
        Frame,
        Os,
        Platform, //
    }, //
};

/// How many frames a stack keeps. Each costs about as much as an ftrace event.
const FRAMES: usize = 14;

/// The most frames that we, and the kernel's probes, put on top of those.
const OWN_FRAMES: usize = 14;

/// Set in the cache, on the id of a site inside a wrapper. Real ids are even.
const WRAPPED: u32 = 1;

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
            self.coverage.missed(Mask::ALL, Reason::Names, 1);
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
            let id = self.site(&Site {
                module: self.name(symbol.module),
                function: self.name(symbol.function),
                place: symbol.offset,
                size: symbol.size,
                flags: flag(Site::CORE, is_core(symbol.module)) | flag(Site::ANONYMOUS, anonymous),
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

    /// The present stack, from the first frame that `is_first` accepts.
    #[inline(never)]
    fn stack_from(&self, from: Option<&Frame>, is_first: impl Fn(usize) -> bool) -> StackId {
        let mut addresses = [0; FRAMES + OWN_FRAMES];
        let addresses = Os::stack(from, FRAMES, &mut addresses)
            .iter()
            .skip_while(|it| !is_first(**it));
        let mut frames = [SiteId::NONE; FRAMES];
        let name = |(frame, address): (&mut SiteId, &usize)| *frame = self.site_at(*address);
        let len = frames.iter_mut().zip(addresses).map(name).count();
        self.stack(frames.get(..len).unwrap_or(&[]))
    }

    /// The stack of whoever called a probed function.
    pub(crate) fn caller_stack(&self, caller: &Frame) -> StackId {
        self.stack_from(Some(caller), |address| address == caller.ip)
    }

    /// The stack of whoever called a wrapper.
    pub(crate) fn driver_stack(&self, from: Option<&Frame>) -> StackId {
        self.stack_from(from, |address| {
            let module = self.symbols.site(self.site_at(address)).module;
            !self
                .symbols
                .is(module, |it| matches!(it, b"rdma_reftrace" | b""))
        })
    }

    /// `site`, told apart by the stack that it is reached through.
    #[cold]
    pub(crate) fn with_stack(&self, site: SiteId, stack: StackId) -> SiteId {
        let stacked = Site {
            stack,
            ..self.symbols.site(site)
        };
        match self.or_drop(self.symbols.add_site(&stacked)) {
            SiteId::NONE => site,
            with_stack => with_stack,
        }
    }
}
