// SPDX-License-Identifier: GPL-2.0

//! The cheap way through a hook on a function's entry. helpers/helpers_hooks.h says when it is used.

use super::{
    trampoline::handler,
    Filter, //
};
use crate::os::{
    bindings::{
        rr_entry_pass,
        rr_registers, //
    },
    platform::{
        Alone,
        Frame, //
    },
    value::Arguments, //
};
use core::ffi::c_void;

pub(super) type Trampoline = unsafe extern "C" fn(usize, usize, *const c_void, *mut rr_registers);

/// A call as a filter sees it.
///
/// # Invariants
///
/// `registers` are those of the running call, and `caller` is what its return address was.
pub(crate) struct Glimpse<'a, X> {
    pub(crate) context: &'a X,
    caller: usize,
    registers: &'a rr_registers,
}

impl<X> Glimpse<'_, X> {
    /// As [`Alone::for_shortcut`]. The caller's frame may be a tracer's or a thunk's, where no route starts.
    #[inline(always)]
    pub(crate) fn shortcut(&self, shortcut: impl FnOnce(&Alone, &Frame) -> bool) -> bool {
        Alone::for_shortcut(
            #[inline(always)]
            |alone| {
                let sp = self.registers.sp.wrapping_add(size_of::<usize>());
                // SAFETY: By the type invariant that is just above the return address in the running stack.
                // The frame is lent only while `alone` keeps the task from being preempted.
                shortcut(alone, &unsafe {
                    Frame::new(self.caller, sp, self.registers.bp)
                })
            },
        )
    }
}

/// Runs `F`, and passes the call on to the hook's handler unless that is all.
///
/// # Safety
///
/// Only the helpers call it, for a [`Probe`](super::Probe) whose invariant names it, and only once that
/// probe's arguments have passed their check.
pub(super) unsafe extern "C" fn trampoline<X: 'static, A: Arguments, F: Filter<X, A>>(
    site: usize,
    caller: usize,
    context: *const c_void,
    raw: *mut rr_registers,
) {
    // SAFETY: By the invariant of `Probe`, these are the types. `Function::new` was promised that a signature
    // is right once it has passed. The rest is what C has given us.
    unsafe {
        let registers = &*raw;
        // INVARIANT: C has both from ftrace.
        let call = Glimpse {
            context: &*context.cast::<X>(),
            caller,
            registers,
        };
        let arguments =
            A::from_registers(&[registers.di, registers.si, registers.dx, registers.cx]);
        if !arguments.is_some_and(|arguments| handler::<F>()(&call, arguments)) {
            rr_entry_pass(site, caller, raw);
        }
    }
}
