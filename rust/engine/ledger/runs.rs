// SPDX-License-Identifier: GPL-2.0

//! The commands that `rdma-reftrace run` is checking, and which objects are theirs.
//!
//! A *run* lasts for as long as the tool keeps the file `run` open. At each birth, every run is asked
//! whether the process descends from its tool, or is in its cgroup. The runs that say yes *claim* the
//! object. Each counts what becomes of the objects that it has claimed, so the tool can prove that
//! none is unaccounted for. Each also has a journal of births and reclaims, which the tool empties as
//! it goes. A full journal costs the report some rows, but the counts stay right.

use super::object::{
    Identity,
    Owner, //
};
use crate::{
    engine::base::{
        cgroup::{
            is_named_by,
            CgroupPath, //
        },
        lock::Lock,
        named::named_enum,
        symbols::{
            Marker,
            SiteId, //
        },
        total, //
    },
    os::platform::{
        Array,
        Boxed,
        LockClass,
        NoMemory,
        Os,
        Platform,
        Ticks, //
    }, //
};
use core::sync::atomic::{
    AtomicU32,
    AtomicU64,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    }, //
};

/// How many runs can go on at once.
pub(crate) const RUNS: u32 = u64::BITS;

/// The length of a journal. Births may fill only half, since a verdict depends on the reclaims.
const JOURNAL: usize = 32768;

/// A bit for each run. A run's number is the position of its bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RunSet(pub(crate) u64);

impl RunSet {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self(u64::MAX);

    pub(crate) fn only(number: u32) -> Self {
        Self(1u64.wrapping_shl(number))
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn numbers(self) -> impl Iterator<Item = u32> {
        let without_lowest = |bits: &u64| Some(bits & bits.wrapping_sub(1));
        let sets = core::iter::successors(Some(self.0), without_lowest);
        sets.take_while(|bits| *bits != 0).map(u64::trailing_zeros)
    }

    fn filter(self, mut keep: impl FnMut(u32) -> bool) -> Self {
        let kept = self.numbers().filter(|number| keep(*number));
        kept.map(Self::only).fold(Self::NONE, Self::with)
    }
}

named_enum! {
    /// What a run counts. Documentation/files.rst explains each.
    Total {
        Born = "born",
        Destroyed = "destroyed",
        Reclaimed = "reclaimed",
        Forgotten = "forgotten",
        Missed = "missed",
        InCgroup = "in_cgroup",
        Strangers = "strangers",
        Findings = "findings",
    }
}

/// One line of a journal: the birth of an object, or its destruction by the kernel.
#[derive(Clone, Copy, Default)]
pub(crate) struct Entry {
    pub(crate) is_reclaim: bool,
    pub(crate) identity: Identity,
    pub(crate) owner: Owner,
    pub(crate) site: SiteId,
    pub(crate) age: Ticks,
    /// What a reclaimed MR pinned, if that is known.
    pub(crate) pinned: Option<u64>,
}

/// The cgroup whose processes are a run's too.
pub(crate) struct Cgroup {
    /// Its id in the unified hierarchy, or zero. A path that the user gave inside a cgroup namespace
    /// is known only by this.
    pub(crate) id: u64,
    pub(crate) words: Array<u8>,
}

struct Run {
    cgroup: Option<Cgroup>,
    totals: [u64; Total::COUNT],
    /// A ring, of which `len` entries from `first` on are in use.
    journal: Array<Entry>,
    first: usize,
    len: usize,
}

impl Run {
    fn count(&mut self, total: Total) {
        if let Some(count) = self.totals.get_mut(total as usize) {
            *count = count.saturating_add(1);
        }
    }

    fn write(&mut self, entry: &Entry) {
        let room = if entry.is_reclaim {
            JOURNAL
        } else {
            JOURNAL / 2
        };
        let place = self
            .journal
            .get_mut(self.first.wrapping_add(self.len) % JOURNAL);
        if let Some(place) = place.filter(|_| self.len < room) {
            *place = *entry;
            self.len = self.len.saturating_add(1);
        }
    }
}

struct Place {
    /// The process id of the run's tool.
    tool: AtomicU32,
    /// When the run began: on our clock, and on that of processes' start times.
    began: AtomicU64,
    process_clock: AtomicU64,
    run: Lock<Option<Boxed<Run>>>,
}

pub(crate) struct Runs {
    active: AtomicU64,
    with_cgroup: AtomicU64,
    /// Where to look for a free place. Going round keeps a number from being used again at once.
    next: AtomicU32,
    places: Array<Place>,
}

impl Runs {
    pub(super) fn new() -> Result<Self, NoMemory> {
        let place = || Place {
            tool: AtomicU32::new(0),
            began: AtomicU64::new(0),
            process_clock: AtomicU64::new(0),
            run: Lock::new(LockClass::Leaf, None),
        };
        Ok(Self {
            active: AtomicU64::new(0),
            with_cgroup: AtomicU64::new(0),
            next: AtomicU32::new(0),
            places: Array::new(RUNS as usize, place)?,
        })
    }

    #[inline(always)]
    pub(crate) fn active(&self) -> RunSet {
        RunSet(self.active.load(Acquire))
    }

    /// With the journals of the runs that go on.
    pub(super) fn bytes(&self) -> usize {
        let journal = |number| self.with_run(number, |run| run.journal.bytes());
        let journals = self.active().numbers().filter_map(journal);
        total(journals.chain([self.places.bytes()]))
    }

    fn place(&self, number: u32) -> Option<&Place> {
        self.places.get(number as usize)
    }

    fn with_run<R>(&self, number: u32, action: impl FnOnce(&mut Run) -> R) -> Option<R> {
        self.place(number)?.run.lock().as_deref_mut().map(action)
    }

