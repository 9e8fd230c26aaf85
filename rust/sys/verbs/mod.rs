// SPDX-License-Identifier: GPL-2.0

//! Read-only views of the RDMA stack's objects.
//!
//! A reference to a view means that the object is alive. Others may be changing it, so fields are
//! read one at a time, as `READ_ONCE` does. A `key` is the address by which the ledger knows an
//! object: that of its count, if it has one that drivers can reach.

/// Defines views, which probe handlers can take as arguments.
macro_rules! views {
    ($($(#[$doc:meta])* $view:ident($type:ty);)+) => {$(
        $(#[$doc])*
        #[repr(transparent)]
        pub(crate) struct $view(pub(super) kernel::types::Opaque<$type>);

        impl $view {
            /// # Safety
            ///
            /// `pointer` is null, an error, or valid for `'a`.
            #[inline(always)]
            pub(super) unsafe fn from_ptr<'a>(pointer: *const $type) -> Option<&'a Self> {
                let valid = (1..=usize::MAX - 4096).contains(&(pointer as usize));
                // SAFETY: The caller promises this, and the view is transparent.
                valid.then(|| unsafe { &*pointer.cast::<Self>() })
            }
        }

        impl $crate::sys::value::Value for $view {
            type Ref<'a> = &'a Self;

            #[inline(always)]
            unsafe fn from_word<'a>(word: usize) -> Option<Self::Ref<'a>> {
                // SAFETY: The caller promises this.
                unsafe { Self::from_ptr(word as *const $type) }
            }
        }
    )+};
}

/// The address of a field of a view's object.
macro_rules! place {
    ($view:expr, $($field:tt).+) => {{
        let object = $view.0.get();
        // SAFETY: A view's object is alive.
        unsafe { &raw mut (*object).$($field).+ }
    }};
}

/// The value of a field of a view's object.
macro_rules! read {
    ($view:expr, $($field:tt).+) => {{
        let place = place!($view, $($field).+);
        // SAFETY: A view's object is alive, and any value of a C field is a valid one.
        unsafe { place.read_volatile() }
    }};
}

/// The view of what a field points to. Only for fields that hold their target while the object is.
macro_rules! follow {
    ($view:expr, $($field:tt).+ => $target:ident) => {{
        let pointer = read!($view, $($field).+);
        // SAFETY: The field is null, or keeps its target alive for as long as the object.
        unsafe { $target::from_ptr(pointer.cast()) }
    }};
}

/// The view of the object that a view's object is a field of.
macro_rules! outer {
    ($view:expr, $type:ty, $field:ident => $target:ident) => {{
        let inner = $view
            .0
            .get()
            .wrapping_byte_sub(core::mem::offset_of!($type, $field));
        // SAFETY: Each use is where the inner object is known to be that field of that type.
        unsafe { $target::from_ptr(inner.cast::<$type>().cast()) }
    }};
}

mod cm;
mod device;
mod gid;
mod objects;
mod resource;
mod rxe;
mod work_request;

pub(crate) use self::{
    cm::*,
    device::*,
    gid::*,
    objects::*,
    resource::*,
    rxe::*,
    work_request::*, //
};

/// The true count of a wait, or `None` if that shows the wait to be over.
///
/// The engine calls it with the table of waits locked. Whatever ends a wait takes that lock before
/// the count can be freed: the probe on the waiting function or on `free_netdev`, or the driver.
pub(crate) fn awaited_count(wait: &crate::engine::Wait) -> Option<i32> {
    if wait.subject.category == crate::engine::Category::Netdev {
        // SAFETY: The wait has not ended, so the netdev has not been freed.
        return Some(unsafe { Netdev::awaited_refs(wait.count) }).filter(|refs| *refs > 0);
    }
    let mut count = [0; 4];
    // A driver that forgets to end its wait must not bring the host down.
    // SAFETY: The buffer is as large as stated, and the helper survives a bad source.
    let read = unsafe { crate::bindings::rr_peek(count.as_mut_ptr(), wait.count, count.len()) };
    read.then(|| i32::from_ne_bytes(count))
}
