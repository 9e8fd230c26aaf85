// SPDX-License-Identifier: GPL-2.0

//! Keeps the findings, and decides which finding makes room for a new one.
//!
//! An open finding is never removed to make room. The store has two shelves. One is for the kernel's
//! faults. The other is for faults that any process can provoke, such as a refused destroy, and each
//! tenant gets only a share of that shelf.

use super::{
    backlog::Backlog,
    draft::Drafts,
    prelude::*,
    removals::Removals, //
};
use crate::engine::ledger::{
    runs::Runs,
    Config, //
};
use core::sync::atomic::{
    AtomicU64,
    Ordering::Relaxed, //
};

/// How many findings of one type there are.
#[derive(Clone, Copy, Default)]
pub(crate) struct TypeCounts {
    /// Every occurrence since the load, with repeats and those that had no room.
    pub(crate) total: u64,
    pub(crate) open: u64,
    pub(crate) unknown: u64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    /// The number of the latest finding.
    pub(crate) made: u64,
    pub(crate) stored: u64,
    /// As [`Life::lost`], for the kernel, and for tenants that have no finding to keep the time on.
    pub(crate) lost: Option<Ticks>,
    by_type: [TypeCounts; Type::COUNT],
}

impl Counts {
    pub(crate) fn of(&self, kind: Type) -> TypeCounts {
        self.by_type.get(kind as usize).copied().unwrap_or_default()
    }
}

pub(super) struct Store {
    /// The processes' shelf, and then the kernel's. A free place has the number zero.
    kept: Array<Finding>,
    /// `max_findings`, which is also the length of the processes' shelf.
    limit: usize,
    /// `stored`, `open` and `unknown` stay zero here. They are counted when a reader asks.
    counts: Counts,
    /// How many places each tenant has on the processes' shelf.
    shares: Shares,
    searches: u32,
}

/// How the store has kept a finding.
pub(super) enum Filed {
    New,
    /// As a repeat of an earlier finding, whose life was like this before.
    Repeat(Life),
}

/// Orders findings by how much is lost with each: a free place, then resolved findings before unknown
/// ones, waits before other types, and older before newer.
fn worth(facts: &Facts) -> impl Ord {
    let (is_wait, life) = (facts.kind() == Type::Stuck, &facts.life);
    (facts.number != 0, life.status, !is_wait, life.last)
}

impl Store {
    /// It is out of line so that its stack is free again before the drafts are made.
    #[inline(never)]
    fn new(limit: usize) -> Result<Self, NoMemory> {
        Ok(Self {
            kept: Array::try_new(total([limit, limit, limit / 4]), |_| Finding::new())?,
            limit,
            counts: Counts::default(),
            shares: Shares::new()?,
            searches: 0,
        })
    }

    /// The places of one shelf, free or not, with their indices.
    fn shelf(&self, provoked: bool) -> impl Iterator<Item = (usize, &Facts)> + Clone {
        let (start, len) = match provoked {
            true => (0, self.limit),
            false => (self.limit, usize::MAX),
        };
        let places = self.kept.iter().enumerate().skip(start).take(len);
        places.map(|(index, finding)| (index, &finding.facts))
    }

    /// At most `limit` waits can be open, and at most `limit` findings of other types, so a flood of
    /// one sort leaves room for the other. One tenant's objects can have half of each.
    fn kernel_place(&self, kind: Type, owner: Option<Tenant>) -> Option<usize> {
        let is_same_sort = |facts: &Facts| (facts.kind() == Type::Stuck) == (kind == Type::Stuck);
        let open = self.shelf(false).filter(|(_, facts)| facts.is_open());
        let rivals = open.filter(|(_, facts)| is_same_sort(facts));
        let owners = rivals.map(|(_, rival)| rival.subject.owner.tenant());
        let closed = self.shelf(false).filter(|(_, facts)| !facts.is_open());
        let (index, _) = closed.min_by_key(|(_, facts)| worth(facts))?;
        has_share(owner, self.limit, owners).then_some(index)
    }

    /// A tenant that is within its share takes a free place. If no place is free, it replaces a closed
    /// finding of another tenant, and first of a tenant that has many. But once it has an eighth of the
    /// shelf, it prefers a closed finding of its own. Past its share, it can only replace its own.
    fn tenant_place(&self, tenant: Tenant) -> Option<usize> {
        let has_few = |tenant| (self.shares.usage(tenant).total() as usize) < self.limit / 8;
        let (mut room, mut own_least, mut other_least) = (0u32, None, None);
        for (index, facts) in self.shelf(true).filter(|(_, facts)| !facts.is_open()) {
            let holder = facts.subject.owner.tenant().unwrap_or_default();
            let is_used = facts.number != 0;
            let is_own = is_used && holder.is_kin(tenant);
            room = room.saturating_add((!is_own).into());
            let (least, is_spared) = match is_own {
                true => (&mut own_least, holder != tenant),
                false => (&mut other_least, is_used && has_few(holder)),
            };
            let candidate = (is_used, is_spared, worth(facts), index);
            if least.as_ref().is_none_or(|least| candidate < *least) {
                *least = Some(candidate);
            }
        }
        let may_grow = self.shares.usage(tenant).allows_more(room, 1);
        let other = other_least.filter(|(is_used, ..)| {
            may_grow && (!is_used || has_few(tenant) || own_least.is_none())
        });
        other.or(own_least).map(|(.., index)| index)
    }

