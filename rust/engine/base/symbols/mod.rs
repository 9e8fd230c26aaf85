// SPDX-License-Identifier: GPL-2.0

//! Names, sites and stacks, copied as text when first seen so that they outlive their module.

mod cgroups;
mod collect;
mod good_lives;
mod intern;
mod names;
mod paths;
mod programs;

use super::{
    storage::Cache,
    total,
    unwind::Routes, //
};
use crate::os::platform::NoMemory;
use core::sync::atomic::Ordering::Relaxed;
use intern::{
    Interner,
    Value, //
};

pub(crate) use collect::Marker;
pub(crate) use names::{
    is_core,
    Piece,
    CORE_MODULES, //
};
pub(crate) use paths::Path;
pub(crate) use programs::ProgramFrame;

/// Longer names are cut. It is the kernel's own limit for a symbol.
pub(crate) const NAME_MAX: usize = 512;

/// A site's id fits in this many bits, which leaves room beside it in events and in the cache.
pub(crate) const SITE_BITS: u32 = intern::ID_BITS;

/// A name or a stack is a chain of pieces. Each has this many words, and then the id of the next.
const PIECE_WORDS: usize = 7;

/// The default of each id stands for none, or for one that there was no room to keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Name(pub(crate) u32);

/// It is always even.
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

/// A place in code: a return address if it has a `size`, and otherwise a line of source. With a
/// `stack`, it is that place as it is reached by one call path.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Site {
    pub(crate) module: Name,
    pub(crate) function: Name,
    /// The function without a compiler's suffix, such as `.cold`.
    pub(crate) stem: Name,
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
    /// It is in one of the kernel's functions that leave their callers holding what they took.
    pub(crate) const HANDS_ON: u32 = 1 << 4;
    /// It is in a program. Its `module` is the path of a file, and its `tag` that file's build id.
    pub(crate) const PROGRAM: u32 = 1 << 5;

    const FLAG_BITS: u32 = u32::BITS - SITE_BITS;

    pub(crate) fn is(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    pub(crate) fn is_source(&self) -> bool {
        self.file != Name::NONE
    }

    fn value(&self) -> Value {
        let stem = if self.stem == self.function {
            0
        } else {
            self.stem.0
        };
        [
            self.module.0,
            self.function.0,
            self.file.0,
            self.tag.0,
            self.place,
            self.size,
            0,
            stem << Self::FLAG_BITS | self.flags,
        ]
    }
}

pub(crate) struct Symbols {
    /// A device's first note is its present name, and a cgroup's second is the id of its job.
    names: Interner,
    /// A put site's first note is a get site that it has been seen to release beyond doubt. A path
    /// has only its plain site and its stack. paths.rs has the use of second notes, and good_lives.rs
    /// that of third notes.
    sites: Interner,
    /// The first note of a stack's first piece is not zero.
    stacks: Interner,
    /// Sites by their addresses, and paths, stacks and cgroups by their hashes.
    cache: Cache,
    /// Paths and stacks by the words of the running stack.
    pub(crate) routes: Routes,
    /// What pairing has worked out about a put and a get, by the hash of their ids.
    pub(crate) relations: Cache,
}

/// The pieces of a name or a stack, with their ids.
fn chain(table: &Interner, first: u32) -> impl Iterator<Item = (u32, Value)> + '_ {
    let mut next = first;
    core::iter::from_fn(move || {
        let piece @ [.., rest] = table.get(next)?;
        Some((core::mem::replace(&mut next, rest), piece))
    })
}

impl Symbols {
    /// There is room for `capacity` sites, and as many pieces of names and of stacks.
    pub(crate) fn new(capacity: u32) -> Result<Self, NoMemory> {
        Ok(Self {
            names: Interner::new(capacity)?,
            sites: Interner::new(capacity)?,
            stacks: Interner::new(capacity)?,
            cache: Cache::new()?,
            routes: Routes::new()?,
            relations: Cache::new()?,
        })
    }

    pub(crate) fn are_scarce(&self) -> bool {
        self.tables().into_iter().any(Interner::is_scarce)
    }

    /// Its `stack` is left out.
    pub(crate) fn add_site(&self, site: &Site) -> Option<SiteId> {
        self.sites.intern(&site.value()).map(SiteId)
    }

    fn path_value(&self, site: SiteId, stack: StackId) -> Value {
        [self.plain(site).0, 0, 0, 0, 0, 0, stack.0, self.flags(site)]
    }

    pub(crate) fn add_path(&self, site: SiteId, stack: StackId) -> Option<SiteId> {
        let value = self.path_value(site, stack);
        // Stacks vary without end, so they must leave the last sites to gets and puts.
        match self.sites.is_scarce() {
            true => self.sites.find(&value),
            false => self.sites.intern(&value),
        }
        .map(SiteId)
    }

    /// A site without its call path.
    pub(crate) fn plain(&self, id: SiteId) -> SiteId {
        match self.sites.get(id.0) {
            Some([plain, .., stack, _]) if stack != 0 => SiteId(plain),
            _ => id,
        }
    }

    /// The flags of [`Self::site`], which a path keeps a copy of.
    #[inline(always)]
    pub(crate) fn flags(&self, id: SiteId) -> u32 {
        let [.., flags] = self.sites.get(id.0).unwrap_or_default();
        flags & ((1 << Site::FLAG_BITS) - 1)
    }

