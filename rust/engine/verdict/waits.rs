// SPDX-License-Identifier: GPL-2.0

//! Teardowns that are waiting, and the watchdog's verdict on them.

use super::{
    filing::Fate,
    finding::{
        Blocker,
        Type, //
    },
    Checks, //
};
use crate::{
    engine::{
        base::{
            drops::Reason,
            event::{
                Op,
                UNKNOWN, //
            },
            kinds::Category,
            lock::Lock,
            symbols::{
                Marker,
                SiteId, //
            }, //
        },
        ledger::object::{
            Handle,
            Identity, //
        }, //
    },
    os::platform::{
        Array,
        LockClass,
        NoMemory,
        Os,
        Platform,
        Stamp,
        Ticks, //
    }, //
};

const WAITS: usize = 512;

#[derive(Clone, Copy, Default)]
pub(crate) struct Wait {
    /// What is being torn down, if the ledger has it.
    pub(crate) handle: Option<Handle>,
    /// What to call it otherwise.
    pub(crate) subject: Identity,
    /// Where its true count can be read for as long as the wait lasts, or zero.
    pub(crate) count: usize,
    /// It waits for children of this category, and for no other holder.
    pub(crate) only: Option<Category>,
    /// The function that waits, and its caller.
    pub(crate) function: &'static str,
    pub(crate) site: SiteId,
    pub(crate) blocker: Blocker,
    /// A driver marked it with a wrapper.
    pub(crate) marked: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct WaitId {
    index: usize,
    generation: u64,
}

#[derive(Clone, Copy)]
struct Entry {
    wait: Wait,
    waiter: Stamp,
    /// When it began, last made progress, or was last seen to wait only for a wait inside it.
    since: Ticks,
    /// The fewest holders that its object has been seen to have.
    fewest: Option<i64>,
    generation: u64,
    /// What became of its finding, once it is overdue.
    finding: Option<Fate>,
}

struct Table {
    entries: Array<Option<Entry>>,
    /// No entry at or above this one is in use.
    high: usize,
    generation: u64,
}

impl Table {
    fn used(&mut self) -> &mut [Option<Entry>] {
        while let Some([.., None]) = self.entries.get(..self.high) {
            self.high = self.high.saturating_sub(1);
        }
        self.entries.get_mut(..self.high).unwrap_or(&mut [])
    }
}

#[repr(align(64))]
pub(crate) struct Waits(Lock<Table>);

impl Waits {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        let table = Table {
            entries: Array::new(WAITS, || None)?,
            high: 0,
            generation: 0,
        };
        Ok(Self(Lock::new(LockClass::Waits, table)))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.lock().entries.bytes()
    }

    /// How many teardowns are stuck now, whether or not their findings are kept.
    pub(crate) fn overdue(&self) -> usize {
        let is_stuck = |it: &&Entry| it.finding.is_some_and(|it| it != Fate::Unwanted);
        self.0
            .lock()
            .used()
            .iter()
            .flatten()
            .filter(is_stuck)
            .count()
    }

    pub(crate) fn mark_symbols(&self, marker: &Marker<'_>) {
        for index in 0..WAITS {
            if let Some(Some(entry)) = self.0.lock().entries.get(index) {
                entry.wait.subject.mark_symbols(marker);
                marker.site(entry.wait.site);
                marker.site(entry.wait.blocker.site());
            }
        }
    }
}

/// The waits in progress, and where a finding about one goes.
pub(crate) struct Watchdog<'a> {
    pub(crate) waits: &'a Waits,
    pub(crate) checks: Checks<'a>,
}

