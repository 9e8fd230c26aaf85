// SPDX-License-Identifier: GPL-2.0

//! A driver's get or put, as helpers/exports.c hands it over with its stamp.
//!
//! The usual one is done by `at_site`, which makes no call. One that no memo leads to goes on to `on_path`.
//! An event whose call path is not quick to tell is handed back, because learning a path can take long.
//! exports.c then turns interrupts on again, and calls `rdma_reftrace_finish`.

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
        packed_stamp,
        platform::{
            Comm,
            Frame, //
        }, //
    }, //
};
use core::{
    ffi::c_void,
    mem::MaybeUninit,
    ptr, //
};

/// What a driver has said of a get or a put, but for its site. It is `struct rr_wrapped`.
///
/// # Invariants
///
/// On x86 it lies in the running stack, and `ip` is the very word that the driver's call has pushed. Its fields
/// never change, because saving.S restores the driver's registers from them.
#[repr(C)]
struct Wrapped<'a> {
    key: usize,
    before: i32,
    token: Option<&'a mut Token>,
    fp: usize,
    ip: usize,
}

const _: () = assert!(size_of::<Wrapped<'_>>() == size_of::<c::rr_wrapped>());
const _: () = assert!(size_of::<Unfinished>() == size_of::<c::rr_unfinished>());

impl Wrapped<'_> {
    /// # Safety
    ///
    /// The result is used only while the task cannot be preempted.
    #[inline(always)]
    unsafe fn caller(&self) -> Frame {
        let end = ptr::from_ref(self).wrapping_add(1).addr();
        let sp = if cfg!(target_arch = "x86_64") { end } else { 0 };
        // SAFETY: By the type invariant that is the driver's stack pointer. The caller promises the rest.
        unsafe { Frame::new(self.ip, sp, self.fp) }
    }

    /// Records an event of any kind.
    #[inline(always)]
    fn record(&mut self, recorder: &Recorder, path: SiteId, is_get: bool) {
        let record = if is_get { counts::get } else { counts::put };
        record(
            recorder,
            self.key,
            SiteCount::new(path, self.before),
            self.token.as_deref_mut(),
        );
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

/// An event that is still to be recorded, unless `call` is null. It is `struct rr_unfinished`.
#[repr(C)]
struct Unfinished {
    call: *const c_void,
    site: MaybeUninit<u32>,
}

impl Unfinished {
    const NONE: Self = Self {
        call: ptr::null(),
        site: MaybeUninit::uninit(),
    };
}

/// # Safety
///
/// The module is running. The last four arguments are a stamp from helpers/exports.c, and interrupts have
/// been off since it was made.
#[inline(always)]
unsafe fn at_site<C: Change>(
    call: &mut Wrapped<'_>,
    site: u32,
    time: u64,
    actor: u64,
    cpu: u32,
    comm: *const u8,
) -> Unfinished {
    // SAFETY: What the caller promises is all that these need.
    unsafe {
        let recorder = state::running_recorder();
        let Some(path) = recorder.known_driver_path(SiteId(site), &call.caller()) else {
            return Unfinished {
                call: ptr::from_mut(call).cast(),
                site: MaybeUninit::new(site),
            };
        };
        match call.shortcut::<Recall, C>(recorder, path, &packed_stamp(time, actor, cpu, comm)) {
            true => Unfinished::NONE,
            false => on_path::<C>(call, path, time, actor, cpu, comm),
        }
    }
}

/// It takes its arguments in the same registers as `at_site`, which can therefore jump to it.
///
/// # Safety
///
/// As for [`at_site`].
#[inline(never)]
unsafe fn on_path<C: Change>(
    call: &mut Wrapped<'_>,
    path: SiteId,
    time: u64,
    actor: u64,
    cpu: u32,
    comm: *const u8,
) -> Unfinished {
    // SAFETY: What the caller promises is all that these need.
    unsafe {
        let recorder = state::running_recorder();
        if !call.shortcut::<Search, C>(recorder, path, &packed_stamp(time, actor, cpu, comm)) {
            call.record(recorder, path, C::OP == Op::Get);
        }
    }
    Unfinished::NONE
}

macro_rules! entry {
    ($name:ident, $change:ty) => {
        /// # Safety
        ///
        /// As for [`at_site`].
        #[no_mangle]
        unsafe extern "C" fn $name(
            call: &mut Wrapped<'_>,
            site: u32,
            time: u64,
            actor: u64,
            cpu: u32,
            comm: *const u8,
        ) -> Unfinished {
            // SAFETY: The caller promises this.
            unsafe { at_site::<$change>(call, site, time, actor, cpu, comm) }
        }
    };
}

entry!(rdma_reftrace_get, Get);
entry!(rdma_reftrace_put, Put);

/// # Safety
///
/// The module is running, and preemption is off.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_finish(call: &mut Wrapped<'_>, site: u32, is_get: bool) {
    // SAFETY: The caller promises this.
    let (recorder, caller) = unsafe { (state::running_recorder(), call.caller()) };
    let path = recorder.driver_path(call.key, SiteId(site), &caller);
    call.record(recorder, path, is_get);
}
