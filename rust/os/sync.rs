// SPDX-License-Identifier: GPL-2.0

//! Mutexes and RCU.

use super::{
    bindings,
    error::{
        Result,
        ENOMEM, //
    }, //
};
use core::{
    cell::UnsafeCell,
    marker::PhantomData,
    ops::{
        Deref,
        DerefMut, //
    },
    ptr::NonNull, //
};

/// What lockdep knows a mutex as.
#[derive(Clone, Copy)]
pub(crate) enum MutexClass {
    Hooks,
    Groups,
    Backlog,
    Suspects,
    Tracking,
    Sleepers,
    Providers,
}

const _: () = assert!((MutexClass::Providers as u32) < bindings::RR_MUTEX_CLASSES);

/// # Invariants
///
/// `raw` is a mutex that we own, and `data` is reached only while it is held.
pub(crate) struct Mutex<T> {
    raw: NonNull<bindings::mutex>,
    data: UnsafeCell<T>,
}

// SAFETY: A mutex is not tied to a thread while it is free.
unsafe impl<T: Send> Send for Mutex<T> {}
// SAFETY: By the type invariant, one thread at a time has the data.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub(crate) fn new(class: MutexClass, data: T) -> Result<Self> {
        // SAFETY: The assertion above keeps `class` in range.
        let raw = NonNull::new(unsafe { bindings::rr_mutex_new(class as u32) }).ok_or(ENOMEM)?;
        let data = UnsafeCell::new(data);
        Ok(Self { raw, data })
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        // SAFETY: By the type invariant it is a mutex.
        unsafe { bindings::rr_mutex_lock(self.raw.as_ptr()) };
        MutexGuard(self, PhantomData)
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        // SAFETY: By the type invariant it is a mutex.
        let locked = unsafe { bindings::rr_mutex_try_lock(self.raw.as_ptr()) };
        locked.then(|| MutexGuard(self, PhantomData))
    }
}

impl<T> Drop for Mutex<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own it, and `&mut self` shows that it is free.
        unsafe { bindings::rr_mutex_free(self.raw.as_ptr()) };
    }
}

/// # Invariants
///
/// The running task holds the mutex.
pub(crate) struct MutexGuard<'a, T>(&'a Mutex<T>, PhantomData<*mut T>);

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the type invariant the mutex is held.
        unsafe { &*self.0.data.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the type invariant the mutex is held, and `self` is borrowed uniquely.
        unsafe { &mut *self.0.data.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: This is the type invariant.
        unsafe { bindings::rr_mutex_unlock(self.0.raw.as_ptr()) };
    }
}

/// An RCU read-side critical section, which lasts until this is dropped.
pub(crate) struct Rcu(PhantomData<*mut ()>);

impl Rcu {
    pub(crate) fn lock() -> Self {
        // SAFETY: It can be called in any context.
        unsafe { bindings::rr_rcu_lock() };
        Self(PhantomData)
    }
}

impl Drop for Rcu {
    fn drop(&mut self) {
        // SAFETY: This task called `lock`.
        unsafe { bindings::rr_rcu_unlock() };
    }
}
