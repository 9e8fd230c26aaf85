// SPDX-License-Identifier: GPL-2.0

//! What each call site has done to one object.

use super::{
    event::{
        Stamp,
        Task,
        UNKNOWN, //
    },
    platform::Ticks,
    storage::{
        Block,
        Blocks,
        NoMemory, //
    },
    symbols::SiteId,
};

/// The most sites that one object can have.
pub(crate) const SITES_MAX: usize = 128;

/// The lengths of the blocks that tallies live in, and how many of each are kept spare. Three
/// tallies are a birth, a get and a put, and fill two cache lines.
const CLASSES: [(usize, usize); 4] = [(3, 8192), (8, 2048), (32, 256), (SITES_MAX, 32)];

/// Longer blocks are hashed; these are searched from the start.
const LINEAR_MAX: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Get = 1,
    Put = 2,
    /// A get whose put will name it.
    TokenGet = 3,
}

/// A site in a role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Key(u32);

impl Key {
    /// Marks a free tally, and stands for a get that we did not see.
    pub(super) const NONE: Self = Self(0);

    #[inline(always)]
    pub(super) fn new(site: SiteId, role: Role) -> Self {
        Self(site.0 << 2 | role as u32)
    }

    #[inline(always)]
    pub(crate) fn site(self) -> SiteId {
        SiteId(self.0 >> 2)
    }

    pub(crate) fn is(self, role: Role) -> bool {
        self.0 & 3 == role as u32
    }

    pub(crate) fn is_get(self) -> bool {
        self.is(Role::Get) || self.is(Role::TokenGet)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) key: Key,
    /// For a get, how many of its references are out. For a put, its partner's lead in votes.
    level: u32,
    /// How many events there have been.
    pub(crate) total: u64,
    /// For a get, when `level` last rose from zero, with [`Self::SURE`]. For a put, its partner.
    extra: u64,
    pub(crate) last: Ticks,
    pub(crate) task: Task,
    pub(crate) cpu: u16,
    before: i16,
}

impl Tally {
    /// The lowest bit of the time: a put has released this site when no other could be meant.
    const SURE: u64 = 1;

    #[inline(always)]
    fn note(&mut self, stamp: &Stamp, before: i32, events: u32) {
        self.total = self.total.wrapping_add(events.into());
        self.last = stamp.time;
        self.task = stamp.task;
        self.cpu = stamp.cpu as u16;
        self.before = i16::try_from(before).unwrap_or(i16::MIN);
    }

    /// The count before the last event.
    pub(crate) fn before(&self) -> i32 {
        match self.before {
            i16::MIN => UNKNOWN,
            before => before.into(),
        }
    }

    #[inline(always)]
    pub(super) fn get(&mut self, stamp: &Stamp, before: i32, references: u32) {
        if self.level == 0 {
            self.extra = stamp.time & !Self::SURE | self.extra & Self::SURE;
        }
        self.level = self.level.wrapping_add(references);
        self.note(stamp, before, references);
    }

    /// Takes back one of a get's references, if any is out.
    #[inline(always)]
    pub(super) fn release(&mut self) -> Option<()> {
        self.level = self.level.checked_sub(1)?;
        Some(())
    }

    /// Counts a put that released `get`. The partner is the get that it releases most often, found
    /// by Boyer and Moore's majority vote, except that a tie leaves the partner as it is.
    #[inline(always)]
    pub(super) fn put(&mut self, stamp: &Stamp, before: i32, get: Key) {
        if self.partner() == get {
            self.level = self.level.saturating_add(1);
        } else if let Some(lead) = self.level.checked_sub(1) {
            self.level = lead;
        } else {
            (self.extra, self.level) = (get.0.into(), 1);
        }
        self.note(stamp, before, 1);
    }

    #[inline(always)]
    pub(super) fn partner(&self) -> Key {
        Key(self.extra as u32)
    }

