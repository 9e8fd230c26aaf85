// SPDX-License-Identifier: GPL-2.0

//! What the C helpers call for parameters, work items, traps and other modules.

use super::{
    settings,
    state::state, //
};
use crate::{
    os::{
        bindings,
        c_bytes,
        error::to_status,
        module::Module,
        params::{
            Locked,
            Param, //
        },
        platform::{
            Buffer,
            Frame, //
        },
        trap::{
            Facts,
            Trapped, //
        }, //
    },
    report::log_open_findings, //
};
use core::ptr::NonNull;

/// # Safety
///
/// `text` is a C string, and the caller holds the parameter lock, as the kernel does for a setter.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_param_set(param: bindings::rr_param, text: *const u8) -> i32 {
    // SAFETY: The caller promises this.
    let (lock, text) = unsafe { (Locked::assume(), c_bytes(text)) };
    to_status(settings::set(&lock, Param::from_c(param), text))
}

/// # Safety
///
/// `buffer` is valid for `size` bytes. Sysfs zeroes it.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_param_get(
    param: bindings::rr_param,
    buffer: *mut u8,
    size: usize,
) -> i32 {
    // SAFETY: The caller promises this.
    let mut buffer = Buffer::new(unsafe { core::slice::from_raw_parts_mut(buffer, size) });
    let _ = settings::show(Param::from_c(param), &mut buffer);
    buffer.bytes().len() as i32
}

#[no_mangle]
extern "C" fn rdma_reftrace_upkeep() {
    state().inspect(|it| it.upkeep());
}

#[no_mangle]
extern "C" fn rdma_reftrace_watchdog() {
    state().inspect(|it| it.watchdog());
}

#[no_mangle]
extern "C" fn rdma_reftrace_panicking() {
    state().inspect(|state| log_open_findings(state.recorder, "panic"));
}

#[no_mangle]
extern "C" fn rdma_reftrace_module_loading(module: Module) {
    state().inspect(|it| it.module_loading(&module));
}

#[no_mangle]
extern "C" fn rdma_reftrace_module_leaving(module: Module) {
    state().inspect(|it| it.module_leaving(&module));
}

/// # Safety
///
/// Only a trap's handler calls it, with that trap's registers.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_trapped(
    facts: &Facts,
    registers: NonNull<bindings::pt_regs>,
    frame: &Frame,
) {
    // SAFETY: The caller promises this, and the result goes no further than this call.
    let trapped = unsafe { Trapped::new(facts, registers, frame) };
    state().and_then(|state| state.observer.trapped(trapped));
}
