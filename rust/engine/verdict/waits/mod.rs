// SPDX-License-Identifier: GPL-2.0

//! The table of the teardowns that are waiting. overdue.rs decides which of them are stuck.

mod overdue;

use super::{
    filing::Fate,
    finding::Blocker,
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
            mask::Mask,
            shares::{
                Tenant,
                Usage, //
            },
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
        Task,
        Ticks, //
    }, //
};

const WAITS: usize = 512;

/// So many places go to whoever comes first. Tenants have shares of the rest.
const UNSHARED: usize = WAITS / 2;

/// At so many ticks in a row an older wait has to be missing from its task's stack. A task that is on
/// a CPU for a moment has no stack to show.
const ABSENCES: u8 = 3;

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
    /// It began before the recording did, so no hook will tell of its end.
    pub(crate) is_older: bool,
    /// For a waiter that says from time to time that it still waits: when it last did, and the count.
    pub(crate) heard: Option<(Ticks, i32)>,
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
    /// Whose share it takes, if it is past the [`UNSHARED`] places.
    tenant: Option<Tenant>,
    /// For an older wait: at how many ticks in a row its task was not seen in it.
    absences: u8,
    /// When it was first found overdue, and left unreported because a call into a provider was pending.
    deferred: Option<Ticks>,
    /// If it has been reported as held up by such a call: that call's task, and its wait's generation.
    behind: Option<(Task, u64)>,
}

impl Entry {
    fn new(wait: Wait, waiter: Stamp, generation: u64, tenant: Option<Tenant>) -> Self {
        Self {
            wait,
            waiter,
            since: waiter.time,
            fewest: None,
            generation,
            finding: None,
            tenant,
            absences: 0,
            deferred: None,
            behind: None,
        }
    }

    fn is_in_provider(&self) -> bool {
        matches!(self.wait.blocker, Blocker::Provider(_))
    }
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

    /// Whether any wait has lasted `patience`, and has no finding yet.
    pub(crate) fn has_unjudged(&self, patience: Ticks) -> bool {
        let (mut table, now) = (self.0.lock(), Os::now());
        let mut entries = table.used().iter().flatten();
        entries.any(|entry| entry.finding.is_none() && now.saturating_sub(entry.since) >= patience)
    }

    /// How many teardowns were under way before the recording, and have yet to end or to be reported.
    pub(crate) fn undecided(&self) -> usize {
        let mut table = self.0.lock();
        let entries = table.used().iter().flatten();
        entries
            .filter(|entry| entry.wait.is_older && entry.finding.is_none())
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
        let waiter = Os::stamp();
        let marked = wait.handle.filter(|_| wait.marked);
        if let Some((_, object)) = marked.and_then(|it| self.checks.ledger.index.lock(it)) {
            self.checks
                .ledger
                .record(&object, &Os::stamp(), Op::Wait, wait.site, UNKNOWN);
        }
        self.begin_wait_of(wait, waiter)
    }

    /// A task has been waiting since the time of `waiter`. This is now its innermost wait.
    #[inline(always)]
    pub(crate) fn begin_wait_of(&self, wait: Wait, waiter: Stamp) -> Option<WaitId> {
        let table = &mut *self.waits.0.lock();
        table.generation = table.generation.wrapping_add(1);
        let generation = table.generation;
        let index = self.enter(table, wait, waiter, generation)?;
        Some(WaitId { index, generation })
    }

    /// The time that a wait has lasted so far does not count.
    pub(crate) fn restart_wait(&self, id: WaitId) {
        let mut table = self.waits.0.lock();
        let entry = table.entries.get_mut(id.index).and_then(Option::as_mut);
        let entry = entry.filter(|entry| entry.generation == id.generation);
        if let Some(entry) = entry.filter(|entry| entry.finding.is_none()) {
            entry.since = Os::now();
        }
    }