    /// Where a new finding would go.
    fn place(&self, kind: Type, claimant: Claimant) -> Option<usize> {
        match claimant {
            Claimant::Kernel => self.kernel_place(kind, None),
            Claimant::KernelFor(owner) => self.kernel_place(kind, Some(owner)),
            Claimant::Tenant(tenant) => self.tenant_place(tenant),
        }
    }

    /// Counts one occurrence of a type of finding.
    pub(super) fn count(&mut self, kind: Type) {
        if let Some(counts) = self.counts.by_type.get_mut(kind as usize) {
            counts.total = counts.total.saturating_add(1);
        }
    }

    /// Records that the finding of a fault at `time` was dropped. The time is kept on another finding of
    /// the same tenant, so that a report which leaves out that tenant keeps its verdict.
    pub(super) fn note_loss(&mut self, claimant: Claimant, time: Option<Ticks>) {
        let places = self.kept.iter_mut().take(self.limit);
        let mut shelf = places.map(|kept| &mut kept.facts);
        let own = shelf.find(|facts| facts.number != 0 && facts.claimant() == claimant);
        let lost = own.map_or(&mut self.counts.lost, |facts| &mut facts.life.lost);
        *lost = time.max(*lost);
    }

    /// Puts `new`, or nothing, in place of the finding at `index`.
    fn replace(&mut self, index: usize, new: Option<&Finding>) {
        let Some(place) = self.kept.get_mut(index) else {
            return;
        };
        let old = (place.facts.number != 0).then(|| place.facts.claimant());
        // With an empty life, free places are taken from the front, where a search finds them soonest.
        let old_life = core::mem::take(&mut place.facts.life);
        place.facts.number = 0;
        new.inspect(|new| place.copy_from(new));
        for (claimant, change) in [(new.map(|new| new.facts.claimant()), 1), (old, -1)] {
            if let Some(Claimant::Tenant(tenant)) = claimant {
                self.shares.add(tenant, change);
            }
        }
        old.inspect(|old| self.note_loss(*old, old_life.lost.max(Some(old_life.last))));
    }

    /// Keeps `draft`, as a repeat or as a new finding, and gives it that finding's number. Returns `None`
    /// if there is no room.
    pub(super) fn file(&mut self, draft: &mut Finding, runs: &Runs) -> Option<Filed> {
        let facts = &mut draft.facts;
        let is_same =
            |(_, earlier): &(usize, &Facts)| earlier.number != 0 && facts.repeats(earlier);
        let same = self.shelf(facts.cause.is_provoked()).find(is_same);
        let Some((index, _)) = same else {
            let index = self.place(facts.kind(), facts.claimant())?;
            self.counts.made = self.counts.made.saturating_add(1);
            facts.number = self.counts.made;
            self.replace(index, Some(draft));
            return Some(Filed::New);
        };
        let earlier = &mut self.kept.get_mut(index)?.facts;
        let before = earlier.life;
        // A growth shows its latest count.
        if facts.kind() == Type::Growth {
            earlier.cause = facts.cause;
        }
        (facts.number, earlier.partial) = (earlier.number, earlier.partial | facts.partial);
        earlier.life = Life {
            more: before.more && before.status == Status::Open,
            repeats: before.repeats.saturating_add(1),
            lost: before.lost,
            runs: runs.current(before.runs, before.last).with(facts.life.runs),
            ..facts.life
        };
        Some(Filed::Repeat(before))
    }

    /// The finding at `index`, if it is open.
    pub(super) fn open_at(&mut self, index: usize) -> Option<&mut Facts> {
        Some(&mut self.kept.get_mut(index)?.facts).filter(|facts| facts.is_open())
    }

    pub(super) fn all(&mut self) -> impl Iterator<Item = &mut Facts> {
        let places = self.kept.iter_mut().map(|finding| &mut finding.facts);
        places.filter(|facts| facts.number != 0)
    }

    pub(super) fn find_map<T>(&self, look: impl FnMut(&Finding) -> Option<T>) -> Option<T> {
        self.kept
            .iter()
            .filter(|kept| kept.facts.number != 0)
            .find_map(look)
    }

    /// Gives a new blame to each finding for which `better` has one.
    pub(super) fn blame_anew(&mut self, better: impl Fn(&Facts) -> Option<Blame>) {
        for kept in self.kept.iter_mut().filter(|kept| kept.facts.number != 0) {
            kept.facts.blame = better(&kept.facts).unwrap_or(kept.facts.blame);
        }
    }

    /// A number, other than zero, that tells one search of the ledger from others that run beside it.
    pub(super) fn new_search(&mut self) -> u32 {
        self.searches = self.searches.wrapping_add(1).max(1);
        self.searches
    }
}

