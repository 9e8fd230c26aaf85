// SPDX-License-Identifier: GPL-2.0

//! Compares call paths, to tell a helper from the function that keeps what the helper took.
//!
//! Say that `open` and `probe` both call `find`, which takes a reference, and that `probe` never
//! drops it. When a reference of `open`'s is dropped, the call in `find` notes that `open` is a
//! balanced caller. The path through `probe` leaves the balanced one there, so `probe` is the keeper.

use super::{
    Name,
    Site,
    SiteId,
    StackId,
    Symbols, //
};
use core::sync::atomic::Ordering::Relaxed;

/// So many functions of a path are compared with another's.
const COMPARED: usize = 8;

/// In place of a site's balanced caller, if it has had more than one. No name is odd.
const SEVERAL: Name = Name(1);

/// The functions of modules that a get or a put came through, innermost first.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Path([Name; COMPARED]);

impl Path {
    fn has(&self, function: Name) -> bool {
        function != Name::NONE && self.0.contains(&function)
    }

    /// Zero if they share no function. Otherwise, the sooner ours meets `other`, the greater.
    pub(crate) fn kinship(&self, other: &Self) -> u32 {
        let bits = self.0.iter().map(|it| u32::from(other.has(*it)));
        bits.fold(0, |sum, bit| sum << 1 | bit)
    }
}

impl Symbols {
    /// `site` and then its callers in `stack`, for as long as they are in modules.
    fn callers(&self, site: SiteId, stack: StackId) -> impl Iterator<Item = (SiteId, Site)> + '_ {
        let (first, place) = (self.plain(site), self.site(site));
        // A line of source comes before its stack. An address is one of the frames.
        let frames = self.frames(stack);
        let frames = frames.skip_while(move |it| !place.is_source() && *it != first);
        let frames = frames.skip((!place.is_source()).into());
        let frames = frames.map(|it| (it, self.site(it)));
        let frames = frames.take_while(|(_, it)| it.module != Name::NONE);
        core::iter::once((first, place)).chain(frames)
    }

    #[inline(never)]
    pub(crate) fn path(&self, site: SiteId, stack: StackId) -> Path {
        let mut path = Path::default();
        for (to, (_, from)) in path.0.iter_mut().zip(self.callers(site, stack)) {
            *to = from.stem;
        }
        path
    }

    pub(super) fn balanced_caller(&self, site: SiteId) -> Name {
        let notes = self.sites.notes(site.0);
        Name(notes.map_or(0, |[_, caller]| caller.load(Relaxed)))
    }

    /// Whether `note_balanced` has nothing to learn from this stack.
    #[inline]
    pub(crate) fn is_noted(&self, stack: StackId) -> bool {
        let notes = self.stacks.notes(stack.0);
        notes.is_none_or(|[_, noted]| noted.load(Relaxed) != 0)
    }

    /// What was taken at `site` through `stack` has been given back through `release`.
    #[cold]
    #[inline(never)]
    pub(crate) fn note_balanced(&self, site: SiteId, stack: StackId, release: &Path) {
        // A function that takes and gives back is no helper, whoever calls it.
        let helpers = self.callers(site, stack);
        let helpers = helpers.take_while(|(_, it)| !release.has(it.stem));
        for ((helper, _), (_, caller)) in helpers.zip(self.callers(site, stack).skip(1)) {
            if let Some([_, noted]) = self.sites.notes(helper.0) {
                let earlier = noted.compare_exchange(0, caller.stem.0, Relaxed, Relaxed);
                if earlier.is_err_and(|it| it != caller.stem.0) {
                    noted.store(SEVERAL.0, Relaxed);
                }
            }
        }
        if let Some([_, noted]) = self.stacks.notes(stack.0) {
            noted.store(1, Relaxed);
        }
    }

    /// The frame at which a path leaves the balanced ones, or else its own site. With `is_helper`,
    /// the site's function is known to be one.
    #[inline(never)]
    pub(crate) fn keeper(&self, site: SiteId, stack: StackId, is_helper: bool) -> SiteId {
        let own = self.site(site);
        let mut keeper = self.plain(site);
        // Whether a balanced path has come along with ours so far.
        let mut is_followed = true;
        let callers = self.callers(site, stack).skip(1);
        for ((id, callee), (caller_id, caller)) in self.callers(site, stack).zip(callers) {
            // What the core holds is not its client's fault, nor the other way round.
            let hands_on = callee.is(Site::HANDS_ON);
            if callee.is(Site::CORE) != caller.is(Site::CORE) && !hands_on {
                break;
            }
            let balanced = self.balanced_caller(id);
            is_followed &= balanced != Name::NONE;
            let parts = is_followed && balanced != caller.stem;
            // A Rust driver's line of source has no function.
            let must_pass = callee.stem == Name::NONE || (is_helper && callee.stem == own.stem);
            if hands_on || parts || must_pass {
                keeper = caller_id;
            }
            is_followed &= !parts || balanced == SEVERAL;
            is_followed |= hands_on;
        }
        keeper
    }
}