impl Watchdog<'_> {
    /// The running task begins to wait.
    pub(crate) fn begin_wait(&self, wait: Wait) -> Option<WaitId> {
        let table = &mut *self.waits.0.lock();
        let waiter = Os::stamp();
        let marked = wait.handle.filter(|_| wait.marked);
        if let Some((_, object)) = marked.and_then(|it| self.checks.ledger.index.lock(it)) {
            self.checks
                .ledger
                .record(&object, &Os::stamp(), Op::Wait, wait.site, UNKNOWN);
        }
        let mut places = table.entries.iter_mut().enumerate();
        let Some((index, place)) = places.find(|(_, it)| it.is_none()) else {
            let drops = &self.checks.ledger.coverage.drops;
            drops.count(wait.subject.category, Reason::Waits);
            return None;
        };
        table.generation = table.generation.wrapping_add(1);
        table.high = table.high.max(index.saturating_add(1));
        let generation = table.generation;
        *place = Some(Entry {
            wait,
            waiter,
            since: waiter.time,
            fewest: None,
            generation,
            finding: None,
        });
        Some(WaitId { index, generation })
    }

    /// The running task's innermost wait moves on to another stage, which `change` describes. If
    /// the last stage was stuck, that is over.
    pub(crate) fn advance_wait(&self, change: impl FnOnce(&mut Wait)) -> Option<()> {
        let (table, stamp) = (&mut *self.waits.0.lock(), Os::stamp());
        let own = table.used().iter_mut().flatten();
        let own = own.filter(|it| {
            it.waiter.task == stamp.task && it.wait.subject.category == Category::Device
        });
        let entry = own.max_by_key(|it| it.generation)?;
        self.checks.end_stuck(entry.finding.take(), true);
        (entry.since, entry.fewest) = (stamp.time, None);
        change(&mut entry.wait);
        Some(())
    }

    /// Unless its end was `seen`, we have only stopped watching.
    fn close(&self, place: &mut Option<Entry>, seen: bool) {
        self.checks
            .end_stuck(place.take().and_then(|it| it.finding), seen);
    }

    pub(crate) fn end_wait(&self, id: WaitId) {
        let table = &mut *self.waits.0.lock();
        let is_ours = |it: &&mut Option<Entry>| it.is_some_and(|it| it.generation == id.generation);
        let Some(place) = table.entries.get_mut(id.index).filter(is_ours) else {
            return;
        };
        let stuck = place.filter(|it| it.finding.is_some());
        self.close(place, true);
        // The waits around a stuck one are not to blame for the time that it took.
        if let Some(task) = stuck.map(|it| it.waiter.task) {
            let outer = table.used().iter_mut().flatten();
            for entry in outer.filter(|it| it.waiter.task == task && it.finding.is_none()) {
                entry.since = Os::now();
            }
        }
    }

    /// Ends the waits on the count at `count`: those of the task `pid`, or everybody's.
    pub(crate) fn end_wait_on(&self, count: usize, pid: Option<u32>) {
        for place in self.waits.0.lock().used() {
            let ends = |it: &Entry| pid.is_none_or(|pid| it.waiter.task.pid() == pid);
            if place
                .as_ref()
                .is_some_and(|it| it.wait.count == count && ends(it))
            {
                self.close(place, true);
            }
        }
    }

    pub(crate) fn is_awaited(&self, count: usize) -> bool {
        let mut table = self.waits.0.lock();
        table
            .used()
            .iter()
            .flatten()
            .any(|it| it.wait.count == count)
    }

    /// Stops watching the waits whose end we will not see.
    pub(crate) fn end_waits(&self, unwatched: impl Fn(&Wait) -> bool) {
        for place in self.waits.0.lock().used() {
            if place.as_ref().is_some_and(|it| unwatched(&it.wait)) {
                self.close(place, false);
            }
        }
    }

    /// Reports the waits that have lasted `patience`. `read` gives the true count of one that has
    /// a `count`, or `None` if that shows the wait to be over.
    pub(crate) fn watch(&self, patience: Ticks, read: impl Fn(&Wait) -> Option<i32>) {
        let high = self.waits.0.lock().high;
        for index in 0..high {
            if let Some((entry, refs)) = self.examine(index, patience, &read) {
                self.report(index, &entry, refs);
            }
        }
    }

    /// Makes the finding with the table unlocked, since its evidence can take long to gather.
    fn report(&self, index: usize, entry: &Entry, refs: i32) {
        let wait = &entry.wait;
        let fate = self
            .checks
            .file(Type::Stuck, wait.handle, wait.site, &|facts| {
                (facts.subject.identity, facts.noticer) = (wait.subject, entry.waiter);
                (facts.waits_in, facts.only) = (wait.function, wait.only);
                facts.blocker = wait.blocker;
                facts.refs = (refs != UNKNOWN).then_some(refs);
                facts.is_retry = entry.finding.is_some();
            });
        match self.waits.0.lock().entries.get_mut(index) {
            Some(Some(it)) if (it.generation, it.since) == (entry.generation, entry.since) => {
                it.finding = Some(fate);
            }
            _ => self.checks.end_stuck(Some(fate), true),
        }
    }

    /// A teardown that is slow, but whose object has fewer holders than ever, is not stuck.
    fn note_progress(&self, entry: &mut Entry, refs: i32, now: Ticks) {
        let (ledger, graph) = (self.checks.ledger, self.checks.ledger.graph.lock());
        let slot = entry.wait.handle.and_then(|it| ledger.index.lock(it));
        let children = slot.map_or(0, |(it, _)| ledger.edges.children(&graph, it).count);
        let holders = i64::from(children).saturating_add(refs.max(0).into());
        if entry.finding.is_none() && entry.fewest.is_some_and(|it| holders < it) {
            entry.since = now;
        }
        entry.fewest = Some(entry.fewest.map_or(holders, |it| it.min(holders)));
    }

    /// A copy of the wait at `index` and its true count, if it has to be reported now.
    fn examine(
        &self,
        index: usize,
        patience: Ticks,
        read: impl Fn(&Wait) -> Option<i32>,
    ) -> Option<(Entry, i32)> {
        let mut table = self.waits.0.lock();
        let entries = table.used();
        let (place, now) = (entries.get_mut(index)?, Os::now());
        let entry = place.as_mut()?;
        let refs = match entry.wait.count {
            0 => Some(UNKNOWN),
            _ => read(&entry.wait),
        };
        if let Some(refs) = refs {
            self.note_progress(entry, refs, now);
        }
        if now.saturating_sub(entry.since) < patience {
            return None;
        }
        let mut entry = *entry;
        let Some(refs) = refs else {
            self.close(place, true);
            return None;
        };

        let has_room = || {
            self.checks
                .findings
                .lock()
                .place(Type::Stuck, None)
                .is_some()
        };
        if entry
            .finding
            .is_some_and(|it| it != Fate::NoRoom || !has_room())
        {
            return None;
        }

        // Teardowns nest. One task gets one finding, for the wait that it is really in. Netdevs
        // are waited for side by side.
        let nests = |it: &Entry| it.wait.subject.category != Category::Netdev;
        let same_task = |it: &&Entry| it.waiter.task == entry.waiter.task && nests(it);
        let others = entries
            .iter()
            .flatten()
            .filter(same_task)
            .filter(|_| nests(&entry));
        let outer = others.clone().filter(|it| it.generation < entry.generation);
        let mut inner = others.filter(|it| it.generation > entry.generation);
        // An inner wait that began just after this one is about to be overdue too.
        let soon = |it: &Entry| now.saturating_sub(it.waiter.time) >= patience / 2;
        if inner.any(soon) {
            entries.get_mut(index)?.as_mut()?.since = now;
            return None;
        }
        let enclosing = outer
            .filter(|it| it.wait.handle.is_some())
            .filter(|it| it.wait.subject.category == entry.wait.subject.category)
            .max_by_key(|it| it.generation);
        entry.wait.handle = entry
            .wait
            .handle
            .or(enclosing.and_then(|it| it.wait.handle));
        Some((entry, refs))
    }
}
