// SPDX-License-Identifier: GPL-2.0

//! Keeps the findings, and decides which one makes room for another.
//!
//! A finding that is still open is never removed to make room. The kernel's findings have one shelf,
//! and the refusals that any process can provoke have another, of which each tenant gets a share.

use super::{
    backlog::Backlog,
    draft::Drafts,
    finding::{
        Claimant,
        Facts,
        Finding,
        Headline,
        Life,
        Status,
        Type, //
    },
    removals::Removals, //
};
use crate::{
    engine::{
        base::{
            lock::{
                Guard,
                Lock, //
            },
            shares::{
                Shares,
                Tenant,
                Usage, //
            },
            symbols::{
                Marker,
                Symbols, //
            },
            total, //
        },
        ledger::{
            runs::Runs,
            Config, //
        }, //
    },
    os::platform::{
        Array,
        LockClass,
        NoMemory,
        Os,
        Platform,
        Ticks, //
    }, //
};
use core::{
    ops::Range,
    sync::atomic::{
        AtomicU64,
        Ordering::Relaxed, //
    }, //
};

pub(super) struct Store {
    /// The processes' shelf, then the kernel's.
    kept: Array<Finding>,
    /// `max_findings`, which is also the length of the processes' shelf.
    limit: usize,
    made: u64,
    /// By type, with repeats, kept or not.
    totals: [u64; Type::COUNT],
    /// As [`Life::lost`], for the kernel's findings and for tenants that have none kept.
    lost: Option<Ticks>,
    /// How many places each tenant has on the processes' shelf.
    shares: Shares,
    pub(super) searches: u32,
}

/// What the store did with a draft.
pub(super) enum Filed {
    New,
    /// It repeats the finding of this number, which stood like this before.
    Repeat(u64, Life),
    NoRoom,
}

/// The finding that is the least loss comes first. A free place comes before all.
fn worth(finding: &Finding) -> impl Ord {
    let (life, is_wait) = (
        &finding.facts.life,
        finding.facts.headline.kind == Type::Stuck,
    );
    (finding.number() != 0, life.status, !is_wait, life.last)
}

impl Store {
    /// It is out of line so that its stack is given back before the drafts need theirs.
    #[inline(never)]
    fn new(limit: usize) -> Result<Self, NoMemory> {
        Ok(Self {
            kept: Array::try_new(total([limit, limit, limit / 4]), |_| Finding::new())?,
            limit,
            made: 0,
            totals: [0; Type::COUNT],
            lost: None,
            shares: Shares::new()?,
            searches: 0,
        })
    }

    fn shelf(&self, provoked: bool) -> impl Iterator<Item = (usize, &Finding)> + Clone {
        let range: Range<usize> = match provoked {
            true => 0..self.limit,
            false => self.limit..self.kept.len(),
        };
        range.clone().zip(self.kept.get(range).unwrap_or(&[]))
    }

    /// Waits and the other types can each have `limit` open, so neither can shut the other out. The
    /// findings about one tenant's objects can have half of that.
    fn kernel_place(&self, kind: Type, owner: Option<Tenant>) -> Option<usize> {
        let is_open = |(_, it): &(usize, &Finding)| it.facts.life.status == Status::Open;
        let is_rival = |(_, it): &(usize, &Finding)| {
            (it.facts.headline.kind == Type::Stuck) == (kind == Type::Stuck)
        };
        let rivals = self.shelf(false).filter(is_open).filter(is_rival);
        let free = self.limit.saturating_sub(rivals.clone().count()) as u32;
        let owners = rivals.filter_map(|(_, rival)| rival.facts.subject.owner.tenant());
        let usage = owner.map_or(Usage::default(), |owner| Usage::among(owner, owners));
        let others = self.shelf(false).filter(|it| !is_open(it));
        let least = others.min_by_key(|(_, it)| worth(it))?;
        usage.allows_more(free, 1).then_some(least.0)
    }

