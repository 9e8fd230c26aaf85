// SPDX-License-Identifier: GPL-2.0

//! Where fields lie on this kernel, and which of the stack's private layouts have proved wrong.

use crate::os::{
    bindings as c,
    memory,
    platform::Buffer,
    work, //
};
use core::sync::atomic::{
    AtomicU32,
    Ordering::Relaxed, //
};

/// The table of helpers/layout.h.
#[inline(always)]
pub(super) fn layout() -> &'static c::rr_layout {
    // SAFETY: It is a constant.
    unsafe { &c::rr_layout }
}

/// A field of one of the kernel's structures.
pub(super) trait Field: Copy {
    fn offset(self) -> usize;

    /// Its address in the object at `base`.
    #[inline(always)]
    fn place(self, base: usize) -> usize {
        base.wrapping_add(self.offset())
    }
}

macro_rules! fields {
    ($($type:ty),+) => {$(
        impl Field for $type {
            #[inline(always)]
            fn offset(self) -> usize {
                self.offset as usize
            }
        }
    )+};
}

fields!(c::rr_word, c::rr_int, c::rr_number, c::rr_place);

/// `read` needs a live object of the field's structure at `base`. `peek` takes any address.
macro_rules! readers {
    ($($type:ty => $value:ty),+) => {$(
        impl $type {
            /// # Safety
            ///
            /// An object of the field's structure is at `base`.
            #[inline(always)]
            pub(super) unsafe fn read(self, base: usize) -> $value {
                // SAFETY: layout.c has checked the field's size, and any value of it is valid.
                unsafe { (self.place(base) as *const $value).read_volatile() }
            }

            pub(super) fn peek(self, base: usize) -> Option<$value> {
                memory::peek(self.place(base)).map(<$value>::from_ne_bytes)
            }
        }
    )+};
}

readers!(c::rr_word => usize, c::rr_int => u32);

impl c::rr_number {
    /// For a `bool`, of which layout.c has checked that it is a byte.
    ///
    /// # Safety
    ///
    /// As for `read`.
    #[inline(always)]
    pub(super) unsafe fn is_set(self, base: usize) -> bool {
        // SAFETY: The field has at least a byte.
        unsafe { (self.place(base) as *const u8).read_volatile() != 0 }
    }

    /// # Safety
    ///
    /// An object of the field's structure is at `base`.
    #[inline(always)]
    pub(super) unsafe fn read(self, base: usize) -> u32 {
        let place = self.place(base);
        // SAFETY: The field has this size, and any value of it is valid.
        unsafe {
            match self.size {
                1 => (place as *const u8).read_volatile().into(),
                2 => (place as *const u16).read_volatile().into(),
                _ => (place as *const u32).read_volatile(),
            }
        }
    }

    pub(super) fn peek(self, base: usize) -> Option<u32> {
        let place = self.place(base);
        match self.size {
            1 => memory::peek(place).map(u8::from_ne_bytes).map(u32::from),
            2 => memory::peek(place).map(u16::from_ne_bytes).map(u32::from),
            _ => memory::peek(place).map(u32::from_ne_bytes),
        }
    }
}

/// Whether the `struct list_head` at `head` is linked, as one that has been set up always is.
pub(super) fn is_list_head(head: usize) -> bool {
    let back = |next: usize| memory::peek_word(next.wrapping_add(size_of::<usize>()));
    memory::peek_word(head).and_then(back) == Some(head)
}

/// The structures that the stack's headers do not show.
#[derive(Clone, Copy)]
pub(crate) enum Private {
    ResourceLists,
    GidTables,
    CmIds,
}

fn refuted() -> &'static AtomicU32 {
    // SAFETY: It is static, and is reached only through this.
    unsafe { AtomicU32::from_ptr(&raw mut c::rr_learned.refuted) }
}

/// Where a CM id has its restrack entry, or zero until one has been seen.
pub(super) fn cm_resource_offset() -> &'static AtomicU32 {
    // SAFETY: It is static, and is reached only through this.
    unsafe { AtomicU32::from_ptr(&raw mut c::rr_learned.cm_resource) }
}

impl Private {
    /// The stack's own name for it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ResourceLists => "rdma_restrack_root",
            Self::GidTables => "ib_gid_table",
            Self::CmIds => "rdma_id_private",
        }
    }

    fn bit(self) -> u32 {
        1u32.wrapping_shl(self as u32)
    }

    pub(crate) fn is_refuted(self) -> bool {
        refuted().load(Relaxed) & self.bit() != 0
    }

    /// Takes what a look at a live object has `found`. Nothing means that the layout is wrong.
    pub(super) fn confirm<T>(self, found: Option<T>) -> Option<T> {
        if found.is_none() && refuted().fetch_or(self.bit(), Relaxed) & self.bit() == 0 {
            work::request_upkeep();
        }
        found.filter(|_| !self.is_refuted())
    }

    /// A module has gone, and another build of it may take its place. `ib_core` outlasts us.
    pub(crate) fn forget_those_of(module: &[u8]) {
        if module == b"rdma_cm" {
            cm_resource_offset().store(0, Relaxed);
            refuted().fetch_and(!Self::CmIds.bit(), Relaxed);
        }
    }
}

/// Whether the headers that we were built with declare a function otherwise than we expect.
pub(crate) fn prototype_differs(function: &str) -> bool {
    let mut buffer = [0; 64];
    let name = Buffer::format(&mut buffer, format_args!("{function}"));
    // SAFETY: `name` is a C string.
    unsafe { c::rr_prototype_differs(name.as_c_str()) }
}
