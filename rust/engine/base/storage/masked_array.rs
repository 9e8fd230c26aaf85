// SPDX-License-Identifier: GPL-2.0

//! An array that any number indexes, by its low bits.

use crate::os::platform::{
    Array,
    NoMemory, //
};

/// # Invariants
///
/// `mask` is less than the number of `items`.
pub(crate) struct MaskedArray<T> {
    items: Array<T>,
    mask: usize,
}

impl<T: Default> MaskedArray<T> {
    /// Rounds `len` up to a power of two.
    pub(crate) fn new(len: usize) -> Result<Self, NoMemory> {
        Self::near(None, len)
    }

    /// With a `cpu`, it lies in the memory that is nearest to that.
    pub(crate) fn near(cpu: Option<u32>, len: usize) -> Result<Self, NoMemory> {
        let len = len.checked_next_power_of_two().ok_or(NoMemory)?;
        // INVARIANT: A power of two is not zero.
        Ok(Self {
            items: Array::try_new_near(cpu, len, |_| Ok(T::default()))?,
            mask: len.wrapping_sub(1),
        })
    }

    #[inline(always)]
    pub(crate) fn at(&self, position: u64) -> &T {
        // SAFETY: The index is at most `mask`, which by the type invariant is in bounds.
        unsafe { self.items.get_unchecked(position as usize & self.mask) }
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.items.bytes()
    }
}
