// SPDX-License-Identifier: GPL-2.0

//! Data behind a lock.

use crate::os::platform::{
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
    sync::atomic::{
        AtomicBool,
        Ordering::{
            Acquire,
            Relaxed,
            Release, //
        }, //
    }, //
};

/// A spinlock that also keeps interrupts off.
///
/// The kernel crate's `SpinLockIrq` sleeps on `PREEMPT_RT`, which a probe handler may not.
pub(crate) struct Lock<T> {
    raw: <Os as Platform>::RawLock,
    data: UnsafeCell<T>,
}

// SAFETY: `data` is reached only through a `Guard`, of which there is one at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(crate) fn new(class: LockClass, data: T) -> Self {
        Self {
            raw: Os::new_lock(class),
            data: UnsafeCell::new(data),
        }
    }

    /// Guards must be dropped in the reverse of the order in which they were taken.
    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        Guard {
            state: Os::lock(&self.raw),
            lock: self,
            _this_cpu: PhantomData,
        }
    }

    /// As `lock`, but it does not wait.
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        Some(Guard {
            state: Os::try_lock(&self.raw)?,
            lock: self,
            _this_cpu: PhantomData,
        })
    }
}

/// # Invariants
///
/// `lock.raw` is held, and `state` is what taking it returned.
pub(crate) struct Guard<'a, T> {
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

/// The lock of one object.
///
/// It is a bare test-and-set lock, because calling the kernel's would add a fourth to the cost of a
/// get or a put. Holders keep interrupts off, and stay for about a hundred instructions.
#[derive(Default)]
pub(crate) struct ObjectLock<T> {
    taken: AtomicBool,
    data: UnsafeCell<T>,
}

// SAFETY: `data` is reached only through an `ObjectGuard`, of which there is one at a time.
unsafe impl<T: Send> Sync for ObjectLock<T> {}

impl<T> ObjectLock<T> {
    /// Guards must be dropped in the reverse of the order in which they were taken.
    #[inline]
    pub(crate) fn lock(&self) -> ObjectGuard<'_, T> {
        self.take(Some(Os::keep_cpu()))
    }

    /// For a caller that has this CPU to itself already, as under another lock.
    #[inline(always)]
    pub(crate) fn lock_alone(&self) -> ObjectGuard<'_, T> {
        self.take(None)
    }

    #[inline(always)]
    fn take(&self, cpu: Option<usize>) -> ObjectGuard<'_, T> {
        Os::note_object_lock(true);
        while self.taken.swap(true, Acquire) {
            while self.taken.load(Relaxed) {
                Os::spin(&self.taken);
            }
        }
        // INVARIANT: We have just set `taken`.
        ObjectGuard {
            lock: self,
            cpu,
            _this_cpu: PhantomData,
        }
    }

    /// As `lock_alone`, but it does not wait.
    #[inline(always)]
    pub(crate) fn try_lock_alone(&self) -> Option<ObjectGuard<'_, T>> {
        if self.taken.swap(true, Acquire) {
            return None;
        }
        Os::note_object_lock(true);
        // INVARIANT: We have just set `taken`.
        Some(ObjectGuard {
            lock: self,
            cpu: None,
            _this_cpu: PhantomData,
        })
    }
}

/// # Invariants
///
/// It is the one that set `lock.taken`, and any `cpu` is what `keep_cpu` returned just before.
pub(crate) struct ObjectGuard<'a, T> {
    lock: &'a ObjectLock<T>,
    cpu: Option<usize>,
    _this_cpu: PhantomData<*mut T>,
}

impl<T> Deref for ObjectGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: By the type invariant the lock is held.
        unsafe { &*self.lock.data.get() }
    }
}

impl<T> DerefMut for ObjectGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the type invariant the lock is held, and `self` is borrowed uniquely.
        unsafe { &mut *self.lock.data.get() }
    }
}

impl<T> Drop for ObjectGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        Os::note_object_lock(false);
        self.lock.taken.store(false, Release);
        if let Some(cpu) = self.cpu {
            // SAFETY: By the type invariant `cpu` came from `keep_cpu`, on this CPU.
            unsafe { Os::share_cpu(cpu) };
        }
    }
}