    pub(crate) fn site(&self, id: SiteId) -> Site {
        let mut value @ [plain, .., stack, _] = self.sites.get(id.0).unwrap_or_default();
        if stack != 0 {
            value = self.sites.get(plain).unwrap_or_default();
        }
        let [module, function, file, tag, place, size, _, flags] = value;
        Site {
            module: Name(module),
            function: Name(function),
            stem: match flags >> Site::FLAG_BITS {
                0 => Name(function),
                stem => Name(stem),
            },
            file: Name(file),
            tag: Name(tag),
            place,
            size,
            stack: StackId(stack),
            flags: flags & ((1 << Site::FLAG_BITS) - 1),
        }
    }

    /// Keeps a site whose id a driver has stored, until its module has left.
    pub(crate) fn pin(&self, site: SiteId) {
        self.sites.pin(site.0, true);
    }

    /// Keeps a name whose id is stored outside the engine, or stops keeping it.
    pub(crate) fn pin_name(&self, name: Name, is_pinned: bool) {
        self.names.pin(name.0, is_pinned);
    }

    /// May sleep.
    pub(crate) fn unpin_sites_of(&self, module: Name) {
        let is_its = |id: &u32| self.site(SiteId(*id)).module == module;
        for id in self.sites.ids_after(0).filter(is_its) {
            self.sites.pin(id, false);
        }
    }

    pub(crate) fn add_stack(&self, frames: &[SiteId]) -> Option<StackId> {
        self.look_up_stack(frames, |piece| self.stacks.intern(piece))
    }

    fn look_up_stack(
        &self,
        frames: &[SiteId],
        look_up: impl Fn(&Value) -> Option<u32>,
    ) -> Option<StackId> {
        let mut id = 0;
        for frames in frames.chunks(PIECE_WORDS).rev() {
            let mut piece = [0, 0, 0, 0, 0, 0, 0, id];
            // The low bit tells a frame that has no site from the end of the stack.
            for (to, from) in piece.iter_mut().zip(frames) {
                *to = from.0 | 1;
            }
            id = look_up(&piece)?;
        }
        if let Some(note) = self.stacks.note(id).filter(|it| it.load(Relaxed) == 0) {
            note.store(1, Relaxed);
        }
        Some(StackId(id))
    }

    pub(crate) fn frames(&self, id: StackId) -> impl Iterator<Item = SiteId> + '_ {
        let words = chain(&self.stacks, id.0).flat_map(|(_, [frames @ .., _])| frames);
        words.take_while(|it| *it != 0).map(|it| SiteId(it & !1))
    }

    /// May sleep.
    pub(crate) fn stack_after(&self, id: StackId) -> Option<StackId> {
        let is_whole = |id: &u32| {
            self.stacks
                .note(*id)
                .is_some_and(|it| it.load(Relaxed) != 0)
        };
        self.stacks.ids_after(id.0).find(is_whole).map(StackId)
    }

    #[inline(always)]
    pub(crate) fn cached(&self, address: usize) -> Option<SiteId> {
        self.cache.get(address).map(SiteId)
    }

    /// The low bit of `site` is the caller's own.
    pub(crate) fn cache(&self, address: usize, site: SiteId) {
        self.cache.set(address, site.0);
        // A collection empties the cache first. One that has done so since must not free this.
        if site != SiteId::NONE && self.sites.mark(site.0 & !1).is_none() {
            self.cache.clear();
        }
    }

    #[inline(always)]
    pub(crate) fn cached_stack(&self, hash: usize) -> Option<StackId> {
        self.cache.get(hash).map(StackId)
    }

    /// One that there was no room for is not cached, so that each such loss is counted.
    pub(crate) fn cache_stack(&self, hash: usize, stack: StackId) {
        if stack == StackId::NONE {
            return;
        }
        self.cache.set(hash, stack.0);
        // As in `cache`.
        if self.stacks.mark(stack.0).is_none() {
            self.cache.clear();
        }
    }

    /// Call it when code comes or goes, since other code may have its addresses next.
    pub(crate) fn forget_addresses(&self) {
        self.cache.clear();
        self.routes.forget();
    }

    pub(crate) fn hint(&self, put: SiteId) -> SiteId {
        SiteId(self.sites.note(put.0).map_or(0, |it| it.load(Relaxed)))
    }

    /// The first hint stays, so that CPUs do not fight over its cache line.
    pub(crate) fn set_hint(&self, put: SiteId, get: SiteId) {
        if let Some(note) = self.sites.note(put.0).filter(|it| it.load(Relaxed) == 0) {
            note.store(get.0, Relaxed);
        }
    }

    /// How full the tables of names, sites and stacks are.
    pub(crate) fn used(&self) -> [u32; 3] {
        self.tables().map(Interner::used)
    }

    fn tables(&self) -> [&Interner; 3] {
        [&self.names, &self.sites, &self.stacks]
    }

    pub(crate) fn bytes(&self) -> usize {
        let tables = total(self.tables().map(Interner::bytes));
        let caches = total([self.cache.bytes(), self.relations.bytes()]);
        total([tables, caches, self.routes.bytes()])
    }
}
