// SPDX-License-Identifier: GPL-2.0

//! What each call site has done to one object.

use crate::{
    engine::base::{
        event::{
            PackedStamp,
            UNKNOWN, //
        },
        storage::{
            Block,
            Blocks, //
        },
        symbols::SiteId,
        total, //
    },
    os::platform::{
        Array,
        Comm,
        NoMemory,
        Stamp,
        Task,
        Ticks, //
    }, //
};
use core::num::NonZeroU32;

/// The most sites that one object can have. A site counts once for each of its call paths.
pub(crate) const SITES_MAX: usize = 256;

/// Once an object has so many, new paths are counted under their plain sites.
pub(super) const PATHS_MAX: usize = SITES_MAX / 4 * 3;

/// The lengths of the blocks that tallies live in, and how many of each are kept spare. Three
/// tallies are a birth, a get and a put, and fill two cache lines.
const CLASSES: [(usize, usize); 4] = [(3, 8192), (8, 2048), (32, 512), (SITES_MAX, 32)];

/// Gets are odd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Get = 1,
    Put = 2,
    /// A get whose put will name it.
    TokenGet = 3,
}

/// A site in a role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Key(pub(super) u32);

impl Key {
    /// Marks a free tally, and stands for a get that we did not see.
    pub(crate) const NONE: Self = Self(0);

    #[inline(always)]
    pub(crate) fn new(site: SiteId, role: Role) -> Self {
        Self(site.0 << 2 | role as u32)
    }

    #[inline(always)]
    pub(crate) fn site(self) -> SiteId {
        SiteId(self.0 >> 2)
    }

    /// The same role at another site.
    pub(crate) fn at(self, site: SiteId) -> Self {
        Self(site.0 << 2 | self.0 & 3)
    }

    pub(crate) fn is(self, role: Role) -> bool {
        self.0 & 3 == role as u32
    }

    pub(crate) fn is_get(self) -> bool {
        self.0 & Role::Get as u32 != 0
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) key: Key,
    /// For a get, how many of its references are out, with [`Self::SURE`]. For a put, its
    /// partner's lead in votes.
    level: u32,
    /// How many events there have been.
    pub(crate) total: u64,
    /// For a get, when it last had none out. For a put, its partner, and above that its rivals.
    extra: u64,
    pub(crate) last: Ticks,
    pub(crate) task: Task,
    pub(crate) cpu: u16,
    before: i16,
}

impl Tally {
    /// A put has released this site when no other could be meant.
    const SURE: u32 = 1 << 31;

    /// A count as a tally keeps it, if it fits.
    fn narrow(count: i32) -> i16 {
        i16::try_from(count).unwrap_or(i16::MIN)
    }

    #[inline(always)]
    fn note(&mut self, stamp: &PackedStamp<impl Fn() -> Comm>, before: i16, events: u32) {
        self.total = self.total.wrapping_add(events.into());
        self.last = stamp.time;
        self.task = stamp.task();
        self.cpu = stamp.cpu() as u16;
        self.before = before;
    }

    /// The count before the last event.
    pub(crate) fn before(&self) -> i32 {
        match self.before {
            i16::MIN => UNKNOWN,
            before => before.into(),
        }
    }

    pub(crate) fn get(&mut self, stamp: &Stamp, before: i32, references: u32) {
        self.take(&PackedStamp::of(stamp), Self::narrow(before), references);
    }

    #[inline(always)]
    pub(crate) fn take(
        &mut self,
        stamp: &PackedStamp<impl Fn() -> Comm>,
        before: i16,
        references: u32,
    ) {
        if self.level & !Self::SURE == 0 {
            self.extra = stamp.time;
        }
        self.level = self.level.wrapping_add(references);
        self.note(stamp, before, references);
    }

    /// Takes back one of a get's references, if any is out.
    #[inline(always)]
    pub(super) fn release(&mut self) -> Option<()> {
        (self.level & !Self::SURE != 0).then(|| self.level = self.level.wrapping_sub(1))
    }

