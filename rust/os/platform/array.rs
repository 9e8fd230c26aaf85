// SPDX-License-Identifier: GPL-2.0

//! A boxed slice on the platform's allocator.

use super::{
    NoMemory,
    Os,
    Platform, //
};
use core::{
    alloc::Layout,
    mem::{
        forget,
        size_of,
        ManuallyDrop, //
    },
    ops::{
        Deref,
        DerefMut, //
    },
    ptr::NonNull, //
};

/// # Invariants
///
/// `items` points to `len` items that are initialised and owned. They fill an allocation of their
/// own, or they take no bytes and `items` dangles.
pub(crate) struct Array<T> {
    items: NonNull<T>,
    len: usize,
}

// SAFETY: An `Array` owns its items, as a `Box` does.
unsafe impl<T: Send> Send for Array<T> {}
// SAFETY: A shared `Array` gives only shared references.
unsafe impl<T: Sync> Sync for Array<T> {}

impl<T> Array<T> {
    pub(crate) fn new(len: usize, mut item: impl FnMut() -> T) -> Result<Self, NoMemory> {
        Self::try_new(len, |_| Ok(item()))
    }

    pub(crate) fn try_new(
        len: usize,
        item: impl FnMut(usize) -> Result<T, NoMemory>,
    ) -> Result<Self, NoMemory> {
        Self::try_new_near(None, len, item)
    }

    /// With a `cpu`, it lies in the memory that is nearest to that.
    pub(crate) fn try_new_near(
        cpu: Option<u32>,
        len: usize,
        mut item: impl FnMut(usize) -> Result<T, NoMemory>,
    ) -> Result<Self, NoMemory> {
        let layout = Layout::array::<T>(len).map_err(|_| NoMemory)?;
        let items = match (layout.size(), cpu) {
            (0, _) => NonNull::dangling(),
            (_, Some(cpu)) => Os::allocate_near(layout, cpu).ok_or(NoMemory)?.cast(),
            (_, None) => Os::allocate(layout).ok_or(NoMemory)?.cast(),
        };
        // INVARIANT: `written` follows the items as they are written.
        let mut allocation = Allocation {
            items,
            written: 0,
            capacity: len,
        };
        for index in 0..len {
            let value = item(index)?;
            // SAFETY: `layout` has room for `len` items, and `index` is less.
            unsafe { items.add(index).write(value) };
            allocation.written = index.wrapping_add(1);
        }
        forget(allocation);
        // INVARIANT: All `len` items are written, and `allocation` no longer owns them.
        Ok(Self { items, len })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len.saturating_mul(size_of::<T>())
    }

    pub(crate) fn into_raw(self) -> NonNull<T> {
        ManuallyDrop::new(self).items
    }

    /// # Safety
    ///
    /// `items` came from `into_raw` on an array of `len` items, and is not used again.
    pub(crate) unsafe fn drop_raw(items: NonNull<T>, len: usize) {
        // INVARIANT: These are the fields that `into_raw` forgot.
        drop(Self { items, len });
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: By the type invariant there are `len` initialised items.
        unsafe { NonNull::slice_from_raw_parts(self.items, self.len).as_ref() }
    }
}

impl<T> DerefMut for Array<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: By the type invariant there are `len` initialised items, which we own.
        unsafe { NonNull::slice_from_raw_parts(self.items, self.len).as_mut() }
    }
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        // INVARIANT: An array is an allocation in which every item is written.
        drop(Allocation {
            items: self.items,
            written: self.len,
            capacity: self.len,
        });
    }
}

/// The memory of an array. If an item cannot be made, this drops the items before it.
///
/// # Invariants
///
/// The first `written` items are initialised and owned. They lie in an allocation for an array of
/// `capacity` items, or that takes no bytes and `items` dangles.
struct Allocation<T> {
    items: NonNull<T>,
    written: usize,
    capacity: usize,
}

impl<T> Drop for Allocation<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own `written` initialised items.
        unsafe { NonNull::slice_from_raw_parts(self.items, self.written).drop_in_place() };
        let layout = Layout::array::<T>(self.capacity).ok();
        if let Some(layout) = layout.filter(|it| it.size() != 0) {
            // SAFETY: By the type invariant this is an allocation of `layout`.
            unsafe { Os::free(self.items.cast(), layout) };
        }
    }
}