/// Sees each new finding, with no lock held.
pub(crate) trait FindingSink: Sync {
    fn announce(&self, _: &Symbols, _: &Finding) {}
}

/// The store, and the room in which findings are made.
#[repr(align(64))]
pub(crate) struct Findings {
    store: Lock<Store>,
    /// How many places the store has.
    pub(super) len: usize,
    pub(super) drafts: Drafts,
    pub(super) backlog: Backlog,
    pub(super) removals: Removals,
    /// How many different findings there have been that no process provoked, kept or not.
    pub(super) of_kernel: AtomicU64,
    pub(super) sink: &'static dyn FindingSink,
}

impl Findings {
    pub(crate) fn new(config: &Config, sink: &'static dyn FindingSink) -> Result<Self, NoMemory> {
        let store = Store::new(config.max_findings as usize)?;
        Ok(Self {
            len: store.kept.len(),
            store: Lock::new(LockClass::Findings, store),
            drafts: Drafts::new(config.cpus)?,
            backlog: Backlog::new()?,
            removals: Lock::new(LockClass::Leaf, Default::default()),
            of_kernel: AtomicU64::new(0),
            sink,
        })
    }

    pub(super) fn lock(&self) -> Guard<'_, Store> {
        self.store.lock()
    }

    pub(crate) fn bytes(&self) -> usize {
        let store = self.lock();
        let lists = store.kept.first().map_or(0, Finding::list_bytes);
        let kept = total([store.kept.bytes(), lists.saturating_mul(self.len)]);
        total([
            kept,
            store.shares.bytes(),
            self.drafts.bytes,
            self.backlog.bytes,
        ])
    }

    pub(super) fn has_room(&self, kind: Type, claimant: Claimant) -> bool {
        self.lock().place(kind, claimant).is_some()
    }

    /// Changes the life of the finding with this number, if it is still in the store.
    pub(super) fn change(&self, number: u64, change: impl FnOnce(&mut Life)) {
        if let Some(facts) = self.lock().all().find(|facts| facts.number == number) {
            change(&mut facts.life);
        }
    }

    /// Visits each finding under the store's lock, which is dropped between two. May sleep.
    pub(super) fn for_each(&self, mut visit: impl FnMut(&mut Finding)) {
        for index in 0..self.len {
            Os::relax();
            match self.lock().kept.get_mut(index) {
                Some(finding) if finding.facts.number != 0 => visit(finding),
                _ => {}
            }
        }
    }

    /// Copies the first finding whose number is above `number`, and returns its number.
    pub(crate) fn after(&self, number: u64, copy: &mut Finding) -> Option<u64> {
        let store = self.lock();
        let later = store.kept.iter().filter(|kept| kept.facts.number > number);
        copy.copy_from(later.min_by_key(|kept| kept.facts.number)?);
        Some(copy.facts.number)
    }

    pub(crate) fn counts(&self) -> Counts {
        let mut store = self.lock();
        let mut counts = store.counts;
        for facts in store.all() {
            counts.stored = counts.stored.saturating_add(1);
            match (
                counts.by_type.get_mut(facts.kind() as usize),
                facts.life.status,
            ) {
                (Some(TypeCounts { open: count, .. }), Status::Open)
                | (Some(TypeCounts { unknown: count, .. }), Status::Unknown) => {
                    *count = count.saturating_add(1)
                }
                _ => {}
            }
        }
        counts
    }

    pub(crate) fn made_by_kernel(&self) -> u64 {
        self.of_kernel.load(Relaxed)
    }

    /// What `take` copies from each open finding, the kernel's first. It never waits for the lock, so that
    /// it can run in a panic. An item is `None` if the store was locked.
    pub(crate) fn open<'a, T: 'a>(
        &'a self,
        take: fn(&Finding) -> T,
    ) -> impl Iterator<Item = Option<T>> + 'a {
        (0..self.len).rev().filter_map(move |index| {
            let Some(store) = self.store.try_lock() else {
                return Some(None);
            };
            let finding = store.kept.get(index)?;
            finding.facts.is_open().then(|| Some(take(finding)))
        })
    }

    pub(crate) fn has(&self, number: u64) -> bool {
        self.lock().all().any(|facts| facts.number == number)
    }

    /// Removes the finding of this number, or all findings. May sleep.
    pub(crate) fn clear(&self, number: Option<u64>) {
        for index in 0..self.len {
            Os::relax();
            let mut store = self.lock();
            let kept = store.kept.get(index).map_or(0, |kept| kept.facts.number);
            if kept != 0 && number.is_none_or(|number| number == kept) {
                store.replace(index, None);
            }
        }
    }

    /// May sleep.
    pub(crate) fn mark_symbols(&self, marker: &Marker<'_>) {
        self.backlog.mark_symbols(marker);
        for removal in self.removals.lock().iter().flatten() {
            marker.site(removal.site);
        }
        self.for_each(|finding| finding.mark_symbols(marker));
    }
}
