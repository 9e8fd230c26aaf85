// SPDX-License-Identifier: GPL-2.0

//! A static that is filled while the module runs. Callbacks from C have no other way to it.

use core::{
    cell::UnsafeCell,
    mem::MaybeUninit,
    sync::atomic::{
        AtomicBool,
        Ordering::{
            Acquire,
            Release, //
        }, //
    }, //
};

/// # Invariants
///
/// While `filled`, `value` is initialised and nobody writes to it.
#[repr(C)]
pub(crate) struct Global<T> {
    value: UnsafeCell<MaybeUninit<T>>,
    filled: AtomicBool,
}

// SAFETY: Threads share the value, and any of them may drop it.
unsafe impl<T: Send + Sync> Sync for Global<T> {}

impl<T> Global<T> {
    pub(crate) const fn new() -> Self {
        Self {
            value: UnsafeCell::new(MaybeUninit::uninit()),
            filled: AtomicBool::new(false),
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&T> {
        // SAFETY: By the type invariant the value is there, and `fill` was promised that it stays.
        (self.filled.load(Acquire)).then(|| unsafe { (*self.value.get()).assume_init_ref() })
    }

    /// # Safety
    ///
    /// It is filled.
    #[inline(always)]
    pub(crate) unsafe fn get_unchecked(&self) -> &T {
        // SAFETY: By the type invariant the value is there, and `fill` was promised that it stays.
        unsafe { (*self.value.get()).assume_init_ref() }
    }

    /// # Safety
    ///
    /// It is empty, and nothing else fills or empties it meanwhile.
    pub(crate) unsafe fn fill(&self, value: T) {
        // SAFETY: It is empty, so there is no reference to the value.
        unsafe { (*self.value.get()).write(value) };
        // INVARIANT: The value has just been written.
        self.filled.store(true, Release);
    }

    /// # Safety
    ///
    /// Nothing that `get` returned is in use, and no `get` or `fill` runs meanwhile.
    pub(crate) unsafe fn empty(&self) {
        if self.filled.swap(false, Acquire) {
            // SAFETY: By the type invariant it is initialised, and the caller rules out any user.
            unsafe { (*self.value.get()).assume_init_drop() };
        }
    }
}
