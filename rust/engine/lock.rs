// SPDX-License-Identifier: GPL-2.0

//! Data behind a platform lock.

use super::platform::{
    LockClass,
    Os,
    Platform, //
};
use core::{
    cell::UnsafeCell,
    marker::PhantomData,
    ops::{
        Deref,
        DerefMut, //
    },
};

/// A spinlock that also keeps interrupts off.
///
/// The kernel crate's `SpinLockIrq` sleeps on `PREEMPT_RT`, which a probe handler may not.
pub(super) struct Lock<T> {
    raw: <Os as Platform>::RawLock,
    data: UnsafeCell<T>,
}

// SAFETY: `data` is reached only through a `Guard`, of which there is one at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(super) fn new(class: LockClass, data: T) -> Self {
        Self {
            raw: Os::new_lock(class),
            data: UnsafeCell::new(data),
        }
    }

    /// Guards must be dropped in the reverse of the order in which they were taken.
    #[inline(always)]
    pub(super) fn lock(&self) -> Guard<'_, T> {
        Guard {
            state: Os::lock(&self.raw),
            lock: self,
            _this_cpu: PhantomData,
        }
    }
}

/// # Invariants
///
/// `lock.raw` is held, and `state` is what taking it returned.
pub(super) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    state: usize,
    _this_cpu: PhantomData<*mut T>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: By the type invariant the lock is held.
        unsafe { &*self.lock.data.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the type invariant the lock is held, and `self` is borrowed uniquely.
        unsafe { &mut *self.lock.data.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: This is the type invariant.
        unsafe { Os::unlock(&self.lock.raw, self.state) }
    }
}
