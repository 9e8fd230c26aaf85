// SPDX-License-Identifier: GPL-2.0

//! The functions of `glue.c`, and those of the RDMA core that need no glue.
//!
//! The core's structures stay opaque, so each is a `c_void` here, except in a callback.

use kernel::{
    bindings,
    prelude::*, //
};

/// `struct ib_device`. With `CONFIG_CFI` the core checks the type of each function that it calls
/// back, and this name is part of the type.
#[repr(C)]
pub(crate) struct ib_device {
    _opaque: [u8; 0],
}

#[allow(improper_ctypes, reason = "some configurations have empty structures")]
extern "C" {
    pub(crate) fn rdma_glue_module() -> *mut bindings::module;
    fn rdma_glue_module_name() -> *const c_char;

    pub(crate) fn rdma_glue_register(
        add: unsafe extern "C" fn(device: *mut ib_device) -> c_int,
        remove: unsafe extern "C" fn(device: *mut ib_device, data: *mut c_void),
    ) -> c_int;
    pub(crate) fn rdma_glue_unregister();
    pub(crate) fn rdma_glue_set_client_data(device: *mut c_void, data: *mut c_void);

    pub(crate) fn rdma_glue_device_count(device: *mut c_void) -> *mut c_void;
    pub(crate) fn rdma_glue_device_has_verbs(device: *mut c_void) -> bool;
    pub(crate) fn rdma_glue_device_by_netdev(name: *const c_char, reported: bool) -> *mut c_void;
    pub(crate) fn rdma_glue_device_put(device: *mut c_void, reported: bool);

    pub(crate) fn rdma_glue_gid_get(
        device: *mut c_void,
        port: u32,
        index: c_int,
        reported: bool,
    ) -> *mut c_void;
    pub(crate) fn rdma_glue_gid_hold(attr: *const c_void, reported: bool);
    pub(crate) fn rdma_glue_gid_put(attr: *const c_void, reported: bool);
    pub(crate) fn rdma_glue_gid_address(attr: *const c_void) -> *const [u8; 16];

    pub(crate) fn __ib_alloc_pd(
        device: *mut c_void,
        flags: c_uint,
        caller: *const c_char,
    ) -> *mut c_void;
    pub(crate) fn rdma_glue_pd_count(pd: *mut c_void) -> *mut c_void;
    pub(crate) fn rdma_glue_pd_free(pd: *mut c_void);

    pub(crate) fn __ib_alloc_cq(
        device: *mut c_void,
        private: *mut c_void,
        entries: c_int,
        vector: c_int,
        context: c_uint,
        caller: *const c_char,
    ) -> *mut c_void;
    pub(crate) fn rdma_glue_cq_count(cq: *mut c_void) -> *mut c_void;
    pub(crate) fn ib_free_cq(cq: *mut c_void);
}

/// The name of the module that this crate is linked into.
#[inline]
pub(crate) fn module_name() -> &'static CStr {
    // SAFETY: The function has no precondition, and returns a string literal of this module.
    unsafe { CStr::from_char_ptr(rdma_glue_module_name()) }
}