    /// Puts a wait in the table, and returns its place.
    #[inline(always)]
    fn enter(
        &self,
        table: &mut Table,
        wait: Wait,
        waiter: Stamp,
        generation: u64,
    ) -> Option<usize> {
        let (ledger, entries) = (self.checks.ledger, &mut table.entries);
        let index = entries.iter().position(Option::is_none).unwrap_or(WAITS);
        let shared = wait.handle.filter(|_| index >= UNSHARED);
        let tenant = shared.and_then(|handle| ledger.tenant_of(handle));
        let has_share = tenant.is_none_or(|tenant| {
            let free = entries.iter().filter(|place| place.is_none()).count() as u32;
            let holders = entries.iter().flatten().filter_map(|entry| entry.tenant);
            Usage::among(tenant, holders).allows_more(free, 1)
        });
        let Some(place) = entries.get_mut(index).filter(|_| has_share) else {
            // A tenant that is past its share has other waits here, which would show a hang.
            let unseen = tenant.map_or(wait.subject.category.into(), |_| Mask::NONE);
            ledger.coverage.drops.count(unseen, Reason::Waits);
            return None;
        };
        *place = Some(Entry::new(wait, waiter, generation, tenant));
        table.high = table.high.max(index.saturating_add(1));
        Some(index)
    }

    /// Whether a hook has seen `task` begin a wait, in a function that `is_meant`.
    pub(crate) fn is_watching(&self, task: Task, is_meant: impl Fn(&str) -> bool) -> bool {
        let mut table = self.waits.0.lock();
        let mut entries = table.used().iter().flatten();
        entries.any(|entry| {
            entry.waiter.task == task && !entry.wait.is_older && is_meant(entry.wait.function)
        })
    }

    /// Whether `task` has a wait for a call into a provider.
    pub(crate) fn is_in_provider(&self, task: Task) -> bool {
        let mut table = self.waits.0.lock();
        let mut entries = table.used().iter().flatten();
        entries.any(|entry| entry.waiter.task == task && entry.is_in_provider())
    }

    /// Watches a wait that began before the recording did, unless its task has such a wait already.
    pub(crate) fn adopt_wait(&self, wait: Wait, waiter: Stamp) {
        let table = &mut *self.waits.0.lock();
        let is_known = |entry: &Entry| entry.waiter.task == waiter.task && entry.wait.is_older;
        if !table.used().iter().flatten().any(is_known) {
            // Every wait that a hook sees in this task is inside this one.
            self.enter(table, wait, waiter, 0);
        }
    }

    /// Follows the adopted waits. `look` gives the one that a task is in now, if any. May sleep.
    pub(crate) fn follow_adopted(&self, mut look: impl FnMut(Task) -> Option<Wait>) {
        let is_adopted = |entry: &&mut Entry| entry.generation == 0;
        let high = self.waits.0.lock().high;
        for index in 0..high {
            let waiter = {
                let mut table = self.waits.0.lock();
                let entry = table.entries.get_mut(index).and_then(Option::as_mut);
                entry.filter(is_adopted).map(|entry| entry.waiter)
            };
            let Some((waiter, now_in)) = waiter.map(|waiter| (waiter, look(waiter.task))) else {
                continue;
            };
            let mut table = self.waits.0.lock();
            let Some(place) = table.entries.get_mut(index) else {
                continue;
            };
            let entry = place.as_mut().filter(is_adopted);
            let Some(entry) = entry.filter(|entry| entry.waiter.task == waiter.task) else {
                continue;
            };
            let stage = |wait: &Wait| (wait.function, wait.blocker);
            match now_in {
                Some(wait) if stage(&wait) == stage(&entry.wait) => entry.absences = 0,
                _ if entry.absences < ABSENCES => entry.absences = entry.absences.saturating_add(1),
                _ => {
                    self.close(place, true);
                    let waiter = Stamp {
                        time: Os::now(),
                        ..waiter
                    };
                    *place = now_in.map(|wait| Entry::new(wait, waiter, 0, None));
                    table.high = table.high.max(index.saturating_add(1));
                }
            }
        }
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
        (entry.since, entry.fewest, entry.behind) = (stamp.time, None, None);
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

    /// The waiter on the count at `count` says that it still waits. Returns false if there is none.
    pub(crate) fn hear(&self, count: usize, refs: i32) -> bool {
        let mut table = self.waits.0.lock();
        let mut waits = table
            .used()
            .iter_mut()
            .flatten()
            .map(|entry| &mut entry.wait);
        let wait = waits.find(|wait| wait.count == count);
        wait.map(|wait| wait.heard = Some((Os::now(), refs)))
            .is_some()
    }

    /// Stops watching the waits whose end we will not see.
    pub(crate) fn end_waits(&self, unwatched: impl Fn(&Wait) -> bool) {
        for place in self.waits.0.lock().used() {
            if place.as_ref().is_some_and(|it| unwatched(&it.wait)) {
                self.close(place, false);
            }
        }
    }
}
