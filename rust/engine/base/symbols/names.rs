// SPDX-License-Identifier: GPL-2.0

//! The names of code, of objects and of devices.
//!
//! A device's [`Name`] stands for the device itself, and reads as whatever that is called now. So
//! a rename reaches all that refers to it at once, and two devices of one name stay apart.

use super::{
    chain,
    intern::Value,
    Name,
    Symbols,
    NAME_MAX,
    PIECE_WORDS, //
};
use core::sync::atomic::Ordering::Relaxed;

pub(super) const PIECE_BYTES: usize = PIECE_WORDS * 4;

/// In place of the id of the next piece, it says that the first word is a device's index.
const DEVICE: u32 = 1;

/// A copy of a part of a name.
pub(crate) struct Piece {
    bytes: [u8; PIECE_BYTES],
    len: usize,
}

impl Piece {
    pub(super) fn new([words @ .., _]: Value) -> Self {
        let mut bytes = [0; PIECE_BYTES];
        for (to, word) in bytes.chunks_exact_mut(4).zip(words) {
            to.copy_from_slice(&word.to_ne_bytes());
        }
        let padding = bytes.iter().rev().take_while(|it| **it == 0).count();
        let len = PIECE_BYTES.saturating_sub(padding);
        Self { bytes, len }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or(&[])
    }
}

/// The piece that has up to [`PIECE_BYTES`] of `text`, and leads to the piece `next`.
pub(super) fn piece_of(text: &[u8], next: u32) -> Value {
    let mut bytes = [0; PIECE_BYTES];
    for (to, from) in bytes.iter_mut().zip(text) {
        *to = *from;
    }
    let mut piece = [next; 8];
    for (to, word) in piece.iter_mut().zip(bytes.chunks_exact(4)) {
        *to = word.try_into().map_or(0, u32::from_ne_bytes);
    }
    piece
}

/// Gives `look_up` each piece of `text`, from the last to the first.
pub(super) fn in_pieces(text: &[u8], look_up: impl Fn(&Value) -> Option<u32>) -> Option<Name> {
    let mut pieces = text.get(..NAME_MAX).unwrap_or(text).chunks(PIECE_BYTES);
    let first = pieces.try_rfold(0, |next, text| look_up(&piece_of(text, next)));
    first.map(Name)
}

impl Symbols {
    pub(crate) fn add_name(&self, text: &[u8]) -> Option<Name> {
        in_pieces(text, |it| self.names.intern(it))
    }

    pub(crate) fn find_name(&self, text: &[u8]) -> Option<Name> {
        in_pieces(text, |it| self.names.find(it))
    }

    pub(crate) fn names_are_scarce(&self) -> bool {
        self.names.is_scarce()
    }

    /// The name of the device that has this index in the RDMA core, and is called `text` now.
    pub(crate) fn add_device(&self, index: u32, text: &[u8]) -> Option<Name> {
        let present = self.add_name(text)?;
        let id = self.names.intern(&[index, 0, 0, 0, 0, 0, 0, DEVICE])?;
        let note = self.names.note(id)?;
        if note.load(Relaxed) != present.0 {
            note.store(present.0, Relaxed);
        }
        Some(Name(id))
    }

    /// The name that `find` gives for `key`, which is a hash of all that it depends on. `find` is asked
    /// again after a collection, and when a module has come or gone.
    #[inline(always)]
    pub(crate) fn remembered_name(&self, key: usize, find: impl FnOnce() -> Name) -> Name {
        match self.cache.get(key) {
            Some(name) => Name(name),
            None => self.remember_name(key, find),
        }
    }

    #[cold]
    #[inline(never)]
    fn remember_name(&self, key: usize, find: impl FnOnce() -> Name) -> Name {
        let name = find();
        if name != Name::NONE {
            self.cache.set(key, name.0);
            // As in `cache`.
            if self.names.mark(name.0).is_none() {
                self.cache.clear();
            }
        }
        name
    }

    pub(crate) fn device_index(&self, name: Name) -> Option<u32> {
        let [index, .., rest] = self.names.get(name.0)?;
        (rest == DEVICE).then_some(index)
    }

    /// The id of the first piece of a name's text.
    pub(super) fn first_piece(&self, name: Name) -> u32 {
        match self.names.note(name.0).map_or(0, |it| it.load(Relaxed)) {
            0 => name.0,
            present => present,
        }
    }

    pub(crate) fn pieces(&self, name: Name) -> impl Iterator<Item = Piece> + '_ {
        let pieces = chain(&self.names, self.first_piece(name));
        pieces.map(|(_, it)| Piece::new(it))
    }

    /// As much of a name as fits in `buffer`.
    pub(crate) fn text<'a>(&self, name: Name, buffer: &'a mut [u8]) -> &'a [u8] {
        let bytes = self
            .pieces(name)
            .flat_map(|it| it.bytes.into_iter().take(it.len));
        let copied = buffer.iter_mut().zip(bytes).map(|(to, from)| *to = from);
        let len = copied.count();
        buffer.get(..len).unwrap_or(&[])
    }

    /// Tests a name against short texts. Only its first piece is looked at.
    pub(crate) fn is(&self, name: Name, test: impl FnOnce(&[u8]) -> bool) -> bool {
        let first = self.names.get(name.0).map(Piece::new);
        test(first.as_ref().map_or(&[], Piece::bytes))
    }
}

/// The RDMA core, which makes and holds objects for others.
pub(crate) const CORE_MODULES: [&str; 8] = [
    "ib_core",
    "ib_cm",
    "iw_cm",
    "rdma_cm",
    "rdma_ucm",
    "ib_umad",
    "ib_uverbs",
    "ib_uverbs_support",
];

pub(crate) fn is_core(module: &[u8]) -> bool {
    CORE_MODULES.iter().any(|name| name.as_bytes() == module)
}
