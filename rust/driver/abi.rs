// SPDX-License-Identifier: GPL-2.0

//! What `rdma_reftrace` exports.
//!
//! C header: `include/rdma/reftrace_abi.h`. That interface is frozen, so it is spelled out here
//! and drivers need no bindgen.

use core::ptr;
use kernel::{
    bindings,
    prelude::*, //
};

pub(crate) const NR_CATEGORIES: usize = 20;

/// `enum reftrace_kind`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Kind {
    Refcount,
    Atomic,
    Core,
}

/// `enum reftrace_end`, less what Rust has no use for.
#[repr(u32)]
pub(crate) enum End {
    Zero,
    Destroy,
}

/// `struct reftrace_str`.
#[repr(C)]
pub(crate) struct Str {
    text: *const u8,
    len: usize,
}

impl Str {
    #[inline]
    pub(crate) const fn new(text: &'static [u8]) -> Self {
        Self {
            text: text.as_ptr(),
            len: text.len(),
        }
    }
}

/// `struct reftrace_site`.
#[repr(C)]
pub(crate) struct Site {
    pub(crate) module: Str,
    pub(crate) file: Str,
    pub(crate) function: Str,
    pub(crate) tag: Str,
    pub(crate) line: u32,
    pub(crate) kind: Kind,
}

/// `struct reftrace_token`. The default one pairs with nothing.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Token {
    #[cfg(not(reftrace_disable))]
    state: [u64; 2],
    _private: [u8; 0],
}

/// `struct reftrace_counter_group`.
#[repr(C)]
pub(crate) struct CounterGroup {
    values: *mut u64,
    name: Str,
    counters: Str,
}

impl CounterGroup {
    #[inline]
    pub(crate) const fn new(name: &'static str, counters: &'static str) -> Self {
        Self {
            values: ptr::null_mut(),
            name: Str::new(name.as_bytes()),
            counters: Str::new(counters.as_bytes()),
        }
    }
}

/// A static key, as the field of something, which is how the kernel crate wants it.
#[repr(C)]
pub(crate) struct DriverKey {
    pub(crate) key: bindings::static_key_false,
}

/// One static key for each level.
#[repr(C)]
pub(crate) struct LevelKeys {
    more_severe: [bindings::static_key_false; 4],
    pub(crate) debug: bindings::static_key_false,
}

#[allow(improper_ctypes, reason = "some configurations have empty structures")]
extern "C" {
    pub(crate) static mut __reftrace_levels: [u8; NR_CATEGORIES];
    pub(crate) static __reftrace_level_keys: LevelKeys;
    pub(crate) static __reftrace_driver_key: DriverKey;

    pub(crate) fn __reftrace_site_define(site: *const Site, key: *const c_void) -> u32;
    pub(crate) fn __reftrace_site_lookup(key: *const c_void) -> u32;

    pub(crate) fn __reftrace_create(
        count: *const c_void,
        site: u32,
        initial: c_int,
        token: *mut Token,
        name: *const u8,
        name_len: usize,
    );
    pub(crate) fn __reftrace_get(count: *const c_void, site: u32, before: c_int, token: *mut Token);
    pub(crate) fn __reftrace_put(count: *const c_void, site: u32, before: c_int, token: *mut Token);
    pub(crate) fn __reftrace_end(count: *const c_void, site: u32, value: c_int, why: End);
    pub(crate) fn __reftrace_link(child: *const c_void, parent: *const c_void);
    pub(crate) fn __reftrace_unlink(child: *const c_void, parent: *const c_void);
    pub(crate) fn __reftrace_wait_begin(count: *const c_void, site: u32);
    pub(crate) fn __reftrace_wait_end(count: *const c_void);

    pub(crate) fn __reftrace_print_args(message: u32, count: *const c_void, args: *const c_void);

    pub(crate) fn __reftrace_counters_register(
        group: *mut CounterGroup,
        owner: *mut bindings::module,
    ) -> c_int;
    pub(crate) fn __reftrace_counter_add(group: *const CounterGroup, id: u32, amount: u64);
    pub(crate) fn __reftrace_counters_read(
        group: *const CounterGroup,
        first: u32,
        number: u32,
        values: *mut u64,
    );
    pub(crate) fn __reftrace_counters_dump(group: *const CounterGroup, first: u32, number: u32);
    pub(crate) fn __reftrace_counters_reset(group: *const CounterGroup);
}
