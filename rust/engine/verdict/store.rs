// SPDX-License-Identifier: GPL-2.0

//! Keeps the findings, and decides which one makes room for another.
//!
//! An open finding never does. The kernel's findings have one shelf, and the refusals that any
//! process can provoke have another, of which each cgroup gets only a share.

use super::{
    draft::Drafts,
    finding::{
        Facts,
        Finding,
        Headline,
        Life,
        Status,
        Type, //
    }, //
};
use crate::{
    engine::{
        base::{
            lock::{
                Guard,
                Lock, //
            },
            symbols::{
                Marker,
                Symbols, //
            },
            total, //
        },
        ledger::Config, //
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
use core::ops::Range;

pub(super) struct Store {
    /// The processes' shelf, then the kernel's.
    kept: Array<Finding>,
    /// `max_findings`, which is also the length of the processes' shelf.
    limit: usize,
    made: u64,
    /// By type, with repeats, kept or not.
    totals: [u64; Type::COUNT],
    /// As [`Life::lost`], for the kernel's findings and for cgroups that have none kept.
    lost: Option<Ticks>,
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

    /// Waits and the other types can each have `limit` open, so neither can shut the other out.
    fn kernel_place(&self, kind: Type) -> Option<usize> {
        let is_open = |(_, it): &(usize, &Finding)| it.facts.life.status == Status::Open;
        let is_rival = |(_, it): &(usize, &Finding)| {
            (it.facts.headline.kind == Type::Stuck) == (kind == Type::Stuck)
        };
        let rivals = self.shelf(false).filter(is_open).filter(is_rival).count();
        let others = self.shelf(false).filter(|it| !is_open(it));
        let least = others.min_by_key(|(_, it)| worth(it))?;
        (rivals < self.limit).then_some(least.0)
    }

    /// A cgroup gets another place while it has fewer than it would leave to the rest: the first
    /// gets half of them at most, the next a fourth, and so on. Otherwise it reuses its own. It
    /// does so too once it has an eighth, unless a place is free.
    fn tenant_place(&self, tenant: u64) -> Option<usize> {
        let (mut own, mut room) = (0usize, 0usize);
        let (mut own_least, mut other_least) = (None, None);
        for (index, finding) in self.shelf(true) {
            let is_own = finding.number() != 0 && finding.facts.tenant() == Some(tenant);
            own = own.saturating_add(is_own.into());
            if finding.facts.life.status == Status::Open {
                continue;
            }
            room = room.saturating_add((!is_own).into());
            let least: &mut Option<(usize, &Finding)> = match is_own {
                true => &mut own_least,
                false => &mut other_least,
            };
            if least.is_none_or(|(_, least)| worth(finding) < worth(least)) {
                *least = Some((index, finding));
            }
        }
        let may_grow = |(_, other): &(usize, &Finding)| {
            own < room && (other.number() == 0 || own < self.limit / 8 || own_least.is_none())
        };
        Some(other_least.filter(may_grow).or(own_least)?.0)
    }

    /// Where a new finding would go.
    pub(super) fn place(&self, kind: Type, tenant: Option<u64>) -> Option<usize> {
        match tenant {
            Some(tenant) => self.tenant_place(tenant),
            None => self.kernel_place(kind),
        }
    }

    /// Counts one occurrence of a type of finding.
    pub(super) fn count(&mut self, kind: Type) {
        if let Some(total) = self.totals.get_mut(kind as usize) {
            *total = total.saturating_add(1);
        }
    }

    /// Something that happened at `time` is not kept. Only its own cgroup needs to doubt its luck.
    pub(super) fn note_loss(&mut self, tenant: Option<u64>, time: Option<Ticks>) {
        let mut shelf = self.kept.iter_mut().take(self.limit);
        let own = shelf.find(|it| it.number() != 0 && it.facts.tenant() == tenant);
        let lost = own.map_or(&mut self.lost, |it| &mut it.facts.life.lost);
        *lost = time.max(*lost);
    }

    /// Puts `finding`, or nothing, in place of the one at `index`.
    fn replace(&mut self, index: usize, finding: Option<&Finding>) {
        let Some(place) = self.kept.get_mut(index) else {
            return;
        };
        let (was_used, tenant, life) =
            (place.number() != 0, place.facts.tenant(), place.facts.life);
        (place.facts.headline.number, place.facts.life.status) = (0, Status::Resolved);
        // Free places are then taken from the front, where a search finds them soonest.
        place.facts.life.last = 0;
        finding.inspect(|it| place.copy_from(it));
        if was_used {
            self.note_loss(tenant, life.lost.max(Some(life.last)));
        }
    }

    /// Counts `facts` as a repeat, if it is one.
    pub(super) fn repeat(&mut self, facts: &Facts) -> Option<Filed> {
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
            ..facts.life
        };
        Some(Filed::Repeat(earlier.number(), before))
    }

    /// Gives `draft` its number and keeps a copy, if there is room.
    pub(super) fn add(&mut self, draft: &mut Finding) -> Option<Filed> {
        let index = self.place(draft.facts.headline.kind, draft.facts.tenant())?;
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
    pub(super) sink: &'static dyn FindingSink,
}

impl Findings {
    pub(crate) fn new(config: &Config, sink: &'static dyn FindingSink) -> Result<Self, NoMemory> {
        let store = Store::new(config.max_findings as usize)?;
        Ok(Self {
            len: store.kept.len(),
            store: Lock::new(LockClass::Findings, store),
            drafts: Drafts::new(config.cpus)?,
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
        total([lists, store.kept.bytes(), self.drafts.bytes()])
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
        for index in 0..self.len {
            Os::relax();
            let store = self.lock();
            if let Some(finding) = store.kept.get(index).filter(|it| it.number() != 0) {
                finding.mark_symbols(marker);
            }
        }
    }
}
