// SPDX-License-Identifier: GPL-2.0

//! Names, sites and stacks, copied as text when first seen so that they outlive their module.

use super::{
    intern::Interner,
    total, //
};
use crate::os::platform::{
    Array,
    NoMemory, //
};
use core::sync::atomic::{
    AtomicU32,
    AtomicU64,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    }, //
};

/// Longer names are cut. It is the kernel's own limit for a symbol.
pub(crate) const NAME_MAX: usize = 512;

const NAME_WORDS: usize = 1 << 18;
const SITE_WORDS: usize = 1 << 18;
const STACK_WORDS: usize = 1 << 19;
const CACHE_SETS: usize = 4096;
const CACHE_WAYS: usize = 4;
const HINTS: usize = 4096;

/// A site's id fits in this many bits, which leaves room beside it in events and in the cache.
pub(crate) const SITE_BITS: u32 = 24;

/// The default of each id stands for none, or for one that there was no room to keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Name(pub(crate) u32);

/// It is always even, since every site takes the same even number of words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SiteId(pub(crate) u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct StackId(pub(crate) u32);

impl Name {
    pub(crate) const NONE: Self = Self(0);
}

impl SiteId {
    pub(crate) const NONE: Self = Self(0);
}

impl StackId {
    pub(crate) const NONE: Self = Self(0);
}

/// A place in code: a return address if it has a `size`, and otherwise a line of source.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Site {
    pub(crate) module: Name,
    pub(crate) function: Name,
    pub(crate) file: Name,
    pub(crate) tag: Name,
    /// The line, or the offset into the function.
    pub(crate) place: u32,
    pub(crate) size: u32,
    pub(crate) stack: StackId,
    pub(crate) flags: u32,
}

impl Site {
    /// It is in the RDMA core, which acts for others.
    pub(crate) const CORE: u32 = 1 << 0;
    /// It tells nothing of whose reference it drops: a shared helper, or the caller of a function
    /// that made a tail call.
    pub(crate) const ANONYMOUS: u32 = 1 << 1;
    /// It wraps a count that zero ends.
    pub(crate) const REFCOUNT: u32 = 1 << 2;
    /// It wraps a count that lives on at zero.
    pub(crate) const ATOMIC: u32 = 1 << 3;

    pub(crate) fn is(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    pub(crate) fn is_source(&self) -> bool {
        self.file != Name::NONE
    }
}

pub(crate) struct Symbols {
    names: Interner,
    sites: Interner,
    stacks: Interner,
    /// Each entry is the low bits of an address above a site's id. The kernel and its modules
    /// lie close enough together for those bits to tell addresses apart.
    cache: Array<[AtomicU64; CACHE_WAYS]>,
    /// For a put site, a get site that it has been seen to release beyond doubt. Collisions only
    /// cost a hint.
    hints: Array<AtomicU32>,
}

fn text_words(text: &[u8]) -> impl Iterator<Item = u32> + Clone + '_ {
    text.chunks(4).map(|chunk| {
        let mut word = [0; 4];
        word.iter_mut()
            .zip(chunk)
            .for_each(|(to, from)| *to = *from);
        u32::from_ne_bytes(word)
    })
}

