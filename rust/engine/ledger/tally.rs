// SPDX-License-Identifier: GPL-2.0

//! What each call path has done to one object.
//!
//! An object has a [`Tally`] for each call path that has taken or dropped a reference on it. A tally has
//! the same size after one event as after a billion, so a leak is still known long after history has
//! forgotten it. Say that `submit` has taken 500 references and `complete` has dropped 498:
//!
//! ```text
//! get in submit      total 500   held 2   since the time when it last held none
//! put in complete    total 498   partner: the get in submit
//! ```
//!
//! A put's *partner* is the get that it undoes. The totals are facts. Unless there are tokens, `held` and
//! `partner` come from the running guess of pairing.rs, and `verdict::blame` checks them against the totals.

use crate::{
    engine::base::{
        event::UNKNOWN,
        storage::{
            Block,
            Blocks, //
        },
        symbols::SiteId,
        total, //
    },
    os::platform::{
        Array,
        NoMemory,
        Stamp,
        Task,
        Ticks, //
    }, //
};
use core::num::NonZeroU32;

/// The most tallies that one object can have.
pub(crate) const SITES_MAX: usize = 256;

/// Once an object has so many tallies, a new call path is counted under its site, without its callers.
/// That keeps the last quarter for new sites.
pub(super) const PATHS_MAX: usize = SITES_MAX / 4 * 3;

/// The lengths of the blocks that tallies live in, and how many of each are kept spare. Three
/// tallies are a birth, a get and a put, and fill two cache lines.
const CLASSES: [(usize, usize); 4] = [(3, 8192), (8, 2048), (32, 512), (SITES_MAX, 32)];

/// What a site does to the count. Both kinds of get are odd, so that one bit tells a get from a put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Get = 1,
    Put = 2,
    /// A get whose put will name it.
    TokenGet = 3,
}

/// Names a tally: a call path's id, with its [`Role`] in the two lowest bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub(super) u32);

impl Key {
    /// Marks a free tally. As a partner, it says that the put found no get to undo.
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

/// The gets or the puts of one call path on one object. Gets and puts share `level` and `extra`, each
/// with a meaning of its own, to keep a tally small.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) key: Key,
    /// For a get: how many of its references are out, and the flag [`Self::SURE`].
    /// For a put: by how many votes its usual partner leads. See [`Self::vote`].
    level: u32,
    /// How many events there have been.
    pub(crate) total: u64,
    /// For a get: [`Self::since`]. For a put: [`Self::partner`] in the low half, and [`Self::rivals`] above.
    extra: u64,
    /// When the last event was. `task`, `cpu` and `before` are of that event too.
    pub(crate) last: Ticks,
    pub(crate) task: Task,
    pub(crate) cpu: u16,
    before: i16,
}

impl Tally {
    /// A put has undone this get at a time when no other get had a reference out.
    const SURE: u32 = 1 << 31;

    /// Squeezes a count into `before`. One that does not fit reads back as unknown.
    #[inline(always)]
    fn narrow(count: i32) -> i16 {
        i16::try_from(count).unwrap_or(i16::MIN)
    }

    #[inline(always)]
    fn note(&mut self, stamp: &Stamp, before: i16, events: u32) {
        self.total = self.total.wrapping_add(events.into());
        self.last = stamp.time;
        self.task = stamp.task;
        self.cpu = stamp.cpu as u16;
        self.before = before;
    }

    /// The count before the last event.
    pub(crate) fn before(&self) -> i32 {
        match self.before {
            i16::MIN => UNKNOWN,
            before => before.into(),
        }
    }

    /// Counts a get of so many `references`, on a count that stood at `before`.
    #[inline(always)]
    pub(crate) fn get(&mut self, stamp: &Stamp, before: i32, references: u32) {
        if !self.is_out() {
            self.extra = stamp.time;
        }
        self.level = self.level.wrapping_add(references);
        self.note(stamp, Self::narrow(before), references);
    }

    /// For a get: whether any of its references is out.
    #[inline(always)]
    pub(super) fn is_out(&self) -> bool {
        self.level & !Self::SURE != 0
    }

    /// Takes back one of a get's references. Returns false if none is out.
    #[inline(always)]
    pub(super) fn release(&mut self) -> bool {
        let is_out = self.is_out();
        if is_out {
            self.level = self.level.wrapping_sub(1);
        }
        is_out
    }

