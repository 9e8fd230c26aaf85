// SPDX-License-Identifier: GPL-2.0

//! Boxes on the platform's allocator.

use super::{
    Array,
    NoMemory, //
};
use core::{
    mem::ManuallyDrop,
    ptr::{
        null_mut,
        NonNull, //
    },
    sync::atomic::{
        AtomicPtr,
        Ordering::{
            Acquire,
            Relaxed,
            Release, //
        }, //
    }, //
};

/// # Invariants
///
/// The pointer came from [`Array::into_raw`] on an array of one item, which the box owns.
pub(crate) struct Boxed<T>(NonNull<T>);

// SAFETY: A `Boxed` owns its value, as a `Box` does.
unsafe impl<T: Send> Send for Boxed<T> {}
// SAFETY: A shared `Boxed` gives only shared references.
unsafe impl<T: Sync> Sync for Boxed<T> {}

impl<T> Boxed<T> {
    /// It makes the value itself, so that the caller's stack frame needs no room for one.
    #[inline(never)]
    pub(crate) fn new(mut value: impl FnMut() -> Result<T, NoMemory>) -> Result<Self, NoMemory> {
        // INVARIANT: The array has one item.
        Ok(Self(Array::try_new(1, |_| value())?.into_raw()))
    }

    /// Moves `value` into a box. A large one is better made by [`Self::new`].
    pub(crate) fn holding(value: T) -> Result<Self, NoMemory> {
        let mut value = Some(value);
        Self::new(|| value.take().ok_or(NoMemory))
    }

    pub(crate) fn into_raw(self) -> NonNull<T> {
        ManuallyDrop::new(self).0
    }

    /// # Safety
    ///
    /// `value` came from `into_raw`, and is not used again.
    pub(crate) unsafe fn drop_raw(value: NonNull<T>) {
        // INVARIANT: This is the pointer that `into_raw` took out of a box.
        drop(Self(value));
    }
}

impl<T> Drop for Boxed<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant this is a raw array of one item, and the box is its owner.
        unsafe { Array::drop_raw(self.0, 1) }
    }
}

impl<T> core::ops::Deref for Boxed<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: By the type invariant the value is initialised, and the box owns it.
        unsafe { self.0.as_ref() }
    }
}

impl<T> core::ops::DerefMut for Boxed<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the type invariant the value is initialised, and the box owns it.
        unsafe { self.0.as_mut() }
    }
}

/// A box that is filled at most once, while others may be looking into it.
///
/// # Invariants
///
/// The pointer is null, or a raw [`Boxed`] that stays until the drop.
pub(crate) struct OnceBox<T: Send + Sync>(AtomicPtr<T>);

impl<T: Send + Sync> OnceBox<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        // SAFETY: This is the type invariant.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Drops `value` if the box is full already.
    pub(crate) fn fill(&self, value: Boxed<T>) {
        let value = value.into_raw();
        // INVARIANT: A box is stored only in place of null.
        let stored = self
            .0
            .compare_exchange(null_mut(), value.as_ptr(), Release, Relaxed);
        if stored.is_err() {
            // SAFETY: It was made raw just above, and nobody else has seen it.
            unsafe { Boxed::drop_raw(value) };
        }
    }
}

impl<T: Send + Sync> Drop for OnceBox<T> {
    fn drop(&mut self) {
        if let Some(value) = NonNull::new(*self.0.get_mut()) {
            // SAFETY: This is the type invariant, and `&mut self` ends all borrows.
            unsafe { Boxed::drop_raw(value) };
        }
    }
}