    /// Counts a put that released `get`.
    pub(crate) fn put(&mut self, stamp: &Stamp, before: i32, get: Key) {
        let partner = self.partner();
        self.vote(&PackedStamp::of(stamp), Self::narrow(before), get);
        if self.partner() != partner {
            self.set_rivals(0);
        }
    }

    /// The same for a `get` that is its partner or one of its rivals.
    ///
    /// The partner is the get that it releases most often, found by Boyer and Moore's majority
    /// vote, except that a tie leaves the partner as it is. A lead that wraps is soon built up again.
    #[inline(always)]
    pub(super) fn vote(&mut self, stamp: &PackedStamp<impl Fn() -> Comm>, before: i16, get: Key) {
        if self.partner() == get {
            self.level = self.level.wrapping_add(1);
        } else if let Some(lead) = self.level.checked_sub(1) {
            self.level = lead;
        } else {
            (self.extra, self.level) = (u64::from(self.rivals()) << 32 | u64::from(get.0), 1);
        }
        self.note(stamp, before, 1);
    }

    #[inline(always)]
    pub(crate) fn partner(&self) -> Key {
        Key(self.extra as u32)
    }

    /// For a put: a bit for the place of each of the gets that it is likeliest to release, down to
    /// its partner. Zero until that has been worked out.
    #[inline(always)]
    pub(super) fn rivals(&self) -> u32 {
        (self.extra >> 32) as u32
    }

    pub(super) fn set_rivals(&mut self, rivals: u32) {
        self.extra = u64::from(rivals) << 32 | u64::from(self.partner().0);
    }

    /// Whether a put has found no get to release far more often than any one get.
    pub(super) fn is_seldom_paired(&self) -> bool {
        self.partner() == Key::NONE && self.level >= 16
    }

    pub(crate) fn held(&self) -> u32 {
        if self.key.is_get() {
            self.level & !Self::SURE
        } else {
            0
        }
    }

    pub(crate) fn since(&self) -> Ticks {
        self.extra
    }

    pub(crate) fn is_sure(&self) -> bool {
        self.level & Self::SURE != 0
    }

    pub(super) fn set_sure(&mut self) {
        self.level |= Self::SURE;
    }
}

/// The tallies of one object.
#[derive(Default)]
pub(crate) struct Tallies(Block<Tally>);

impl Tallies {
    /// Where the search for `key` starts.
    #[inline(always)]
    fn start(&self, key: Key) -> usize {
        (key.0.wrapping_mul(0x9e37_79b9) >> 24) as usize & self.0.len().wrapping_sub(1)
    }

    /// Where `key` is, or else where it would go.
    fn place(&self, key: Key) -> Option<usize> {
        let start = self.start(key);
        let fits = |tally: &Tally| tally.key == key || tally.key == Key::NONE;
        let mut order = Iterator::chain(start..self.0.len(), 0..start);
        order.find(|index| self.0.get(*index).is_some_and(fits))
    }

    pub(crate) fn find(&mut self, key: Key) -> Option<&mut Tally> {
        let index = self.place(key)?;
        self.0.get_mut(index).filter(|tally| tally.key == key)
    }

    /// As `find`, but with no calls, and slow only for a key that is not there.
    #[inline(always)]
    pub(super) fn find_quickly(&mut self, key: Key) -> Option<&mut Tally> {
        let start = self.start(key);
        if self.0.get(start)?.key == key {
            return self.0.get_mut(start);
        }
        let (before, after) = self.0.split_at_mut_checked(start)?;
        let is_it = |tally: &&mut Tally| tally.key == key;
        let found = after.iter_mut().find(is_it);
        found.or_else(|| before.iter_mut().find(is_it))
    }

    /// `block` is empty, and no smaller than the present one.
    fn move_to(&mut self, block: Block<Tally>, pool: &TallyPool, wanted: impl Fn(&Tally) -> bool) {
        let mut new = Self(block);
        for tally in self.iter().filter(|it| wanted(it)) {
            if let Some(place) = new.place(tally.key).and_then(|it| new.0.get_mut(it)) {
                *place = *tally;
            }
        }
        new.forget_rivals();
        pool.give(core::mem::replace(self, new));
    }