    /// Counts a put whose partner was `get`. If that changes its usual partner, its rivals are forgotten.
    pub(crate) fn put(&mut self, stamp: &Stamp, before: i32, get: Key) {
        let partner = self.partner();
        self.vote(stamp, Self::narrow(before), get);
        if self.partner() != partner {
            self.set_rivals(0);
        }
    }

    /// Counts a put, and keeps its rivals. So `get` has to be its usual partner or one of those rivals.
    ///
    /// The usual partner is found by Boyer and Moore's majority vote. A put of that partner adds one to
    /// its lead, and a put of any other get takes one off. Another get takes over only when the lead is
    /// zero. So a get that has been the partner more than half of the time always wins. A lead that
    /// wraps round is soon built up again.
    #[inline(always)]
    pub(super) fn vote(&mut self, stamp: &Stamp, before: i16, get: Key) {
        if self.partner() == get {
            return self.confirm(stamp, before);
        }
        if let Some(lead) = self.level.checked_sub(1) {
            self.level = lead;
        } else {
            (self.extra, self.level) = (u64::from(self.rivals()) << 32 | u64::from(get.0), 1);
        }
        self.note(stamp, before, 1);
    }

    /// Counts a put of its usual partner.
    #[inline(always)]
    pub(super) fn confirm(&mut self, stamp: &Stamp, before: i16) {
        self.level = self.level.wrapping_add(1);
        self.note(stamp, before, 1);
    }

    /// For a put: its usual partner.
    #[inline(always)]
    pub(crate) fn partner(&self) -> Key {
        Key(self.extra as u32)
    }

    /// For a put: the gets that are at least as closely related to it as its usual partner, that partner
    /// included. Bit `n` stands for the tally at place `n`. It is zero until they have been worked out.
    #[inline(always)]
    pub(super) fn rivals(&self) -> u32 {
        (self.extra >> 32) as u32
    }

    pub(super) fn set_rivals(&mut self, rivals: u32) {
        self.extra = u64::from(rivals) << 32 | u64::from(self.partner().0);
    }

    /// Whether this put nearly always finds no get to undo, as when its gets are inline code.
    #[inline(always)]
    pub(super) fn is_seldom_paired(&self) -> bool {
        self.partner() == Key::NONE && self.level >= 16
    }

    /// How many references a get has out. It is zero for a put.
    pub(crate) fn held(&self) -> u32 {
        if self.key.is_get() {
            self.level & !Self::SURE
        } else {
            0
        }
    }

    /// How many of its events no token has paired off. For a get with a token, those are the references
    /// that are out, and a put with a token has none.
    pub(crate) fn unsettled(&self) -> u64 {
        let get = if self.key.is_get() {
            self.key
        } else {
            self.partner()
        };
        if get.is(Role::TokenGet) {
            self.held().into()
        } else {
            self.total
        }
    }

    /// For a get: since when it has had at least one reference out.
    pub(crate) fn since(&self) -> Ticks {
        self.extra
    }

    #[inline(always)]
    pub(super) fn is_sure(&self) -> bool {
        self.level & Self::SURE != 0
    }

    pub(super) fn set_sure(&mut self) {
        self.level |= Self::SURE;
    }
}

/// The tallies of one object: a hash table in one block, which is swapped for a larger one when it is full.
#[derive(Default)]
pub(crate) struct Tallies(Block<Tally>);

impl Tallies {
    #[inline(always)]
    pub(super) fn has_block(&self) -> bool {
        !self.0.is_empty()
    }

    /// Where the search for `key` starts.
    #[inline(always)]
    fn start(&self, key: Key) -> usize {
        (key.0.wrapping_mul(0x9e37_79b9) >> 24) as usize & self.0.len().wrapping_sub(1)
    }

    /// Where `key` is, or else where it would go.
    #[inline(never)]
    fn place(&self, key: Key) -> Option<usize> {
        let start = self.start(key);
        let fits = |tally: &Tally| tally.key == key || tally.key == Key::NONE;
        let mut order = Iterator::chain(start..self.0.len(), 0..start);
        order.find(|index| self.0.get(*index).is_some_and(fits))
    }

    #[inline(always)]
    pub(crate) fn find(&mut self, key: Key) -> Option<&mut Tally> {
        self.locate(key).map(|(_, tally)| tally)
    }