    /// Begins a run for the process `tool`. Returns its number, unless there are too many. May sleep.
    pub(crate) fn begin(&self, tool: u32, process_clock: u64) -> Result<Option<u32>, NoMemory> {
        let mut run = Some(Boxed::holding(Run {
            cgroup: None,
            totals: [0; Total::COUNT],
            journal: Array::new(JOURNAL, Entry::default)?,
            first: 0,
            len: 0,
        })?);
        let mut numbers = (0..RUNS).map(|_| self.next.fetch_add(1, Relaxed) % RUNS);
        Ok(numbers.find(|number| {
            self.place(*number).is_some_and(|place| {
                let mut occupant = place.run.lock();
                if occupant.is_some() {
                    return false;
                }
                *occupant = run.take();
                place.tool.store(tool, Relaxed);
                place.began.store(Os::now(), Relaxed);
                place.process_clock.store(process_clock, Relaxed);
                self.active.fetch_or(RunSet::only(*number).0, Release);
                true
            })
        }))
    }

    /// May sleep.
    pub(crate) fn end(&self, number: u32) {
        self.active.fetch_and(!RunSet::only(number).0, Release);
        self.with_cgroup.fetch_and(!RunSet::only(number).0, Relaxed);
        // Its memory is freed after the lock has been dropped.
        let run = self.place(number).and_then(|place| place.run.lock().take());
        drop(run);
    }

    /// Gives the run of the process `tool` its cgroup. Returns false if there is no such run.
    pub(crate) fn set_cgroup(&self, tool: u32, cgroup: Cgroup) -> bool {
        let is_its = |number: &u32| {
            self.place(*number)
                .is_some_and(|place| place.tool.load(Relaxed) == tool)
        };
        let Some(number) = self.active().numbers().find(is_its) else {
            return false;
        };
        let mut cgroup = Some(cgroup);
        self.with_run(number, |run| core::mem::swap(&mut run.cgroup, &mut cgroup));
        self.with_cgroup.fetch_or(RunSet::only(number).0, Relaxed);
        true
    }

    /// The runs that a process descends from. `lineage` has the id and the start time of that process,
    /// then of its parent, and so on. A child that the tool had before its run began is a stranger.
    pub(crate) fn of_descendant(&self, lineage: impl Iterator<Item = (u32, u64)>) -> RunSet {
        let (active, mut found, mut child_start) = (self.active(), RunSet::NONE, 0);
        for (pid, start) in lineage {
            found = found.with(active.filter(|number| {
                self.place(number).is_some_and(|place| {
                    place.tool.load(Relaxed) == pid
                        && place.process_clock.load(Relaxed) <= child_start
                })
            }));
            child_start = start;
        }
        found
    }

    pub(crate) fn any_has_cgroup(&self) -> bool {
        self.with_cgroup.load(Relaxed) != 0
    }

    /// The runs whose cgroup is this one, or is above it.
    pub(crate) fn of_cgroup(&self, path: &impl CgroupPath, is_unified: bool) -> RunSet {
        let contains = |cgroup: &Cgroup| {
            let has_id = (0..path.levels()).any(|level| path.id(level) == cgroup.id);
            (is_unified && has_id) || is_named_by(path, &cgroup.words)
        };
        RunSet(self.with_cgroup.load(Relaxed)).filter(|number| {
            self.with_run(number, |run| run.cgroup.as_ref().is_some_and(contains)) == Some(true)
        })
    }

    /// Those of `runs` that go on, and had begun by `time`. Any other bit is left from an earlier run.
    pub(crate) fn current(&self, runs: RunSet, time: Ticks) -> RunSet {
        RunSet(runs.0 & self.active().0).filter(|number| {
            let place = self.place(number);
            place.is_some_and(|place| place.began.load(Relaxed) <= time)
        })
    }

    /// Adds one to a total of each of `runs`.
    pub(crate) fn count(&self, runs: RunSet, total: Total) {
        for number in runs.numbers() {
            self.with_run(number, |run| run.count(total));
        }
    }

    pub(super) fn count_strangers(&self, claimants: RunSet) {
        self.count(self.active().without(claimants), Total::Strangers);
    }

    pub(super) fn write(&self, runs: RunSet, entry: &Entry) {
        for number in runs.numbers() {
            self.with_run(number, |run| run.write(entry));
        }
    }

    /// A run's totals, and how many entries its journal has.
    pub(crate) fn totals(&self, number: u32) -> Option<([u64; Total::COUNT], usize)> {
        self.with_run(number, |run| (run.totals, run.len))
    }

    pub(crate) fn began(&self, number: u32) -> Ticks {
        self.place(number)
            .map_or(0, |place| place.began.load(Relaxed))
    }

    /// Takes the oldest entry out of a run's journal.
    pub(crate) fn take(&self, number: u32) -> Option<Entry> {
        self.with_run(number, |run| {
            run.len = run.len.checked_sub(1)?;
            let next = run.first.wrapping_add(1) % JOURNAL;
            run.journal
                .get(core::mem::replace(&mut run.first, next))
                .copied()
        })?
    }

    /// May sleep.
    pub(super) fn mark_symbols(&self, marker: &Marker<'_>) {
        for number in self.active().numbers() {
            let (first, len) = self
                .with_run(number, |run| (run.first, run.len))
                .unwrap_or_default();
            for offset in 0..len {
                Os::relax();
                let index = first.wrapping_add(offset) % JOURNAL;
                if let Some(Some(entry)) =
                    self.with_run(number, |run| run.journal.get(index).copied())
                {
                    entry.identity.mark_symbols(marker);
                    entry.owner.mark_symbols(marker);
                    marker.site(entry.site);
                }
            }
        }
    }
}
