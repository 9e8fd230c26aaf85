// SPDX-License-Identifier: GPL-2.0

//! A pool of small slices of one length, each on cache lines of its own.

use crate::{
    engine::base::lock::Lock,
    os::platform::{
        LockClass,
        NoMemory,
        Os,
        Platform, //
    }, //
};
use core::{
    alloc::Layout,
    marker::PhantomData,
    ptr::NonNull, //
};

const CACHE_LINE: usize = 64;

/// A chunk has at least this many bytes, and this many blocks. Its size is a power of two, since the
/// kernel would round it up to one.
const CHUNK_BYTES_MIN: usize = 64 << 10;
const CHUNK_BLOCKS_MIN: usize = 8;

/// What starts a free block, and the block that heads each chunk.
struct Header {
    next: Option<NonNull<Header>>,
}

/// A slice on loan from a [`Blocks`], or the empty slice.
///
/// # Invariants
///
/// It is the only way to its items, which are initialised and last as long as their pool.
pub(crate) struct Block<T>(NonNull<[T]>);

// SAFETY: By the type invariant, a block is as good as a `&mut [T]`.
unsafe impl<T: Send> Send for Block<T> {}

impl<T> Default for Block<T> {
    fn default() -> Self {
        Self(NonNull::slice_from_raw_parts(NonNull::dangling(), 0))
    }
}

impl<T> core::ops::Deref for Block<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: This is the type invariant, given the promise made to `Blocks::new`.
        unsafe { self.0.as_ref() }
    }
}

impl<T> core::ops::DerefMut for Block<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: This is the type invariant, given the promise made to `Blocks::new`.
        unsafe { self.0.as_mut() }
    }
}

/// # Invariants
///
/// `free` chains `spare` unused blocks. `chunks` chains the allocations, by their first block.
#[derive(Default)]
struct Lists {
    free: Option<NonNull<Header>>,
    spare: usize,
    chunks: Option<NonNull<Header>>,
    total: usize,
}

// SAFETY: The lists own the memory that they chain, which is tied to no CPU.
unsafe impl Send for Lists {}

/// # Invariants
///
/// `block` fits both `len` items and a `Header`; `chunk` fits several blocks, and is aligned like one.
pub(crate) struct Blocks<T> {
    lists: Lock<Lists>,
    len: usize,
    reserve: usize,
    block: Layout,
    chunk: Layout,
    _items: PhantomData<fn() -> T>,
}

impl<T: Copy + Default> Blocks<T> {
    /// # Safety
    ///
    /// No block is used after its pool has been dropped.
    pub(crate) unsafe fn new(len: usize, reserve: usize) -> Result<Self, NoMemory> {
        let block = Layout::array::<T>(len.max(1)).and_then(|items| items.align_to(CACHE_LINE));
        let block = block.map_err(|_| NoMemory)?.pad_to_align();
        if block.size() == 0 {
            return Err(NoMemory);
        }
        let least = block.size().saturating_mul(CHUNK_BLOCKS_MIN);
        let size = least.max(CHUNK_BYTES_MIN).checked_next_power_of_two();
        let size = size.ok_or(NoMemory)?;
        Ok(Self {
            lists: Lock::new(LockClass::Leaf, Lists::default()),
            len,
            reserve,
            block,
            chunk: Layout::from_size_align(size, block.align()).map_err(|_| NoMemory)?,
            _items: PhantomData,
        })
    }

    pub(crate) fn block_len(&self) -> usize {
        self.len
    }

    /// A block of default items.
    pub(crate) fn take(&self) -> Option<Block<T>> {
        let items = {
            let mut lists = self.lists.lock();
            if lists.spare < self.reserve.saturating_sub(self.reserve / 4) {
                Os::request_refill();
            }
            let header = lists.free?;
            // SAFETY: By the invariant of `Lists`, a free block starts with a header.
            lists.free = unsafe { header.as_ref() }.next;
            lists.spare = lists.spare.wrapping_sub(1);
            header.cast::<T>()
        };
        for index in 0..self.len {
            // SAFETY: The block is ours now, and by the type invariant it fits `len` items.
            unsafe { items.add(index).write(T::default()) };
        }
        // INVARIANT: The items are initialised, and off the free list.
        Some(Block(NonNull::slice_from_raw_parts(items, self.len)))
    }

    /// # Safety
    ///
    /// `block` came from this pool.
    pub(crate) unsafe fn give(&self, block: Block<T>) {
        // SAFETY: It is a block of ours, and we have consumed the only way to it.
        unsafe { self.release(block.0.cast()) };
    }

    /// # Safety
    ///
    /// `header` is an unused block of this pool.
    unsafe fn release(&self, header: NonNull<Header>) {
        let mut lists = self.lists.lock();
        // SAFETY: The block is unused, and by the type invariant it fits a header.
        unsafe { header.write(Header { next: lists.free }) };
        lists.free = Some(header);
        lists.spare = lists.spare.wrapping_add(1);
    }

    /// May sleep.
    pub(crate) fn refill(&self) -> Result<(), NoMemory> {
        while self.lists.lock().spare < self.reserve {
            let chunk = Os::allocate(self.chunk).ok_or(NoMemory)?;
            {
                let mut lists = self.lists.lock();
                // SAFETY: The chunk is new, and by the type invariant a block fits a header.
                unsafe { chunk.cast().write(Header { next: lists.chunks }) };
                lists.chunks = Some(chunk.cast());
                lists.total = lists.total.saturating_add(self.chunk.size());
            }
            let blocks = self.chunk.size().checked_div(self.block.size());
            for index in 1..blocks.unwrap_or(0) {
                // SAFETY: The new chunk has room for `blocks` whole blocks, and `index` is less.
                unsafe { self.release(chunk.add(index.wrapping_mul(self.block.size())).cast()) };
            }
        }
        Ok(())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.lists.lock().total
    }
}

impl<T> Drop for Blocks<T> {
    fn drop(&mut self) {
        let mut next = self.lists.lock().chunks;
        while let Some(chunk) = next {
            // SAFETY: By the invariant of `Lists`, a chunk starts with a header.
            next = unsafe { chunk.as_ref() }.next;
            // SAFETY: It was allocated with this layout, and `new` was promised no later use.
            unsafe { Os::free(chunk.cast(), self.chunk) };
        }
    }
}