impl Symbols {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            names: Interner::new(NAME_WORDS)?,
            sites: Interner::new(SITE_WORDS)?,
            stacks: Interner::new(STACK_WORDS)?,
            cache: Array::new(CACHE_SETS, Default::default)?,
            hints: Array::new(HINTS, Default::default)?,
        })
    }

    pub(crate) fn add_name(&self, text: &[u8]) -> Option<Name> {
        let text = text.get(..NAME_MAX).unwrap_or(text);
        match text.len() {
            0 => Some(Name::NONE),
            len => self.names.intern(len, text_words(text)).map(Name),
        }
    }

    pub(crate) fn names_are_scarce(&self) -> bool {
        self.names.is_half_full()
    }

    pub(crate) fn find_name(&self, text: &[u8]) -> Option<Name> {
        self.names.find(text.len(), text_words(text)).map(Name)
    }

    pub(crate) fn text(&self, name: Name) -> &[u8] {
        self.names.text(name.0)
    }

    /// Stacks vary without end, so from then on they must leave sites to gets and puts.
    pub(crate) fn sites_are_scarce(&self) -> bool {
        self.sites.is_half_full()
    }

    pub(crate) fn add_site(&self, site: &Site) -> Option<SiteId> {
        if site.stack != StackId::NONE && self.sites_are_scarce() {
            return None;
        }
        let words = [
            site.module.0,
            site.function.0,
            site.file.0,
            site.tag.0,
            site.place,
            site.size,
            site.stack.0,
            site.flags,
        ];
        self.sites
            .intern(core::mem::size_of_val(&words), words.iter().copied())
            .map(SiteId)
    }

    #[inline]
    pub(crate) fn site(&self, id: SiteId) -> Site {
        match *self.sites.words(id.0) {
            [module, function, file, tag, place, size, stack, flags] => Site {
                module: Name(module),
                function: Name(function),
                file: Name(file),
                tag: Name(tag),
                place,
                size,
                stack: StackId(stack),
                flags,
            },
            _ => Site::default(),
        }
    }

    pub(crate) fn add_stack(&self, frames: &[SiteId]) -> Option<StackId> {
        let words = frames.iter().map(|frame| frame.0);
        self.stacks
            .intern(core::mem::size_of_val(frames), words)
            .map(StackId)
    }

    pub(crate) fn frames(&self, id: StackId) -> impl Iterator<Item = SiteId> + '_ {
        self.stacks.words(id.0).iter().copied().map(SiteId)
    }

    pub(crate) fn stack_after(&self, id: StackId) -> Option<StackId> {
        self.stacks.after(id.0).map(StackId)
    }

    #[inline(always)]
    fn cache_set(&self, address: usize) -> Option<&[AtomicU64; CACHE_WAYS]> {
        let hash = (address as u32).wrapping_mul(0x9e37_79b9) >> 20;
        self.cache.get(hash as usize % CACHE_SETS)
    }

    #[inline(always)]
    pub(crate) fn cached(&self, address: usize) -> Option<SiteId> {
        let tag = (address as u64) << SITE_BITS;
        self.cache_set(address)?.iter().find_map(|way| {
            let id = way.load(Acquire) ^ tag;
            (id >> SITE_BITS == 0).then_some(SiteId(id as u32))
        })
    }

    pub(crate) fn cache(&self, address: usize, site: SiteId) {
        let Some(set) = self.cache_set(address) else {
            return;
        };
        let empty = set.iter().find(|way| way.load(Relaxed) == 0);
        if let Some(way) = empty.or(set.get(address % CACHE_WAYS)) {
            way.store((address as u64) << SITE_BITS | u64::from(site.0), Release);
        }
    }

    /// Call it before new code runs at addresses that other code may have had.
    pub(crate) fn forget_addresses(&self) {
        for way in self.cache.iter().flatten() {
            way.store(0, Relaxed);
        }
    }

    fn hint_place(&self, put: SiteId) -> Option<&AtomicU32> {
        self.hints.get(put.0 as usize / 2 % HINTS)
    }

    pub(crate) fn hint(&self, put: SiteId) -> SiteId {
        SiteId(self.hint_place(put).map_or(0, |it| it.load(Relaxed)))
    }

    /// The first hint stays, so that CPUs do not fight over its cache line.
    pub(crate) fn set_hint(&self, put: SiteId, get: SiteId) {
        if let Some(place) = self.hint_place(put).filter(|it| it.load(Relaxed) == 0) {
            place.store(get.0, Relaxed);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        total([
            self.names.bytes(),
            self.sites.bytes(),
            self.stacks.bytes(),
            self.cache.bytes(),
            self.hints.bytes(),
        ])
    }
}

/// Whether a module is part of the RDMA core, which makes and holds objects for others.
pub(crate) fn is_core(module: &[u8]) -> bool {
    matches!(
        module,
        b"ib_core"
            | b"ib_cm"
            | b"iw_cm"
            | b"rdma_cm"
            | b"rdma_ucm"
            | b"ib_umad"
            | b"ib_uverbs"
            | b"ib_uverbs_support"
    )
}
