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
        AtomicU64,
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

/// An [`ObjectLock`] gets a new version each time that it is released, unless its holder has asked to keep the old
/// one. So whoever finds the same version again knows that only such holders have had the lock meanwhile.
#[derive(Clone, Copy, Default)]
pub(crate) struct Version(u64);

/// The lock of one object.
///
/// It is a bare test-and-set lock, because calling the kernel's would add a fourth to the cost of a
/// get or a put. Holders keep interrupts off, and stay for about a hundred instructions.
#[derive(Default)]
pub(crate) struct ObjectLock<T> {
    /// Its [`Version`], which is even, plus one while it is taken.
    word: AtomicU64,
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
    fn try_take(&self) -> bool {
        self.word.fetch_or(1, Acquire) & 1 == 0
    }

    #[inline(always)]
    fn take(&self, cpu: Option<usize>) -> ObjectGuard<'_, T> {
        Os::note_object_lock(true);
        while !self.try_take() {
            while self.word.load(Relaxed) & 1 != 0 {
                Os::spin(&self.word);
            }
        }
        // INVARIANT: We have just made `word` odd.
        ObjectGuard {
            lock: self,
            cpu,
            step: 1,
            _this_cpu: PhantomData,
        }
    }

    /// As `lock_alone`, if it is free and still has this `version`. The holder keeps that version.
    ///
    /// # Safety
    ///
    /// As for [`ObjectGuard::keep_version`].
    #[inline(always)]
    pub(crate) unsafe fn lock_if(&self, version: Version) -> Option<ObjectGuard<'_, T>> {
        let (word, free) = (&self.word, version.0);
        word.compare_exchange(free, free | 1, Acquire, Relaxed)
            .ok()?;
        Os::note_object_lock(true);
        // INVARIANT: A version is even, so we have just made `word` odd.
        Some(ObjectGuard {
            lock: self,
            cpu: None,
            step: -1,
            _this_cpu: PhantomData,
        })
    }
}

/// # Invariants
///
/// It is the one that made `lock.word` odd, and any `cpu` is what `keep_cpu` returned just before.
pub(crate) struct ObjectGuard<'a, T> {
    lock: &'a ObjectLock<T>,
    cpu: Option<usize>,
    /// What unlocking adds to the word: 1 for a new version, or -1 for the old one.
    step: i64,
    _this_cpu: PhantomData<*mut T>,
}

impl<T> ObjectGuard<'_, T> {
    /// Returns the version that the lock had, and lets it have that again afterwards.
    ///
    /// # Safety
    ///
    /// This holder changes nothing that others rely on while the version is the same. For a ledger's object,
    /// that means that it neither moves the tallies nor ends the object.
    #[inline(always)]
    pub(crate) unsafe fn keep_version(&mut self) -> Version {
        self.step = -1;
        Version(self.lock.word.load(Relaxed) & !1)
    }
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
        let word = &self.lock.word;
        word.store(word.load(Relaxed).wrapping_add_signed(self.step), Release);
        if let Some(cpu) = self.cpu {
            // SAFETY: By the type invariant `cpu` came from `keep_cpu`, on this CPU.
            unsafe { Os::share_cpu(cpu) };
        }
    }
}
