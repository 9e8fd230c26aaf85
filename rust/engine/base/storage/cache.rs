// SPDX-License-Identifier: GPL-2.0

//! Remembers a small number for each address, since working it out is slow.

use crate::os::platform::{
    Array,
    NoMemory, //
};
use core::sync::atomic::{
    fence,
    AtomicU64,
    Ordering::{
        Acquire,
        Relaxed,
        SeqCst, //
    }, //
};

const SET_BITS: u32 = 12;
const WAYS: usize = 4;

/// A value fits in this many bits.
const VALUE_BITS: u32 = 24;

/// Each entry is the low bits of a key above its value, so that it is written at once. The kernel
/// and its modules lie close enough together for those bits to tell addresses apart. A key can also
/// be a hash, of which 52 bits then count.
///
/// # Invariants
///
/// There are `1 << SET_BITS` sets.
pub(crate) struct Cache(Array<[AtomicU64; WAYS]>);

impl Cache {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        // INVARIANT: That is its length.
        Array::new(1 << SET_BITS, Default::default).map(Self)
    }

    #[inline(always)]
    fn ways(&self, key: usize) -> &[AtomicU64; WAYS] {
        let set = (key as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SET_BITS);
        // SAFETY: It has `SET_BITS` bits, so by the type invariant it is in bounds.
        unsafe { self.0.get_unchecked(set as usize) }
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: usize) -> Option<u32> {
        let tag = (key as u64) << VALUE_BITS;
        self.ways(key).iter().find_map(|way| {
            let value = way.load(Acquire) ^ tag;
            (value >> VALUE_BITS == 0).then_some(value as u32)
        })
    }

    pub(crate) fn set(&self, key: usize, value: u32) {
        if value >> VALUE_BITS != 0 {
            return;
        }
        let ways = self.ways(key);
        let empty = ways.iter().find(|way| way.load(Relaxed) == 0);
        if let Some(way) = empty.or(ways.get(key % WAYS)) {
            way.store((key as u64) << VALUE_BITS | u64::from(value), SeqCst);
        }
    }

    pub(crate) fn clear(&self) {
        fence(SeqCst);
        for way in self.0.iter().flatten() {
            way.store(0, Relaxed);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
