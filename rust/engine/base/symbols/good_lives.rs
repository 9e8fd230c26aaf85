// SPDX-License-Identifier: GPL-2.0

//! Remembers which puts have been part of a *good life*: that of a tracked count which has ended at zero.
//!
//! An extra put is usually on a path that healthy objects never take. Say that `close` has called `drop`
//! in every good life, and that `on_error` has called `drop` too in the life that ran out. Then `on_error`
//! is the first frame that no good life has had, and it is blamed.
//!
//! Each put's path, and each frame of that path, counts the good lives that it was in.

use super::{
    SiteId,
    Symbols, //
};
use core::sync::atomic::{
    AtomicU32,
    Ordering::Relaxed, //
};

/// In the note of a put's path, or of a frame: it has been in the last put of a good life.
const CLOSES: u32 = 1 << 31;
/// It has been in an earlier put of a good life.
const STAYS: u32 = 1 << 30;
const ROLES: u32 = CLOSES | STAYS;

/// A path's good lives are counted up to this number. After that, a life costs no write.
const ENOUGH: u32 = 8;

impl Symbols {
    fn lives_note(&self, site: SiteId) -> Option<&AtomicU32> {
        self.sites.notes(site.0).map(|[.., lives]| lives)
    }

    fn lives_word(&self, site: SiteId) -> u32 {
        self.lives_note(site).map_or(0, |note| note.load(Relaxed))
    }

    pub(crate) fn has_good_life(&self, put: SiteId) -> bool {
        self.lives_word(put) & !ROLES != 0
    }

    /// Whether this put is one that ends good lives, by the innermost frame that tells. A helper that both
    /// kinds of put call does not tell. Nor does another module's frame, which leads to other types of count too.
    /// `None` if no good life has come this way.
    pub(crate) fn closes_lives(&self, put: SiteId) -> Option<bool> {
        let site = self.site(put);
        let frames = self
            .callers(put, site.stack)
            .take_while(|(_, frame)| frame.module == site.module);
        let mut roles = frames.map(|(frame, _)| self.lives_word(frame) & ROLES);
        match roles.find(|roles| *roles != ROLES) {
            Some(0) => None,
            roles => Some(roles != Some(STAYS)),
        }
    }

    /// Adds `change` to the count of a path and to that of each of its frames, and gives them this `role`.
    #[cold]
    fn count_lives(&self, put: SiteId, change: i32, role: u32) {
        let frames = self.callers(put, self.site(put).stack);
        let sites = frames.map(|(frame, _)| frame).filter(|frame| *frame != put);
        for note in sites.chain([put]).filter_map(|site| self.lives_note(site)) {
            let count = |word: u32| (word & !ROLES).saturating_add_signed(change).min(!ROLES);
            let _ = note.fetch_update(Relaxed, Relaxed, |word| {
                Some(count(word) | word & ROLES | role)
            });
        }
    }

    /// A life with this put in it has ended at zero. `closes` says that the put was its last.
    pub(crate) fn note_good_life(&self, put: SiteId, closes: bool) {
        let (word, role) = (self.lives_word(put), if closes { CLOSES } else { STAYS });
        if word & !ROLES < ENOUGH || word & role == 0 {
            self.count_lives(put, 1, role);
        }
    }

    /// Takes back a `note_good_life`, because that life has turned out to have a put too many.
    pub(crate) fn retract_good_life(&self, put: SiteId) {
        self.count_lives(put, -1, 0);
    }

    /// The first frame of a put's path that no good life has had, and how many calls out from the put it is.
    pub(crate) fn strange_frame(&self, put: SiteId) -> Option<(usize, SiteId)> {
        let frames = self
            .callers(put, self.site(put).stack)
            .map(|(frame, _)| frame);
        frames
            .enumerate()
            .find(|(_, frame)| !self.has_good_life(*frame))
    }
}
