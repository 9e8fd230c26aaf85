// SPDX-License-Identifier: GPL-2.0

//! Leaves a PD behind.

use std::ffi::{c_int, c_void};
use std::ptr;

#[link(name = "ibverbs")]
extern "C" {
    fn ibv_get_device_list(count: *mut c_int) -> *mut *mut c_void;
    fn ibv_open_device(device: *mut c_void) -> *mut c_void;
    fn ibv_alloc_pd(context: *mut c_void) -> *mut c_void;
}

#[inline(never)]
fn open_pool() -> bool {
    // SAFETY: The guest has a device, so the list has a first entry, which can be opened.
    let context = unsafe { ibv_open_device(*ibv_get_device_list(ptr::null_mut())) };
    // SAFETY: The context is open.
    let pd = unsafe { ibv_alloc_pd(context) }; /* rust */
    !pd.is_null()
}

fn main() {
    assert!(open_pool());
}