    pub(super) fn held(&self) -> u32 {
        if self.key.is_get() {
            self.level
        } else {
            0
        }
    }

    pub(super) fn since(&self) -> Ticks {
        self.extra & !Self::SURE
    }

    pub(super) fn is_sure(&self) -> bool {
        self.extra & Self::SURE != 0
    }

    pub(super) fn set_sure(&mut self) {
        self.extra |= Self::SURE;
    }
}

/// The tallies of one object.
#[derive(Default)]
pub(super) struct Tallies(Block<Tally>);

impl Tallies {
    /// Where `key` is, or else where it would go.
    #[inline(always)]
    fn place(&self, key: Key) -> Option<usize> {
        let fits = |tally: &Tally| tally.key == key || tally.key == Key::NONE;
        if self.0.len() <= LINEAR_MAX {
            return self.0.iter().position(fits);
        }
        let wrap = self.0.len().wrapping_sub(1);
        let start = (key.0.wrapping_mul(0x9e37_79b9) >> 16) as usize;
        (0..self.0.len())
            .map(|step| start.wrapping_add(step) & wrap)
            .find(|index| self.0.get(*index).is_some_and(fits))
    }

    #[inline(always)]
    fn position(&self, key: Key) -> Option<usize> {
        if self.0.len() <= LINEAR_MAX {
            return self.0.iter().position(|tally| tally.key == key);
        }
        let holds_key = |index: &usize| self.0.get(*index).is_some_and(|it| it.key == key);
        self.place(key).filter(holds_key)
    }

    #[inline(always)]
    pub(super) fn find(&mut self, key: Key) -> Option<&mut Tally> {
        let index = self.position(key)?;
        self.0.get_mut(index)
    }

    /// Finds two different tallies.
    #[inline(always)]
    pub(super) fn pair(&mut self, a: Key, b: Key) -> Option<(&mut Tally, &mut Tally)> {
        let (a, b) = (self.position(a)?, self.position(b)?);
        let (low, high) = self.0.split_at_mut_checked(a.max(b))?;
        let (low, high) = (low.get_mut(a.min(b))?, high.first_mut()?);
        Some(if a < b { (low, high) } else { (high, low) })
    }

    /// Finds or adds the tally for `key`.
    pub(super) fn entry(&mut self, key: Key, pool: &TallyPool) -> Option<&mut Tally> {
        let index = self.place(key).or_else(|| {
            let mut larger = Self(pool.larger_than(self.0.len())?);
            for tally in self.iter() {
                let index = larger.place(tally.key)?;
                *larger.0.get_mut(index)? = *tally;
            }
            pool.give(core::mem::replace(self, larger));
            self.place(key)
        })?;
        let tally = self.0.get_mut(index)?;
        tally.key = key;
        Some(tally)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Tally> + Clone {
        self.0.iter().filter(|tally| tally.key != Key::NONE)
    }

    /// How many references are out.
    pub(super) fn held(&self) -> i64 {
        self.iter()
            .fold(0, |sum, it| sum.saturating_add(it.held().into()))
    }
}

pub(super) struct TallyPool([Blocks<Tally>; CLASSES.len()]);

impl TallyPool {
    /// # Safety
    ///
    /// Every [`Tallies`] is used with one pool only, and not after that has been dropped.
    pub(super) unsafe fn new() -> Result<Self, NoMemory> {
        // SAFETY: Blocks leave the pools only inside `Tallies`, for which the caller answers.
        let [a, b, c, d] = CLASSES.map(|(len, reserve)| unsafe { Blocks::new(len, reserve) });
        Ok(Self([a?, b?, c?, d?]))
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

    pub(super) fn refill(&self) -> Result<(), NoMemory> {
        self.0.iter().try_for_each(Blocks::refill)
    }

    pub(super) fn bytes(&self) -> usize {
        super::total(self.0.iter().map(Blocks::bytes))
    }
}
