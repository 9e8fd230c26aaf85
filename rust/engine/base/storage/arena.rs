// SPDX-License-Identifier: GPL-2.0

//! Append-only words, which are read without a lock.

use crate::{
    engine::base::lock::Lock,
    os::platform::{
        Array,
        Boxed,
        LockClass,
        NoMemory, //
    }, //
};
use core::{
    cell::UnsafeCell,
    mem::size_of_val,
    slice,
    sync::atomic::{
        AtomicUsize,
        Ordering::{
            Acquire,
            Relaxed,
            Release, //
        }, //
    }, //
};

/// # Invariants
///
/// The words below `used` never change. Those above it are touched only under `writer`.
pub(crate) struct Arena {
    words: Array<UnsafeCell<u32>>,
    used: AtomicUsize,
    /// Boxed, since three arenas are made on the stack.
    writer: Boxed<Lock<()>>,
}

// SAFETY: By the type invariant, each word is either read-only or behind the lock.
unsafe impl Sync for Arena {}

impl Arena {
    pub(crate) fn new(words: usize) -> Result<Self, NoMemory> {
        Ok(Self {
            words: Array::new(words, UnsafeCell::default)?,
            used: AtomicUsize::new(0),
            writer: Boxed::new(|| Ok(Lock::new(LockClass::Leaf, ())))?,
        })
    }

    /// All that has been appended.
    #[inline]
    pub(crate) fn words(&self) -> &[u32] {
        let used = self.used.load(Acquire).min(self.words.len());
        // SAFETY: `UnsafeCell` is transparent, and by the type invariant these never change.
        unsafe { slice::from_raw_parts(self.words.as_ptr().cast(), used) }
    }

    pub(crate) fn as_bytes(words: &[u32]) -> &[u8] {
        // SAFETY: Words have no padding, and bytes need no alignment.
        unsafe { slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
    }

    /// Runs `f` as the only writer, with a function that appends and returns the position.
    pub(crate) fn write<R>(
        &self,
        f: impl FnOnce(&mut dyn FnMut(&mut dyn Iterator<Item = u32>) -> Option<usize>) -> R,
    ) -> R {
        let _writer = self.writer.lock();
        f(&mut |words| {
            let start = self.used.load(Relaxed);
            let mut end = start;
            for word in words {
                // SAFETY: The word is above `used`, and we hold `writer`.
                unsafe { *self.words.get(end)?.get() = word };
                end = end.wrapping_add(1);
            }
            // INVARIANT: `used` only grows, and past words that are written.
            self.used.store(end, Release);
            Some(start)
        })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.words.bytes()
    }
}
