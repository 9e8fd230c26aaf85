// SPDX-License-Identifier: GPL-2.0

//! How a view is defined, and how it reaches its object's fields.

/// Whether a pointer is neither null nor an error.
#[inline(always)]
pub(super) fn is_pointer(address: usize) -> bool {
    (1..=usize::MAX - 4096).contains(&address)
}

/// A view of one of the kernel's structures, which is `C`.
pub(super) trait View {
    type C;
}

/// Does nothing, and compiles only if `field` names a field of the structure that `V` is a view of.
#[inline(always)]
pub(super) fn belongs_to<V: View, Table>(_view: Option<&V>, _field: fn(&Table) -> *mut V::C) {}

/// Defines views. After `=` comes the kernel's structure, for a view whose fields are read. After the
/// colon comes a function that tells, without faulting, whether there is such an object at an address.
/// Only a view that has one can be an argument of a probe's handler.
macro_rules! views {
    ($($(#[$doc:meta])* $view:ident $(= $structure:ident)? $(: $check:expr)?;)+) => {$(
        $(#[$doc])*
        pub(crate) struct $view(core::cell::UnsafeCell<()>);

        $(impl $crate::rdma::view::View for $view {
            type C = $crate::os::bindings::$structure;
        })?

        #[allow(dead_code, reason = "no view needs all of these")]
        impl $view {
            /// # Safety
            ///
            /// `address` is zero, an error, or that of such an object, which lives for `'a`.
            #[inline(always)]
            pub(super) unsafe fn at<'a>(address: usize) -> Option<&'a Self> {
                // SAFETY: A view has no size, so any address but zero will do.
                $crate::rdma::view::is_pointer(address).then(|| unsafe { &*(address as *const Self) })
            }

            /// # Safety
            ///
            /// As for `at`, and `address` is no error.
            #[inline(always)]
            pub(super) unsafe fn linked<'a>(address: usize) -> Option<&'a Self> {
                // SAFETY: As in `at`.
                unsafe { (address as *const Self).as_ref() }
            }

            #[inline(always)]
            pub(super) fn address(&self) -> usize {
                self.0.get() as usize
            }
        }

        $(impl $crate::os::value::Value for $view {
            type Ref<'a> = &'a Self;

            #[inline(always)]
            unsafe fn from_word<'a>(word: usize) -> Option<Self::Ref<'a>> {
                // SAFETY: The caller promises this.
                unsafe { Self::at(word) }
            }

            fn check(word: usize) -> $crate::os::value::Check {
                match $crate::rdma::view::is_pointer(word) {
                    true => $crate::os::value::Check::from(($check)(word)),
                    false => $crate::os::value::Check::Unsure,
                }
            }
        })?
    )+};
}

/// Compiles only if the structure of `$view`, an `Option`, is the one that `$table` gives for `$field`.
macro_rules! check_structure {
    ($view:expr, $table:ident, $field:ident) => {
        $crate::rdma::view::belongs_to($view, |table: &$crate::os::bindings::$table| table.$field)
    };
}

/// The address of a view's object. It compiles only if the object has this field.
macro_rules! address_for {
    ($view:expr, $field:ident) => {{
        let view = $view;
        check_structure!(Some(view), rr_owners, $field);
        view.address()
    }};
}

/// The address of a field of a view's object. Fields have the names of helpers/layout.h.
macro_rules! place {
    ($view:expr, $field:ident) => {{
        let object = address_for!($view, $field);
        $crate::rdma::layout::Field::place($crate::rdma::layout::layout().$field, object)
    }};
}

/// The value of a field of a view's object.
macro_rules! read {
    ($view:expr, $field:ident) => {{
        let object = address_for!($view, $field);
        // SAFETY: A view's object is alive, and the line above has shown that it has this field.
        unsafe { $crate::rdma::layout::layout().$field.read(object) }
    }};
}

/// Whether a `bool` of a view's object is true.
macro_rules! is_set {
    ($view:expr, $field:ident) => {{
        let object = address_for!($view, $field);
        // SAFETY: As in `read!`.
        unsafe { $crate::rdma::layout::layout().$field.is_set(object) }
    }};
}

/// The value of a field of what may or may not be an object, if it can be read.
macro_rules! peek {
    ($address:expr, $field:ident) => {
        $crate::rdma::layout::layout().$field.peek($address)
    };
}

/// The view of what a `LINK` of helpers/layout.h points to.
macro_rules! follow {
    ($view:expr, $field:ident => $target:ident) => {{
        let pointer = read!($view, $field);
        check_structure!(None::<&$target>, rr_targets, $field);
        // SAFETY: The line above has shown that the field is a `LINK` to this structure. So it is null,
        // or keeps its target alive for as long as the object.
        unsafe { $target::linked(pointer) }
    }};
}

/// The address of the object that has its `$field` at `$address`.
macro_rules! container {
    ($address:expr, $field:ident) => {
        $address.wrapping_sub($crate::rdma::layout::Field::offset(
            $crate::rdma::layout::layout().$field,
        ))
    };
}

/// The view of the object that a view's object is a field of.
macro_rules! outer {
    ($view:expr, $field:ident => $target:ident) => {{
        let outer = container!($view.address(), $field);
        check_structure!(None::<&$target>, rr_owners, $field);
        // SAFETY: Each use is where the inner object is known to be that field of such an object, and no
        // object is at address zero.
        unsafe {
            core::hint::assert_unchecked(outer != 0);
            $target::linked(outer)
        }
    }};
}

/// A check for `views!`: that the object's `$field` points to an RDMA device.
macro_rules! has_device {
    ($field:ident) => {
        |address: usize| peek!(address, $field).is_some_and($crate::rdma::device::is_device)
    };
}

/// A check for `views!`, for an object that is only ever peeked at or whose address is only passed on.
pub(super) fn is_readable(address: usize) -> bool {
    crate::os::memory::peek::<1>(address).is_some()
}
