// SPDX-License-Identifier: GPL-2.0

//! The paths of cgroups.
//!
//! A path is a chain of pieces that runs from its end to its start, the other way from a name. So
//! the cgroups of one job share the pieces that their paths begin with.

use super::{
    chain,
    names::{
        piece_of,
        Piece,
        PIECE_BYTES, //
    },
    Name,
    Symbols, //
};
use crate::engine::base::{
    cgroup::{
        job_of,
        CgroupPath, //
    },
    shares::Tenant, //
};
use core::sync::atomic::Ordering::Relaxed;

/// The most pieces in a path. They hold the 4,096 bytes that the kernel itself can print.
const PIECES: usize = 148;

/// It ends a path that has been cut.
const CUT: &[u8] = b"/...";

/// Keeps the keys of cgroups apart from addresses and hashes in the cache.
const SALT: u64 = 0xc2b2_ae3d_27d4_eb4f;

/// Adds a path to the table of names, a few bytes at a time.
struct Writer<'a> {
    symbols: &'a Symbols,
    tenant: Tenant,
    bytes: [u8; PIECE_BYTES],
    len: usize,
    last_piece: u32,
}

impl Writer<'_> {
    /// Returns `None` if there is no room.
    fn end_piece(&mut self) -> Option<u32> {
        let text = self.bytes.get(..core::mem::take(&mut self.len))?;
        let (names, piece) = (&self.symbols.names, piece_of(text, self.last_piece));
        // A tenant whose stacks have used up its share must still be able to name its cgroups.
        self.last_piece = names.intern_for(self.tenant, &piece, names.capacity() / 8)?;
        Some(self.last_piece)
    }

    fn write(&mut self, text: &[u8]) -> Option<()> {
        for byte in text {
            if self.len == PIECE_BYTES {
                self.end_piece()?;
            }
            *self.bytes.get_mut(self.len)? = *byte;
            self.len = self.len.saturating_add(1);
        }
        Some(())
    }

    fn write_path(&mut self, path: &impl CgroupPath, mut is_cut: bool) -> Option<Name> {
        let (buffer, mut room) = (&mut [0; 256], (PIECES - 1) * PIECE_BYTES);
        for level in 0..path.levels() {
            let name = path.name(level, buffer);
            let Some(rest) = room.checked_sub(name.len().saturating_add(1)) else {
                is_cut = true;
                break;
            };
            room = rest;
            self.write(b"/")?;
            self.write(name)?;
        }
        match is_cut {
            true => self.write(CUT)?,
            false if path.levels() == 0 => self.write(b"/")?,
            false => {}
        }
        self.end_piece().map(Name)
    }
}

impl Symbols {
    /// The path of the cgroup with this key and the tenant of `uid` there, if they are at hand.
    #[inline]
    pub(crate) fn cached_cgroup(&self, key: u64, uid: u32) -> Option<(Name, Tenant)> {
        let path = self.cache.get(key.wrapping_mul(SALT) as usize)?;
        let [_, job, _] = self.names.notes(path)?;
        Some((Name(path), Tenant::new(uid, job.load(Relaxed))))
    }

    /// The same, from the cgroup itself. `is_cut` says that it has more levels than `path` has. The
    /// name is [`Name::NONE`] if the tenant has no room for it.
    #[cold]
    #[inline(never)]
    pub(crate) fn add_cgroup(
        &self,
        key: u64,
        uid: u32,
        path: &impl CgroupPath,
        is_cut: bool,
    ) -> (Name, Tenant) {
        let job = job_of(path) as u32;
        let tenant = Tenant::new(uid, job);
        let mut writer = Writer {
            symbols: self,
            tenant,
            bytes: [0; PIECE_BYTES],
            len: 0,
            last_piece: 0,
        };
        let name = writer.write_path(path, is_cut).unwrap_or_default();
        if let Some([_, noted_job, _]) = self.names.notes(name.0) {
            noted_job.store(job, Relaxed);
            self.cache.set(key.wrapping_mul(SALT) as usize, name.0);
            // As in `cache`.
            if self.names.mark(name.0).is_none() {
                self.cache.clear();
            }
        }
        (name, tenant)
    }

    /// The text of a cgroup's path, from its start.
    pub(crate) fn cgroup_pieces(&self, path: Name) -> impl Iterator<Item = Piece> + '_ {
        let mut ids = [0; PIECES];
        let places = ids.iter_mut().zip(chain(&self.names, path.0));
        let len = places.map(|(place, (id, _))| *place = id).count();
        let pieces = ids.into_iter().take(len).rev();
        pieces.filter_map(|id| self.names.get(id).map(Piece::new))
    }
}
