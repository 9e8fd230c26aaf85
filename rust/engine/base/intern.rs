// SPDX-License-Identifier: GPL-2.0

//! Stores each distinct value once, for good, under a small id.

use super::storage::Arena;
use crate::os::platform::{
    Array,
    NoMemory, //
};
use core::sync::atomic::{
    AtomicU32,
    Ordering::{
        Acquire,
        Release, //
    }, //
};

/// An entry is the id of the next in its bucket, its length in bytes, and then its words. Its id
/// is the position of those words, so no id is zero.
const HEADER: usize = 2;

pub(super) struct Interner {
    arena: Arena,
    buckets: Array<AtomicU32>,
}

impl Interner {
    pub(crate) fn new(words: usize) -> Result<Self, NoMemory> {
        Ok(Self {
            arena: Arena::new(words)?,
            buckets: Array::new(words / 16, AtomicU32::default)?,
        })
    }

    /// The next id in the bucket, the length in bytes, and the words.
    #[inline]
    fn entry(&self, id: u32) -> Option<(u32, usize, &[u32])> {
        let from = self
            .arena
            .words()
            .get((id as usize).checked_sub(HEADER)?..)?;
        let ([next, len], rest) = from.split_first_chunk::<HEADER>()?;
        Some((*next, *len as usize, rest.get(..len.div_ceil(4) as usize)?))
    }

    #[inline]
    pub(crate) fn words(&self, id: u32) -> &[u32] {
        self.entry(id).map_or(&[], |(_, _, words)| words)
    }

    pub(crate) fn text(&self, id: u32) -> &[u8] {
        self.entry(id)
            .and_then(|(_, len, words)| Arena::as_bytes(words).get(..len))
            .unwrap_or(&[])
    }

    /// The id that was given out after `id`; the first comes after zero.
    pub(super) fn after(&self, id: u32) -> Option<u32> {
        let words = self.words(id).len().saturating_add(HEADER);
        let next = id.saturating_add(words as u32);
        self.entry(next).map(|_| next)
    }

    fn bucket(&self, words: impl Iterator<Item = u32>) -> Option<&AtomicU32> {
        let hash = words.fold(0u32, |hash, word| {
            (hash.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9)
        });
        let index = u64::from(hash).wrapping_mul(self.buckets.len() as u64) >> 32;
        self.buckets.get(index as usize)
    }

    pub(crate) fn find(&self, len: usize, words: impl Iterator<Item = u32> + Clone) -> Option<u32> {
        let mut id = self.bucket(words.clone())?.load(Acquire);
        loop {
            let (next, its_len, its_words) = self.entry(id)?;
            if its_len == len && its_words.iter().copied().eq(words.clone()) {
                return Some(id);
            }
            id = next;
        }
    }

    /// `words` holds `len` bytes, padded with zeroes. Returns `None` when full.
    pub(super) fn intern(
        &self,
        len: usize,
        words: impl Iterator<Item = u32> + Clone,
    ) -> Option<u32> {
        self.find(len, words.clone()).or_else(|| {
            let bucket = self.bucket(words.clone())?;
            self.arena.write(|append| {
                self.find(len, words.clone()).or_else(|| {
                    let header = [bucket.load(Acquire), len as u32];
                    let start = append(&mut header.into_iter().chain(words))?;
                    let id = start.saturating_add(HEADER) as u32;
                    bucket.store(id, Release);
                    Some(id)
                })
            })
        })
    }

    pub(super) fn is_half_full(&self) -> bool {
        core::mem::size_of_val(self.arena.words()) > self.arena.bytes() / 2
    }

    pub(crate) fn bytes(&self) -> usize {
        self.arena.bytes().saturating_add(self.buckets.bytes())
    }
}
