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

/// Stands for a site's balanced caller if it has had more than one. The id of a real name is even.
const SEVERAL: Name = Name(1);

/// The functions of modules that a get or a put came through, innermost first.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Path([Name; COMPARED]);

impl Path {
    fn has(&self, function: Name) -> bool {
        function != Name::NONE && self.0.contains(&function)
    }

    /// The function so many calls out from the site, if the path is that long.
    pub(crate) fn function(&self, depth: usize) -> Option<Name> {
        self.0
            .get(depth)
            .copied()
            .filter(|function| *function != Name::NONE)
    }

    /// How many functions the two paths have in common before they part, counted from the site.
    /// It is zero if they never part.
    pub(crate) fn shared(&self, other: &Self) -> usize {
        let mut pairs = self.0.iter().zip(&other.0);
        pairs.position(|(ours, theirs)| ours != theirs).unwrap_or(0)
    }

    /// Whether the function that this path's site is in is also on the `other` path. A Rust driver's line of
    /// source has no function, so the first frame stands in for it.
    pub(crate) fn ends_on(&self, other: &Self) -> bool {
        let innermost = self.function(0).or(self.function(1));
        innermost.is_some_and(|function| other.has(function))
    }

    fn outermost(&self) -> Option<Name> {
        self.0.into_iter().rfind(|function| *function != Name::NONE)
    }

    /// How closely two paths are related. It is zero if they share no function. Otherwise it is the
    /// greater, the nearer to our site the first shared function is. Between paths that are otherwise
    /// equally close, the one that starts in the same function as ours wins.
    pub(crate) fn kinship(&self, other: &Self) -> u32 {
        let bits = self
            .0
            .iter()
            .map(|function| u32::from(other.has(*function)));
        match bits.fold(0, |sum, bit| sum << 1 | bit) {
            0 => 0,
            shared => shared << 1 | u32::from(self.outermost() == other.outermost()),
        }
    }
}

impl Symbols {
    /// `site` and then its callers in `stack`, for as long as they are in modules.
    pub(crate) fn callers(
        &self,
        site: SiteId,
        stack: StackId,
    ) -> impl Iterator<Item = (SiteId, Site)> + '_ {
        let (first, place) = (self.plain(site), self.site(site));
        // A line of source comes before its stack. An address is one of the frames.
        let frames = self.frames(stack);
        let frames = frames.skip_while(move |frame| !place.is_source() && *frame != first);
        let frames = frames.skip((!place.is_source()).into());
        let frames = frames.map(|frame| (frame, self.site(frame)));
        let frames = frames.take_while(|(_, frame)| frame.module != Name::NONE);
        // The closure hides the adapters' types, whose names would make symbols too long for the kernel.
        let mut all = core::iter::once((first, place)).chain(frames);
        core::iter::from_fn(move || all.next())
    }

    #[inline(never)]
    pub(crate) fn path(&self, site: SiteId, stack: StackId) -> Path {
        let mut path = Path::default();
        for (to, (_, from)) in path.0.iter_mut().zip(self.callers(site, stack)) {
            *to = from.stem;
        }
        path
    }

    /// Whether two stacks are the same, but for outer frames that are in no module.
    pub(crate) fn differ_only_in_kernel(&self, one: StackId, other: StackId) -> bool {
        let pairs = self.frames(one).zip(self.frames(other));
        let shared = pairs.take_while(|(one, other)| one == other).count();
        let mut rest = (self.frames(one).skip(shared)).chain(self.frames(other).skip(shared));
        rest.all(|frame| self.site(frame).module == Name::NONE)
    }

    /// The frame so many calls out from `site`, or else the outermost one that is in a module.
    pub(crate) fn frame(&self, site: SiteId, stack: StackId, depth: usize) -> SiteId {
        let frames = self.callers(site, stack).take(depth.saturating_add(1));
        frames.last().map_or(site, |(frame, _)| frame)
    }

    /// The innermost frame of a call path that is in a module outside the RDMA core. If there is none, it is
    /// the outermost that is in the core.
    pub(crate) fn outside_core(&self, path: SiteId) -> SiteId {
        let frames = || self.callers(path, self.site(path).stack);
        let client = frames().find(|(_, frame)| !frame.is(Site::CORE));
        client
            .or_else(|| frames().last())
            .map_or(path, |(frame, _)| frame)
    }

    /// The function that called the function of `site`, on a path that has given its reference back.
    pub(super) fn balanced_caller(&self, site: SiteId) -> Name {
        let notes = self.sites.notes(site.0);
        Name(notes.map_or(0, |[_, caller, _]| caller.load(Relaxed)))
    }

    /// Whether `note_balanced` has nothing to learn from this stack.
    #[inline]
    pub(crate) fn is_noted(&self, stack: StackId) -> bool {
        let notes = self.stacks.notes(stack.0);
        notes.is_none_or(|[_, noted, _]| noted.load(Relaxed) != 0)
    }

    /// Notes that a reference which was taken at `site` through `stack` has been given back through
    /// `release`. Each frame of the get remembers its caller, up to the function that made the put too.
    #[cold]
    #[inline(never)]
    pub(crate) fn note_balanced(&self, site: SiteId, stack: StackId, release: &Path) {
        // A function that takes and gives back is no helper, whoever calls it.
        let helpers = self.callers(site, stack);
        let helpers = helpers.take_while(|(_, frame)| !release.has(frame.stem));
        for ((helper, _), (_, caller)) in helpers.zip(self.callers(site, stack).skip(1)) {
            if let Some([_, noted, _]) = self.sites.notes(helper.0) {
                let earlier = noted.compare_exchange(0, caller.stem.0, Relaxed, Relaxed);
                if earlier.is_err_and(|other| other != caller.stem.0) {
                    noted.store(SEVERAL.0, Relaxed);
                }
            }
        }
        if let Some([_, noted, _]) = self.stacks.notes(stack.0) {
            noted.store(1, Relaxed);
        }
    }

    /// The frame to blame for what a path holds: where it parts from the paths that have given their
    /// references back, or else its own site. `is_helper` says that the site's function is known to take
    /// references for its callers, so that it is passed over in any case.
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
