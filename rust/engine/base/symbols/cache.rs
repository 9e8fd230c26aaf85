// SPDX-License-Identifier: GPL-2.0

//! Remembers the site of a return address, since looking up its symbol is slow.

use super::{
    SiteId,
    SITE_BITS, //
};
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

const SETS: usize = 4096;
const WAYS: usize = 4;

/// Each entry is the low bits of an address above a site's id. The kernel and its modules lie
/// close enough together for those bits to tell addresses apart.
pub(super) struct AddressCache(Array<[AtomicU64; WAYS]>);

impl AddressCache {
    pub(super) fn new() -> Result<Self, NoMemory> {
        Array::new(SETS, Default::default).map(Self)
    }

    #[inline(always)]
    fn ways(&self, address: usize) -> Option<&[AtomicU64; WAYS]> {
        let hash = (address as u32).wrapping_mul(0x9e37_79b9) >> 20;
        self.0.get(hash as usize % SETS)
    }

    #[inline(always)]
    pub(super) fn get(&self, address: usize) -> Option<SiteId> {
        let tag = (address as u64) << SITE_BITS;
        self.ways(address)?.iter().find_map(|way| {
            let id = way.load(Acquire) ^ tag;
            (id >> SITE_BITS == 0).then_some(SiteId(id as u32))
        })
    }

    pub(super) fn set(&self, address: usize, site: SiteId) {
        let Some(ways) = self.ways(address) else {
            return;
        };
        let empty = ways.iter().find(|way| way.load(Relaxed) == 0);
        if let Some(way) = empty.or(ways.get(address % WAYS)) {
            way.store((address as u64) << SITE_BITS | u64::from(site.0), SeqCst);
        }
    }

    pub(super) fn clear(&self) {
        fence(SeqCst);
        for way in self.0.iter().flatten() {
            way.store(0, Relaxed);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
