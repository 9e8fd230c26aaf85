// SPDX-License-Identifier: GPL-2.0

//! A driver's get or put, as helpers/exports.c hands it over with its stamp.
//!
//! The usual one is done in the first stage, `at_site`, which makes no call. An event whose call path takes
//! longer to find goes on to `find_path`, and one that no memo leads to goes on to `on_path`.

use super::state;
use crate::{
    api::counts,
    engine::{
        event::{
            Op,
            PackedStamp,
            SiteCount, //
        },
        shortcuts::{
            Change,
            Get,
            Put,
            Recall,
            Search,
            Way, //
        },
        symbols::SiteId,
        Recorder,
        Token, //
    },
    os::{
        bindings as c,
        kernel::packed_stamp,
        platform::{
            Comm,
            Frame, //
        }, //
    }, //
};
use core::ptr;

/// What a driver has said of a get or a put, but for its site. It is `struct rr_wrapped`.
///
/// # Invariants
///
/// On x86 it lies in the running stack, and `ip` is the very word that the driver's call has pushed.
#[repr(C)]
struct Wrapped<'a> {
    key: usize,
    before: i32,
    token: Option<&'a mut Token>,
    fp: usize,
    ip: usize,
}

const _: () = assert!(size_of::<Wrapped<'_>>() == size_of::<c::rr_wrapped>());

impl Wrapped<'_> {
    /// # Safety
    ///
    /// The result is used only while interrupts stay off.
    #[inline(always)]
    unsafe fn caller(&self) -> Frame {
        let end = ptr::from_ref(self).wrapping_add(1).addr();
        let sp = if cfg!(target_arch = "x86_64") { end } else { 0 };
        // SAFETY: By the type invariant that is the driver's stack pointer. The caller promises the rest.
        unsafe { Frame::new(self.ip, sp, self.fp) }
    }

    /// # Safety
    ///
    /// Interrupts have been off since `stamp` was made.
    #[inline(always)]
    unsafe fn shortcut<W: Way, C: Change>(
        &mut self,
        recorder: &Recorder,
        path: SiteId,
        stamp: &PackedStamp<impl Fn() -> Comm>,
    ) -> bool {
        let event = SiteCount::new(path, self.before);
        // SAFETY: The caller promises this. There are two copies, so that neither has to ask again
        // whether there is a token.
        unsafe {
            match &mut self.token {
                None => recorder.stamped_shortcut::<W, C>(self.key, event, None, stamp),
                Some(token) => {
                    recorder.stamped_shortcut::<W, C>(self.key, event, Some(token), stamp)
                }
            }
        }
    }
}

/// Defines a stage of a wrapped get or put. All stages have the same arguments, so that one can hand over
/// to the next with a jump.
macro_rules! stage {
    ($(#[$attribute:meta])* fn $name:ident$(<$change:ident>)?
        ($call:ident, $site:ident, $recorder:ident, $stamp:ident, $next:ident) $body:block) => {
        /// # Safety
        ///
        /// The module is running, and interrupts have been off since helpers/exports.c made the stamp.
        $(#[$attribute])*
        unsafe extern "C" fn $name$(<$change: Change>)?(
            $call: &mut Wrapped<'_>,
            site: u32,
            time: u64,
            actor: u64,
            cpu: u32,
            comm: *const u8,
        ) {
            let $site = SiteId(site);
            // SAFETY: What the caller promises is all that these need, and all that the next stage needs.
            unsafe {
                let $recorder = state::running_recorder();
                let $stamp = &packed_stamp(time, actor, cpu, comm);
                let $next = |stage: Stage, call: &mut Wrapped<'_>, site: SiteId| {
                    stage(call, site.0, time, actor, cpu, comm)
                };
                $body
            }
        }
    };
}

type Stage = unsafe extern "C" fn(&mut Wrapped<'_>, u32, u64, u64, u32, *const u8);

stage! {
    #[inline(always)]
    fn at_site<C>(call, site, recorder, stamp, next) {
        match recorder.known_driver_path(site, &call.caller()) {
            Some(path) if call.shortcut::<Recall, C>(recorder, path, stamp) => {}
            Some(path) => next(on_path::<C>, call, path),
            None => next(find_path::<C>, call, site),
        }
    }
}

stage! {
    #[cold]
    #[inline(never)]
    fn find_path<C>(call, site, recorder, stamp, next) {
        let path = recorder.driver_path(call.key, site, &call.caller());
        if !call.shortcut::<Recall, C>(recorder, path, stamp) {
            next(on_path::<C>, call, path);
        }
    }
}

stage! {
    #[inline(never)]
    fn on_path<C>(call, path, recorder, stamp, _next) {
        if !call.shortcut::<Search, C>(recorder, path, stamp) {
            let record = if C::OP == Op::Get { counts::get } else { counts::put };
            record(recorder, call.key, SiteCount::new(path, call.before), call.token.take());
        }
    }
}

stage! {
    #[no_mangle]
    fn rdma_reftrace_get(call, site, _recorder, _stamp, next) {
        next(at_site::<Get>, call, site);
    }
}

stage! {
    #[no_mangle]
    fn rdma_reftrace_put(call, site, _recorder, _stamp, next) {
        next(at_site::<Put>, call, site);
    }
}