    /// A tenant that is within its share takes a free place. With none free it takes the place of
    /// another's resolved finding, from those who have many first; but once it has an eighth of the
    /// shelf, it would rather reuse its own. A tenant that is past its share can only reuse its own.
    fn tenant_place(&self, tenant: Tenant) -> Option<usize> {
        let has_few = |tenant| (self.shares.usage(tenant).total() as usize) < self.limit / 8;
        let (mut room, mut own_least, mut other_least) = (0u32, None, None);
        for (index, finding) in self.shelf(true) {
            if finding.facts.life.status == Status::Open {
                continue;
            }
            let holder = finding.facts.subject.owner.tenant().unwrap_or_default();
            let is_used = finding.number() != 0;
            let (least, is_spared) = match is_used && holder.is_kin(tenant) {
                true => (&mut own_least, holder != tenant),
                false => {
                    room = room.saturating_add(1);
                    (&mut other_least, is_used && has_few(holder))
                }
            };
            let candidate = (is_used, is_spared, worth(finding), index);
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
    pub(super) fn place(&self, kind: Type, claimant: Claimant) -> Option<usize> {
        match claimant {
            Claimant::Kernel => self.kernel_place(kind, None),
            Claimant::KernelFor(owner) => self.kernel_place(kind, Some(owner)),
            Claimant::Tenant(tenant) => self.tenant_place(tenant),
        }
    }

    /// Counts one occurrence of a type of finding.
    pub(super) fn count(&mut self, kind: Type) {
        if let Some(total) = self.totals.get_mut(kind as usize) {
            *total = total.saturating_add(1);
        }
    }

    /// Records that a finding of this `time` was dropped. The time is kept on another finding of the
    /// same tenant, so that a report which leaves out that tenant keeps its verdict.
    pub(super) fn note_loss(&mut self, claimant: Claimant, time: Option<Ticks>) {
        let mut shelf = self.kept.iter_mut().take(self.limit);
        let own = shelf.find(|it| it.number() != 0 && it.facts.claimant() == claimant);
        let lost = own.map_or(&mut self.lost, |it| &mut it.facts.life.lost);
        *lost = time.max(*lost);
    }

    /// Puts `finding`, or nothing, in place of the one at `index`.
    fn replace(&mut self, index: usize, finding: Option<&Finding>) {
        let Some(place) = self.kept.get_mut(index) else {
            return;
        };
        let (was_used, claimant, life) = (
            place.number() != 0,
            place.facts.claimant(),
            place.facts.life,
        );
        (place.facts.headline.number, place.facts.life.status) = (0, Status::Resolved);
        // Free places are then taken from the front, where a search finds them soonest.
        place.facts.life.last = 0;
        finding.inspect(|it| place.copy_from(it));
        if let Some(Claimant::Tenant(tenant)) = finding.map(|new| new.facts.claimant()) {
            self.shares.add(tenant, 1);
        }
        if was_used {
            if let Claimant::Tenant(tenant) = claimant {
                self.shares.add(tenant, -1);
            }
            self.note_loss(claimant, life.lost.max(Some(life.last)));
        }
    }

    /// Counts `facts` as a repeat, if it is one.
    pub(super) fn repeat(&mut self, facts: &Facts, runs: &Runs) -> Option<Filed> {
        let mut shelf = self.shelf(facts.headline.provoked);
        let (index, _) = shelf.find(|(_, it)| it.number() != 0 && facts.repeats(&it.facts))?;
        drop(shelf);
        let earlier = self.kept.get_mut(index)?;
        let before = earlier.facts.life;
        earlier.facts.partial |= facts.partial;
        earlier.facts.life = Life {
            more: before.more && before.status == Status::Open,
            repeats: before.repeats.saturating_add(1),
            lost: before.lost,
            runs: runs.current(before.runs, before.last).with(facts.life.runs),
            ..facts.life
        };
        Some(Filed::Repeat(earlier.number(), before))
    }

    /// Gives `draft` its number and keeps a copy, if there is room.
    pub(super) fn add(&mut self, draft: &mut Finding) -> Option<Filed> {
        let index = self.place(draft.facts.headline.kind, draft.facts.claimant())?;
        self.made = self.made.saturating_add(1);
        draft.facts.headline.number = self.made;
        self.replace(index, Some(draft));
        Some(Filed::New)
    }

    pub(super) fn at(&mut self, index: usize) -> Option<&mut Facts> {
        self.kept.get_mut(index).map(|it| &mut it.facts)
    }

    /// The finding at `index`, unless that place is free.
    pub(super) fn whole(&mut self, index: usize) -> Option<&mut Finding> {
        self.kept.get_mut(index).filter(|it| it.number() != 0)
    }

    pub(super) fn all(&mut self) -> impl Iterator<Item = &mut Facts> {
        let used = self.kept.iter_mut().filter(|it| it.number() != 0);
        used.map(|it| &mut it.facts)
    }

    pub(super) fn numbered(&mut self, number: u64) -> Option<&mut Facts> {
        self.all().find(|it| it.headline.number == number)
    }
}

/// Sees each new finding, with no lock held.
pub(crate) trait FindingSink: Sync {
    fn announce(&self, _: &Symbols, _: &Headline) {}
}

/// How many findings of one type there are.
#[derive(Clone, Copy, Default)]
pub(crate) struct TypeCounts {
    /// With their repeats. It never falls, though the store forgets.
    pub(crate) total: u64,
    pub(crate) open: u64,
    pub(crate) unknown: u64,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) made: u64,
    pub(crate) stored: u64,
    pub(crate) lost: Option<Ticks>,
    by_type: [TypeCounts; Type::COUNT],
}

impl Counts {
    pub(crate) fn of(&self, kind: Type) -> TypeCounts {
        self.by_type.get(kind as usize).copied().unwrap_or_default()
    }
}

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
            removals: Removals::new(),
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
        let lists = lists.saturating_mul(self.len);
        total([
            lists,
            store.kept.bytes(),
            store.shares.bytes(),
            self.drafts.bytes(),
            self.backlog.bytes,
        ])
    }

    /// Copies the first finding whose number is above `number`, and returns its own.
    pub(crate) fn after(&self, number: u64, copy: &mut Finding) -> Option<u64> {
        let store = self.lock();
        let later = store.kept.iter().filter(|it| it.number() > number);
        copy.copy_from(later.min_by_key(|it| it.number())?);
        Some(copy.number())
    }

    pub(crate) fn counts(&self) -> Counts {
        let mut store = self.lock();
        let mut counts = Counts {
            made: store.made,
            lost: store.lost,
            ..Counts::default()
        };
        for (counts, total) in counts.by_type.iter_mut().zip(store.totals) {
            counts.total = total;
        }
        for facts in store.all() {
            counts.stored = counts.stored.saturating_add(1);
            if let Some(it) = counts.by_type.get_mut(facts.headline.kind as usize) {
                match facts.life.status {
                    Status::Open => it.open = it.open.saturating_add(1),
                    Status::Unknown => it.unknown = it.unknown.saturating_add(1),
                    Status::Resolved => {}
                }
            }
        }
        counts
    }

    pub(crate) fn made_by_kernel(&self) -> u64 {
        self.of_kernel.load(Relaxed)
    }

    /// The headlines of the open findings, the kernel's first. It never waits, so that it can run in a
    /// panic. An item is `None` if the store was locked.
    pub(crate) fn open_headlines(&self) -> impl Iterator<Item = Option<Headline>> + '_ {
        (0..self.len).rev().filter_map(|index| {
            let Some(mut store) = self.store.try_lock() else {
                return Some(None);
            };
            let facts = store
                .at(index)
                .filter(|facts| facts.life.status == Status::Open)?;
            Some(Some(facts.headline))
        })
    }

    pub(crate) fn has(&self, number: u64) -> bool {
        self.lock().numbered(number).is_some()
    }

    /// Removes the finding of this number, or all. May sleep.
    pub(crate) fn clear(&self, number: Option<u64>) {
        let is_meant = |it: &&Finding| it.number() != 0 && number.is_none_or(|n| n == it.number());
        for index in 0..self.len {
            Os::relax();
            let mut store = self.lock();
            if store.kept.get(index).filter(is_meant).is_some() {
                store.replace(index, None);
            }
        }
    }

    /// May sleep.
    pub(crate) fn mark_symbols(&self, marker: &Marker<'_>) {
        self.backlog.mark_symbols(marker);
        self.removals.mark_symbols(marker);
        for index in 0..self.len {
            Os::relax();
            let store = self.lock();
            if let Some(finding) = store.kept.get(index).filter(|it| it.number() != 0) {
                finding.mark_symbols(marker);
            }
        }
    }
}
