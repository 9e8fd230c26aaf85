// SPDX-License-Identifier: GPL-2.0

//! A box on the platform's allocator.

use super::{
    Array,
    NoMemory, //
};

/// # Invariants
///
/// The array has one item.
pub(crate) struct Boxed<T>(Array<T>);

impl<T> Boxed<T> {
    /// It makes the value itself, so that the caller's stack frame needs no room for one.
    #[inline(never)]
    pub(crate) fn new(mut value: impl FnMut() -> Result<T, NoMemory>) -> Result<Self, NoMemory> {
        Array::try_new(1, |_| value()).map(Self)
    }
}

impl<T> core::ops::Deref for Boxed<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: This is the type invariant.
        unsafe { self.0.get_unchecked(0) }
    }
}