    /// The tally for `key`, and its place. It stays there for as long as [`Self::block`] is the same.
    #[inline(always)]
    pub(super) fn locate(&mut self, key: Key) -> Option<(usize, &mut Tally)> {
        let start = self.start(key);
        let index = match self.0.get(start)?.key == key {
            true => start,
            false => self.place(key)?,
        };
        let tally = self.0.get_mut(index).filter(|tally| tally.key == key)?;
        Some((index, tally))
    }

    /// Where the tallies are.
    #[inline(always)]
    pub(super) fn block(&self) -> *const Tally {
        self.0.as_ptr()
    }

    /// Takes back one of the references of `get`. Returns false if none is out.
    pub(super) fn release(&mut self, get: Key) -> bool {
        self.find(get).is_some_and(Tally::release)
    }

    /// Moves the `wanted` tallies to `block`, which is empty and no smaller than the present block.
    fn move_to(&mut self, block: Block<Tally>, pool: &TallyPool, wanted: impl Fn(&Tally) -> bool) {
        let mut new = Self(block);
        for tally in self.iter().filter(|tally| wanted(tally)) {
            if let Some(place) = new.place(tally.key).and_then(|index| new.0.get_mut(index)) {
                *place = *tally;
            }
        }
        new.forget_rivals();
        pool.give(core::mem::replace(self, new));
    }

    /// Rivals are kept as places, so they are out of date once tallies move or a new get is added.
    fn forget_rivals(&mut self) {
        let puts = self.0.iter_mut().filter(|tally| tally.key.is(Role::Put));
        puts.for_each(|put| put.set_rivals(0));
    }

    /// A bit for the place of each key that is `wanted`. `None` if there are too many places.
    pub(super) fn places_of(&self, wanted: impl Fn(Key) -> bool) -> Option<u32> {
        let bits = self
            .0
            .iter()
            .rev()
            .map(|tally| u32::from(wanted(tally.key)));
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
        tallies.filter(|get| get.is_out())
    }

    /// Whether any of the gets at these places has a reference out.
    ///
    /// # Safety
    ///
    /// The places are some of the rivals of one of these tallies.
    #[inline(always)]
    pub(super) unsafe fn is_any_out(&self, mut places: u32) -> bool {
        while places != 0 {
            // SAFETY: Rivals come from `places_of`, and are forgotten when the tallies move.
            if unsafe { self.0.get_unchecked(places.trailing_zeros() as usize) }.is_out() {
                return true;
            }
            places &= places.wrapping_sub(1);
        }
        false
    }

    /// The gets that have references out.
    pub(super) fn holders(&self) -> impl Iterator<Item = &Tally> {
        self.0.iter().filter(|tally| tally.held() > 0)
    }

    /// Takes out the `unwanted` tallies. That needs a second block, so it does nothing if none is spare.
    pub(super) fn remove(&mut self, pool: &TallyPool, unwanted: impl Fn(&Tally) -> bool) {
        if let Some(block) = pool.larger_than(self.0.len().saturating_sub(1)) {
            self.move_to(block, pool, |tally| !unwanted(tally));
        }
    }

    /// Clears the tallies for the next object. The block is kept, unless it is one of the few largest.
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

    /// Adds a tally for `key`, which has none. Returns its place.
    pub(super) fn add(&mut self, key: Key, pool: &TallyPool) -> Option<usize> {
        let place = self.place(key).or_else(|| {
            self.move_to(pool.larger_than(self.0.len())?, pool, |_| true);
            self.place(key)
        })?;
        if key.is_get() {
            self.forget_rivals();
        }
        self.at(place)?.key = key;
        Some(place)
    }

    #[inline(always)]
    pub(super) fn at(&mut self, place: usize) -> Option<&mut Tally> {
        self.0.get_mut(place)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Tally> + Clone {
        self.0.iter().filter(|tally| tally.key != Key::NONE)
    }

    /// How many references are out.
    pub(crate) fn held(&self) -> i64 {
        self.iter()
            .fold(0, |sum, tally| sum.saturating_add(tally.held().into()))
    }
}

/// Spare blocks of each length, so that a get or a put never has to allocate.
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
        if let Some(pool) = self
            .0
            .iter()
            .find(|pool| pool.block_len() == tallies.0.len())
        {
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
