// SPDX-License-Identifier: GPL-2.0

//! A table that grows while it is being read, and the bookkeeping of its free entries.

use crate::os::platform::{
    Array,
    NoMemory,
    Os,
    Platform, //
};
use core::{
    mem::size_of,
    ptr::{
        from_ref,
        null_mut,
        NonNull, //
    },
    sync::atomic::{
        AtomicPtr,
        AtomicU32,
        Ordering::{
            Acquire,
            Relaxed,
            Release, //
        }, //
    }, //
};

/// An index into a [`Table`], or a count, that some lock guards. Zero is the end of a list.
#[derive(Default)]
pub(crate) struct Link(AtomicU32);

impl Link {
    #[inline(always)]
    pub(crate) fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn set(&self, index: u32) {
        self.0.store(index, Relaxed);
    }

    /// For one that holds a count.
    #[inline(always)]
    pub(crate) fn add(&self, change: i32) {
        self.set(self.get().wrapping_add_signed(change));
    }
}

/// Leads straight to an entry of a [`Table`], or to none. Finding an entry by its index takes five
/// times as long.
pub(crate) struct Shortcut<T>(AtomicPtr<T>);

impl<T> Default for Shortcut<T> {
    fn default() -> Self {
        Self(AtomicPtr::default())
    }
}

impl<T> Shortcut<T> {
    pub(crate) fn set(&self, entry: Option<&T>) {
        let entry = entry.map_or(null_mut(), |entry| from_ref(entry).cast_mut());
        self.0.store(entry, Release);
    }

    /// # Safety
    ///
    /// It has only been set to entries of tables that outlive the result.
    #[inline(always)]
    pub(crate) unsafe fn get(&self) -> Option<&T> {
        // SAFETY: A table's entries stay where they are until the table is dropped.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}

/// Entries are numbered from 1.
///
/// # Invariants
///
/// Each of `chunks` is null, or is a raw `Array` of `CHUNK` entries that stays until the drop.
pub(crate) struct Table<T: Send + Sync> {
    chunks: Array<AtomicPtr<T>>,
    len: AtomicU32,
}

impl<T: Send + Sync> Table<T> {
    /// How many entries are allocated at once: a power of two. Each chunk is an area of vmalloc space, and
    /// more areas slow down every user of that space. So a chunk of small entries has more of them.
    const CHUNK: u32 = if size_of::<T>() <= 48 { 4096 } else { 1024 };

    /// How many whole chunks so many entries make, and how many entries are over.
    #[inline(always)]
    fn divide(entries: u32) -> (usize, usize) {
        let whole = entries.wrapping_shr(Self::CHUNK.trailing_zeros());
        (
            whole as usize,
            (entries & Self::CHUNK.wrapping_sub(1)) as usize,
        )
    }
}

impl<T: Send + Sync + Default> Table<T> {
    pub(crate) fn new(limit: u32) -> Result<Self, NoMemory> {
        Ok(Self {
            chunks: Array::new(limit.div_ceil(Self::CHUNK) as usize, AtomicPtr::default)?,
            len: AtomicU32::new(0),
        })
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: u32) -> Option<&T> {
        let (number, offset) = Self::divide(index.wrapping_sub(1));
        let chunk = NonNull::new(self.chunks.get(number)?.load(Acquire))?;
        // SAFETY: By the type invariant the chunk has `CHUNK` entries, which is more than
        // `offset`, and outlives `&self`.
        Some(unsafe { chunk.add(offset).as_ref() })
    }

    pub(crate) fn len(&self) -> u32 {
        self.len.load(Acquire)
    }

    pub(crate) fn bytes(&self) -> usize {
        let entries = (self.len() as usize).saturating_mul(size_of::<T>());
        entries.saturating_add(self.chunks.bytes())
    }

    /// Grows to `wanted` entries, or to the limit. May sleep.
    pub(crate) fn grow_to(&self, wanted: u32) -> Result<(), NoMemory> {
        let chunks = self
            .chunks
            .iter()
            .take(wanted.div_ceil(Self::CHUNK) as usize);
        for place in chunks.skip(Self::divide(self.len()).0) {
            let chunk = Array::new(Self::CHUNK as usize, T::default)?.into_raw();
            // INVARIANT: A chunk is stored only in place of null.
            match place.compare_exchange(null_mut(), chunk.as_ptr(), Release, Relaxed) {
                Ok(_) => drop(self.len.fetch_add(Self::CHUNK, Release)),
                // SAFETY: The chunk was made just above, and nobody else has seen it.
                Err(_) => unsafe { Array::drop_raw(chunk, Self::CHUNK as usize) },
            }
        }
        Ok(())
    }
}

impl<T: Send + Sync> Drop for Table<T> {
    fn drop(&mut self) {
        for place in self.chunks.iter_mut() {
            if let Some(chunk) = NonNull::new(*place.get_mut()) {
                // SAFETY: This is the type invariant, and `&mut self` ends all borrows.
                unsafe { Array::drop_raw(chunk, Self::CHUNK as usize) };
            }
        }
    }
}

/// Which entries of a [`Table`] are free. They are chained through a link of their own.
pub(crate) struct FreeList<T> {
    link: fn(&T) -> &Link,
    /// How many free entries a refill leaves.
    reserve: u32,
    free: u32,
    /// Entries above this one have never been used.
    high: u32,
    used: u32,
}

impl<T: Send + Sync + Default> FreeList<T> {
    pub(crate) fn new(reserve: u32, link: fn(&T) -> &Link) -> Self {
        Self {
            link,
            reserve,
            free: 0,
            high: 0,
            used: 0,
        }
    }

    pub(crate) fn take<'a>(&mut self, table: &'a Table<T>) -> Option<(u32, &'a T)> {
        if self.spare(table) < self.reserve.saturating_sub(self.reserve / 4)
            && table.chunks.len() > Table::<T>::divide(table.len()).0
        {
            Os::request_refill();
        }
        let taken = match table.get(self.free) {
            Some(entry) => (
                core::mem::replace(&mut self.free, (self.link)(entry).get()),
                entry,
            ),
            None => {
                let entry = table.get(self.high.wrapping_add(1))?;
                self.high = self.high.wrapping_add(1);
                (self.high, entry)
            }
        };
        self.used = self.used.wrapping_add(1);
        Some(taken)
    }

    pub(crate) fn give(&mut self, index: u32, entry: &T) {
        (self.link)(entry).set(self.free);
        self.free = index;
        self.used = self.used.wrapping_sub(1);
    }

    pub(crate) fn spare(&self, table: &Table<T>) -> u32 {
        table.len().saturating_sub(self.used)
    }

    /// The last entry that has ever been used.
    pub(crate) fn high(&self) -> u32 {
        self.high
    }

    /// The length that the table should have.
    pub(crate) fn wanted(&self) -> u32 {
        self.used.saturating_add(self.reserve)
    }
}
