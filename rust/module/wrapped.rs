// SPDX-License-Identifier: GPL-2.0

//! A driver's get or put, as helpers/saving.S hands it over.
//!
//! A usual one is recorded with interrupts off. Any other is passed on to helpers/exports.c, because learning
//! its call path can take long. That keeps only preemption off, and calls `rdma_reftrace_finish`.

use super::state;
use crate::{
    api::counts,
    engine::{
        ask,
        event::{
            Op,
            SiteCount, //
        },
        shortcuts::{
            Change,
            Get,
            Put, //
        },
        symbols::SiteId,
        Token, //
    },
    os::{
        bindings as c,
        platform::{
            Alone,
            Frame, //
        }, //
    }, //
};
use core::ptr;

/// What a driver has said of a get or a put. It is `struct rr_wrapped`.
///
/// # Invariants
///
/// On x86 it lies in the running stack, and `ip` is the very word that the driver's call has pushed. Only `site`
/// ever changes, because saving.S restores the driver's registers from the rest.
#[repr(C)]
struct Wrapped<'a> {
    site: u32,
    /// The address of the `struct reftrace_place` that `site` came from, or zero.
    place: usize,
    key: usize,
    before: i32,
    token: Option<&'a mut Token>,
    fp: usize,
    ip: usize,
}

const _: () = assert!(size_of::<Wrapped<'_>>() == size_of::<c::rr_wrapped>());

impl Wrapped<'_> {
    /// A put that has no site is placed at its token's get.
    #[inline(always)]
    fn place_at_token(&mut self) {
        if let (0, Some(token)) = (self.site, &self.token) {
            self.site = token.site().0;
        }
    }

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

    /// # Safety
    ///
    /// The module is running.
    #[inline(always)]
    unsafe fn record<C: Change>(&mut self) {
        let is_done = Alone::for_shortcut(
            #[inline(always)]
            |alone| {
                // SAFETY: The caller promises the first, and `alone` keeps the task from being preempted.
                let (recorder, caller) = unsafe { (state::running_recorder(), self.caller()) };
                let path = (ask::driver(SiteId(self.site)), &caller);
                let token = self.token.as_deref_mut();
                recorder.usual::<C>(alone, path, (self.key, self.before), token)
            },
        );
        if !is_done {
            // SAFETY: It is a `struct rr_wrapped`, and the module is running.
            unsafe { c::rr_finish(ptr::from_mut(self).cast(), C::OP == Op::Get) };
        }
    }
}

/// # Safety
///
/// The module is running.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_get(call: &mut Wrapped<'_>) {
    // SAFETY: The caller promises this.
    unsafe { call.record::<Get>() }
}

/// # Safety
///
/// The module is running.
#[no_mangle]
#[inline(never)]
unsafe extern "C" fn rdma_reftrace_put(call: &mut Wrapped<'_>) {
    // SAFETY: The caller promises this.
    unsafe { call.record::<Put>() }
}

/// The same for a put that may have no site, as when a Rust handle is dropped.
///
/// # Safety
///
/// The module is running.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_put_anywhere(call: &mut Wrapped<'_>) {
    call.place_at_token();
    // SAFETY: The caller promises this.
    unsafe { rdma_reftrace_put(call) }
}

/// # Safety
///
/// The module is running, and preemption is off.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_finish(call: &mut Wrapped<'_>, is_get: bool) {
    if !is_get {
        call.place_at_token();
    }
    // SAFETY: The caller promises this.
    let (recorder, caller) = unsafe { (state::running_recorder(), call.caller()) };
    let path = recorder.driver_path(call.key, SiteId(call.site), &caller);
    let record = if is_get { counts::get } else { counts::put };
    let event = SiteCount::new(path, call.before);
    record(recorder, call.key, event, call.token.as_deref_mut());
}
