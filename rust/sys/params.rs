// SPDX-License-Identifier: GPL-2.0

//! The module parameters of helpers/params.c.

use super::buffer::Buffer;
use crate::{
    bindings,
    settings, //
};
use kernel::prelude::*;

#[derive(Clone, Copy)]
pub(crate) enum Param {
    DebugMask,
    StackMask,
    DebugLevel,
    StuckSecs,
}

impl Param {
    fn from_c(param: bindings::rr_param) -> Self {
        match param {
            bindings::RR_DEBUG_MASK => Self::DebugMask,
            bindings::RR_STACK_MASK => Self::StackMask,
            bindings::RR_DEBUG_LEVEL => Self::DebugLevel,
            _ => Self::StuckSecs,
        }
    }
}

/// Proof that no parameter is being read or written by anybody else.
pub(crate) struct Locked(());

pub(crate) fn locked<R>(f: impl FnOnce(&Locked) -> R) -> R {
    // SAFETY: It only takes a mutex.
    unsafe { bindings::rr_params_lock() };
    let result = f(&Locked(()));
    // SAFETY: We took it just above.
    unsafe { bindings::rr_params_unlock() };
    result
}

impl Locked {
    /// `None` if the user did not set it.
    pub(crate) fn ring_kb(&self) -> Option<u32> {
        // SAFETY: The lock keeps writers away.
        Some(unsafe { bindings::rr_ring_kb }).filter(|it| *it != u32::MAX)
    }

    pub(crate) fn set_ring_kb(&self, value: u32) {
        // SAFETY: The lock keeps readers and writers away.
        unsafe { bindings::rr_ring_kb = value };
    }

    /// Zero, but in a test.
    pub(crate) fn origin(&self) -> u64 {
        // SAFETY: The lock keeps writers away.
        unsafe { bindings::rr_origin() }
    }

    pub(crate) fn max_objects(&self) -> u32 {
        // SAFETY: The lock keeps writers away.
        unsafe { bindings::rr_max_objects }
    }
}

/// # Safety
///
/// `text` is a C string, and the caller holds the parameter lock, as the kernel does for a setter.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_param_set(
    param: bindings::rr_param,
    text: *const c_char,
) -> c_int {
    // SAFETY: The caller promises this.
    let text = unsafe { super::c_bytes(text) };
    settings::set(&Locked(()), Param::from_c(param), text).map_or_else(Error::to_errno, |()| 0)
}

/// # Safety
///
/// `buffer` is valid for `size` bytes. Sysfs zeroes it.
#[no_mangle]
unsafe extern "C" fn rdma_reftrace_param_get(
    param: bindings::rr_param,
    buffer: *mut u8,
    size: usize,
) -> c_int {
    // SAFETY: The caller promises this.
    let mut buffer = Buffer::new(unsafe { core::slice::from_raw_parts_mut(buffer, size) });
    let _ = settings::show(Param::from_c(param), &mut buffer);
    buffer.bytes().len() as c_int
}