    fn forget_rivals(&mut self) {
        let puts = self.0.iter_mut().filter(|it| it.key.is(Role::Put));
        puts.for_each(|it| it.set_rivals(0));
    }

    /// A bit for the place of each key that is `wanted`. `None` if there are too many places.
    pub(super) fn places_of(&self, wanted: impl Fn(Key) -> bool) -> Option<u32> {
        let bits = self.0.iter().rev().map(|it| u32::from(wanted(it.key)));
        (self.0.len() <= u32::BITS as usize).then(|| bits.fold(0, |all, bit| all << 1 | bit))
    }

    /// The gets at these places that have references out.
    #[inline(always)]
    pub(super) fn holders_at(&self, mut places: u32) -> impl Iterator<Item = &Tally> {
        let tallies = core::iter::from_fn(move || {
            let place = NonZeroU32::new(places)?.trailing_zeros();
            places &= places.wrapping_sub(1);
            self.0.get(place as usize)
        });
        tallies.filter(|tally| tally.held() > 0)
    }

    /// The gets that have references out.
    pub(super) fn holders(&self) -> impl Iterator<Item = &Tally> {
        self.0.iter().filter(|tally| tally.held() > 0)
    }

    /// Does nothing if there is no block to spare.
    pub(super) fn remove(&mut self, pool: &TallyPool, unwanted: impl Fn(&Tally) -> bool) {
        if let Some(block) = pool.larger_than(self.0.len().saturating_sub(1)) {
            self.move_to(block, pool, |it| !unwanted(it));
        }
    }

    /// No tallies, in the same block unless that is one of the largest.
    pub(super) fn emptied(mut self, pool: &TallyPool) -> Self {
        if self.0.len() == SITES_MAX {
            pool.give(core::mem::take(&mut self));
        }
        self.0.fill(Tally::default());
        self
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.0.len() == SITES_MAX && self.iter().count() >= PATHS_MAX
    }

    /// Finds or adds the tally for `key`.
    pub(super) fn entry(&mut self, key: Key, pool: &TallyPool) -> Option<&mut Tally> {
        let index = self.place(key).or_else(|| {
            self.move_to(pool.larger_than(self.0.len())?, pool, |_| true);
            self.place(key)
        })?;
        if key.is_get() && self.0.get(index)?.key != key {
            self.forget_rivals();
        }
        let tally = self.0.get_mut(index)?;
        tally.key = key;
        Some(tally)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Tally> + Clone {
        self.0.iter().filter(|tally| tally.key != Key::NONE)
    }

    /// How many references are out.
    pub(crate) fn held(&self) -> i64 {
        self.iter()
            .fold(0, |sum, it| sum.saturating_add(it.held().into()))
    }
}

pub(super) struct TallyPool(Array<Blocks<Tally>>);

impl TallyPool {
    /// # Safety
    ///
    /// Every [`Tallies`] is used with one pool only, and not after that has been dropped.
    #[inline(never)]
    pub(crate) unsafe fn new() -> Result<Self, NoMemory> {
        let pool = |class| {
            let &(len, reserve): &(usize, usize) = CLASSES.get(class).ok_or(NoMemory)?;
            // SAFETY: Blocks leave the pools only inside `Tallies`, for which the caller answers.
            unsafe { Blocks::new(len, reserve) }
        };
        Array::try_new(CLASSES.len(), pool).map(Self)
    }

    fn larger_than(&self, len: usize) -> Option<Block<Tally>> {
        self.0.iter().find(|pool| pool.block_len() > len)?.take()
    }

    pub(super) fn give(&self, tallies: Tallies) {
        if let Some(pool) = self.0.iter().find(|it| it.block_len() == tallies.0.len()) {
            // SAFETY: `new` was promised that the block is ours, and no two classes share a length.
            unsafe { pool.give(tallies.0) };
        }
    }

    pub(crate) fn refill(&self) -> Result<(), NoMemory> {
        self.0.iter().try_for_each(Blocks::refill)
    }

    pub(crate) fn bytes(&self) -> usize {
        total(self.0.iter().map(Blocks::bytes))
    }
}
