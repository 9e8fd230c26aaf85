// SPDX-License-Identifier: GPL-2.0

//! Turns return addresses into sites and stacks.

use crate::{
    engine::{
        symbols::{
            is_core,
            Site,
            SiteId,
            StackId, //
        },
        Category,
        Recorder, //
    },
    settings,
    sys::{
        code::{
            self,
            Frame, //
        },
        fprobe::Call, //
    }, //
};

/// How many frames a stack keeps. Each costs about as much as an ftrace event.
const FRAMES: usize = 14;

/// The most frames that we, and ftrace, put on top of those.
const OWN_FRAMES: usize = 10;

/// Set in the cache, on the id of a site inside a wrapper. Real ids are even.
const WRAPPED: u32 = 1;

#[inline(always)]
fn cached(recorder: &Recorder, address: usize) -> SiteId {
    recorder
        .symbols
        .cached(address)
        .unwrap_or_else(|| look_up(recorder, address))
}

#[cold]
#[inline(never)]
fn look_up(recorder: &Recorder, address: usize) -> SiteId {
    let id = code::with_symbol(address, |symbol| {
        const MARK: &[u8] = b"reftrace_unprobed";
        let wrapped = symbol.function.windows(MARK.len()).any(|it| it == MARK);
        // The kernel's own code calls none of the RDMA stack, so there a tail call hid the caller.
        let anonymous = symbol.module.is_empty() || symbol.function == b"rdma_destroy_ah_attr";
        let flag = |flag, on| if on { flag } else { 0 };
        let id = recorder.site(&Site {
            module: recorder.name(symbol.module),
            function: recorder.name(symbol.function),
            place: symbol.offset,
            size: symbol.size,
            flags: flag(Site::CORE, is_core(symbol.module)) | flag(Site::ANONYMOUS, anonymous),
            ..Site::default()
        });
        SiteId(id.0 | flag(WRAPPED, wrapped))
    });
    let id = id.unwrap_or(SiteId::NONE);
    recorder.symbols.cache(address, id);
    id
}

/// The site of a return address.
#[inline(always)]
pub(crate) fn at(recorder: &Recorder, address: usize) -> SiteId {
    SiteId(cached(recorder, address).0 & !WRAPPED)
}

/// The present stack, from the first frame that `is_first` accepts.
#[inline(never)]
fn stack_from(
    recorder: &Recorder,
    from: Option<&Frame>,
    is_first: impl Fn(usize) -> bool,
) -> StackId {
    let mut addresses = [0; FRAMES + OWN_FRAMES];
    let room = if from.is_some() && code::CAN_SKIP {
        FRAMES
    } else {
        FRAMES + OWN_FRAMES
    };
    let addresses = code::stack(from, addresses.get_mut(..room).unwrap_or(&mut []))
        .iter()
        .skip_while(|it| !is_first(**it));
    let mut frames = [SiteId::NONE; FRAMES];
    let scarce = recorder.symbols.sites_are_scarce();
    let name = |(frame, address): (&mut SiteId, &usize)| {
        if !scarce || recorder.symbols.cached(*address).is_some() {
            *frame = at(recorder, *address);
        }
    };
    let len = frames.iter_mut().zip(addresses).map(name).count();
    recorder.stack(frames.get(..len).unwrap_or(&[]))
}

/// The stack of whoever called a wrapper.
pub(crate) fn driver_stack(recorder: &Recorder, from: Option<&Frame>) -> StackId {
    stack_from(recorder, from, |address| {
        let module = recorder.symbols.site(at(recorder, address)).module;
        !matches!(recorder.symbols.text(module), b"rdma_reftrace" | b"")
    })
}

/// `site`, told apart by the stack that it is reached through.
#[cold]
pub(crate) fn with_stack(recorder: &Recorder, site: SiteId, stack: StackId) -> SiteId {
    match recorder.site(&Site {
        stack,
        ..recorder.symbols.site(site)
    }) {
        SiteId::NONE => site,
        with_stack => with_stack,
    }
}

impl Call<'_> {
    #[inline(always)]
    pub(super) fn site(&self) -> SiteId {
        at(self.recorder, self.caller)
    }

    pub(super) fn stack(&self) -> StackId {
        stack_from(self.recorder, self.frame().as_ref(), |address| {
            address == self.caller
        })
    }

    /// The site of a get or a put, unless a wrapper reports that.
    #[inline(always)]
    pub(super) fn reference_site(&self, category: Category) -> Option<SiteId> {
        let site = cached(self.recorder, self.caller);
        if site.0 & WRAPPED != 0 {
            return None;
        }
        Some(match settings::stack_mask().has(category) {
            true => with_stack(self.recorder, site, self.stack()),
            false => site,
        })
    }
}
