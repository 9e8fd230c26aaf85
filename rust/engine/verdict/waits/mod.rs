// SPDX-License-Identifier: GPL-2.0

//! The table of the teardowns that are waiting in the kernel. overdue.rs decides which are stuck.
//!
//! One task can be in several waits, one inside another. For example, the removal of a device waits for
//! a client's `remove`, which waits for a CM id to be released.

pub(crate) mod brief;
mod overdue;

use super::prelude::*;
use crate::engine::base::event::Op;
use brief::{
    Brief,
    Briefs,
    Ticket, //
};
use core::num::NonZeroU64;

const WAITS: usize = 512;

/// So many places go to whoever comes first. Tenants have shares of the rest.
const UNSHARED: usize = WAITS / 2;

/// An adopted wait is over once its task's stack has lacked it at this many ticks in a row. One tick is
/// not enough, since a task that is on a CPU for a moment has no stack to show.
const ABSENCES: u8 = 3;

/// The generation of an adopted wait: one that began before the recording, and that no hook has seen.
/// It is the lowest, since every wait that a hook sees in the same task is inside the adopted one.
const ADOPTED: u64 = 0;

#[derive(Clone, Copy, Default)]
pub(crate) struct Wait {
    /// What is being torn down, if the ledger has that object.
    pub(crate) handle: Option<Handle>,
    /// What to call the object otherwise.
    pub(crate) subject: Identity,
    /// The address at which the object's true count can be read while the wait lasts, or zero.
    pub(crate) count: usize,
    /// The wait is for children of this category, and for no other holder.
    pub(crate) only: Option<Category>,
    /// The function that waits, and the site that called it.
    pub(crate) function: &'static str,
    pub(crate) site: SiteId,
    pub(crate) blocker: Blocker,
    /// The task sleeps on a tracked count, which is the wait's `handle`.
    pub(crate) awaited: Option<Awaited>,
    /// A driver has marked the wait with a wrapper.
    pub(crate) marked: bool,
    /// The wait began before the recording did, so no hook will tell of its end.
    pub(crate) is_older: bool,
    /// Some waiters say from time to time that they still wait, as for a netdev. This is when the waiter
    /// last said so, and the count that it gave.
    pub(crate) heard: Option<(Ticks, i32)>,
}

/// An index in the table and a generation, or with [`Self::BRIEF`] the place and the state of a [`Ticket`].
/// A brief wait keeps its id when it is taken into the table. Hooks carry an id from a call to its return, so
/// it is one word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WaitId(NonZeroU64);

impl WaitId {
    const BRIEF: u32 = 1 << 9;
    const PLACE_BITS: u32 = 10;

    /// There are 53 bits for `number`. They last for 70 years, at a million waits a second in one place.
    #[inline(always)]
    fn new(place: u32, number: u64) -> Self {
        Self(NonZeroU64::MIN | (number << Self::PLACE_BITS | u64::from(place)) << 1)
    }

    #[inline(always)]
    fn parts(self) -> (u32, u64) {
        let bits = self.0.get() >> 1;
        (
            bits as u32 % (1 << Self::PLACE_BITS),
            bits >> Self::PLACE_BITS,
        )
    }
}

const _: () = assert!(WAITS as u32 <= WaitId::BRIEF && brief::PLACES <= WaitId::BRIEF);

#[derive(Clone, Copy, Default)]
struct Entry {
    wait: Wait,
    waiter: Stamp,
    /// The watchdog's patience runs from this time: when the wait began, when it last made progress, or
    /// when it was last seen to be held up only by a wait inside it.
    since: Ticks,
    /// The fewest holders that the object has been seen to have.
    fewest: Option<i64>,
    /// It rises with each new wait, so of two waits in one task, the inner has the higher generation.
    generation: u64,
    /// What became of the wait's finding, once the wait is overdue.
    finding: Option<Fate>,
    /// Whose share the wait takes, if it is past the [`UNSHARED`] places.
    tenant: Option<Tenant>,
    /// For an adopted wait: at how many ticks in a row its task was seen elsewhere.
    absences: u8,
    /// When the wait was first overdue, but left unreported because a call into a provider was pending.
    deferred: Option<Ticks>,
    /// If the wait has been reported as held up by such a call: the task and the generation of that call.
    behind: Option<(Task, u64)>,
    /// If the wait began as a brief one: what its task knows it by.
    brief_id: Option<WaitId>,
}

impl Entry {
    fn new(wait: Wait, waiter: Stamp, generation: u64, tenant: Option<Tenant>) -> Self {
        let since = waiter.time;
        Self {
            wait,
            waiter,
            since,
            generation,
            tenant,
            ..Self::default()
        }
    }

    fn is_in_provider(&self) -> bool {
        matches!(self.wait.blocker, Blocker::Provider(_))
    }
}

struct Table {
    entries: Array<Option<Entry>>,
    /// No entry at or above this index is in use.
    high: usize,
    generation: u64,
}

impl Table {
    /// The places up to the last that is in use.
    fn places(&mut self) -> &mut [Option<Entry>] {
        while let Some([.., None]) = self.entries.get(..self.high) {
            self.high = self.high.saturating_sub(1);
        }
        self.entries.get_mut(..self.high).unwrap_or(&mut [])
    }

    fn used(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.places().iter_mut().flatten()
    }

    /// The place of a wait that has not ended yet.
    fn place(&mut self, id: WaitId) -> Option<&mut Option<Entry>> {
        let (index, generation) = id.parts();
        if index & WaitId::BRIEF != 0 {
            let is_meant = |entry: &Entry| entry.brief_id == Some(id);
            return (self.places().iter_mut()).find(|place| place.as_ref().is_some_and(is_meant));
        }
        let place = self.entries.get_mut(index as usize)?;
        (place.as_ref()?.generation == generation).then_some(place)
    }
}

#[repr(align(64))]
struct TableLock(Lock<Table>);

pub(crate) struct Waits {
    table: TableLock,
    briefs: Briefs,
}

impl Waits {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        let table = Table {
            entries: Array::new(WAITS, || None)?,
            high: 0,
            generation: ADOPTED,
        };
        Ok(Self {
            table: TableLock(Lock::new(LockClass::Waits, table)),
            briefs: Briefs::new()?,
        })
    }

    /// The table lacks the brief waits that have not been taken in.
    fn lock(&self) -> Guard<'_, Table> {
        self.table.0.lock()
    }

    pub(crate) fn bytes(&self) -> usize {
        total([self.lock().entries.bytes(), self.briefs.bytes()])
    }

    fn count(&self, is_meant: impl Fn(&Entry) -> bool) -> usize {
        self.lock().used().filter(|entry| is_meant(entry)).count()
    }

    /// How many teardowns are stuck now, whether or not their findings are kept.
    pub(crate) fn overdue(&self) -> usize {
        self.count(|entry| entry.finding.is_some_and(|fate| fate != Fate::Unwanted))
    }

    /// Whether any wait has lasted `patience`, and has no finding yet.
    pub(crate) fn has_unjudged(&self, patience: Ticks) -> bool {
        let is_long = |entry: &Entry| Os::now().saturating_sub(entry.since) >= patience;
        self.count(|entry| entry.finding.is_none() && is_long(entry)) > 0
    }

    /// Whether a call into some provider is taking long.
    pub(crate) fn has_provider_call(&self) -> bool {
        self.count(Entry::is_in_provider) > 0
    }

    /// How many teardowns were under way before the recording, and have yet to end or to be reported.
    pub(crate) fn undecided(&self) -> usize {
        self.count(|entry| entry.wait.is_older && entry.finding.is_none())
    }

    pub(crate) fn mark_symbols(&self, marker: &Marker<'_>) {
        for index in 0..WAITS {
            if let Some(Some(entry)) = self.lock().entries.get(index) {
                entry.wait.subject.mark_symbols(marker);
                marker.site(entry.wait.site);
                marker.site(entry.wait.blocker.site());
                entry
                    .wait
                    .awaited
                    .inspect(|awaited| marker.site(awaited.put));
            }
        }
    }
}

/// The waits in progress, and the store to which a finding about a wait goes.
pub(crate) struct Watchdog<'a> {
    pub(crate) waits: &'a Waits,
    pub(crate) checks: Checks<'a>,
}

impl Watchdog<'_> {
    /// The running task begins to wait.
    pub(crate) fn begin_wait(&self, wait: Wait) -> Option<WaitId> {
        let (ledger, waiter) = (self.checks.ledger, Os::stamp());
        let marked = wait.handle.filter(|_| wait.marked);
        if let Some((_, object)) = marked.and_then(|handle| ledger.index.lock(handle)) {
            ledger.record(&object, &Os::stamp(), Op::Wait, wait.site, UNKNOWN);
        }
        self.begin_wait_of(wait, waiter)
    }

    /// The same for a wait that is expected to end at once. It costs a fourth as much.
    #[inline(always)]
    pub(crate) fn begin_brief(&self, brief: impl Fn() -> Brief) -> Option<WaitId> {
        match self.waits.briefs.begin(Os::task(), Os::now(), &brief) {
            Some(Ticket { place, state }) => Some(WaitId::new(place | WaitId::BRIEF, state)),
            None => self.copy().begin_in_table(brief()),
        }
    }

    /// For a call that is seldom made. Without the copy, the usual way would put `self` in memory too.
    #[inline(always)]
    fn copy(&self) -> Self {
        Self {
            waits: self.waits,
            checks: Checks { ..self.checks },
        }
    }

    #[cold]
    #[inline(never)]
    fn begin_in_table(&self, brief: Brief) -> Option<WaitId> {
        let waiter = Os::stamp();
        self.begin_wait_of(self.spell_out(&brief, waiter.time), waiter)
    }

    fn spell_out(&self, brief: &Brief, began: Ticks) -> Wait {
        let in_provider = |address| Blocker::Provider(self.checks.ledger.site_at(address));
        Wait {
            handle: self.checks.ledger.handle_at(brief.slot, began),
            subject: Identity {
                dev: brief.dev,
                ..Identity::of(brief.category)
            },
            function: brief.function,
            site: brief.site,
            blocker: brief.provider.map(in_provider).unwrap_or_default(),
            ..Wait::default()
        }
    }

    /// Locks the table, which then has the brief waits of the task with this id.
    fn table_for(&self, pid: u32) -> Guard<'_, Table> {
        let (mut table, now) = (self.waits.lock(), Os::now());
        while let Some(taken) = self.waits.briefs.take(pid, now) {
            let waiter = Stamp {
                time: taken.time,
                task: taken.task,
                ..Os::stamp_of(taken.task).unwrap_or_default()
            };
            let wait = self.spell_out(&taken.brief, taken.time);
            let id = self.enter_innermost(&mut table, wait, waiter);
            if let Some(Some(entry)) = id.and_then(|id| table.place(id)) {
                let Ticket { place, state } = taken.ticket;
                entry.brief_id = Some(WaitId::new(place | WaitId::BRIEF, state));
            }
        }
        table
    }

    /// Puts all brief waits in the table.
    pub(crate) fn take_in_all(&self) {
        (0..brief::GROUPS).for_each(|group| drop(self.table_for(group)));
    }

    /// A task has been waiting since the time of `waiter`. This is now the task's innermost wait.
    pub(crate) fn begin_wait_of(&self, wait: Wait, waiter: Stamp) -> Option<WaitId> {
        self.enter_innermost(&mut self.table_for(waiter.task.pid()), wait, waiter)
    }

    fn enter_innermost(&self, table: &mut Table, wait: Wait, waiter: Stamp) -> Option<WaitId> {
        table.generation = table.generation.wrapping_add(1);
        self.enter(table, wait, waiter, table.generation)
    }

    /// The time that a wait has lasted so far does not count.
    pub(crate) fn restart_wait(&self, id: WaitId) {
        match self.waits.lock().place(id) {
            Some(Some(entry)) if entry.finding.is_none() => entry.since = Os::now(),
            _ => {}
        }
    }

    /// Puts a wait in the table, if there is room.
    #[inline(always)]
    fn enter(
        &self,
        table: &mut Table,
        wait: Wait,
        waiter: Stamp,
        generation: u64,
    ) -> Option<WaitId> {
        let entries = &mut table.entries;
        let index = entries.iter().position(Option::is_none).unwrap_or(WAITS);
        let shared = wait.handle.filter(|_| index >= UNSHARED);
        let tenant = shared.and_then(|handle| self.checks.ledger.tenant_of(handle));
        let tenants = entries.iter().flatten().map(|entry| entry.tenant);
        let has_room = tenant.is_none() || has_share(tenant, WAITS, tenants);
        let Some(place) = entries.get_mut(index).filter(|_| has_room) else {
            // A tenant that is past its share has other waits here. They would show a hang, so we are not blind.
            let unseen = tenant.map_or(wait.subject.category.into(), |_| Mask::NONE);
            self.checks.miss(unseen, Reason::Waits);
            return None;
        };
        *place = Some(Entry::new(wait, waiter, generation, tenant));
        table.high = table.high.max(index.saturating_add(1));
        Some(WaitId::new(index as u32, generation))
    }

    fn has_wait(&self, task: Task, is_meant: impl Fn(&Entry) -> bool) -> bool {
        let mut table = self.table_for(task.pid());
        let mut entries = table.used();
        entries.any(|entry| entry.waiter.task == task && is_meant(entry))
    }

    /// Whether a hook has seen `task` begin a wait, in a function whose name `is_meant`.
    pub(crate) fn is_watching(&self, task: Task, is_meant: impl Fn(&str) -> bool) -> bool {
        let is_seen = |wait: &Wait| !wait.is_older && is_meant(wait.function);
        self.has_wait(task, |entry| is_seen(&entry.wait))
    }

    /// Whether one of the waits of `task` has been found stuck.
    pub(crate) fn is_reported(&self, task: Task) -> bool {
        self.has_wait(task, |entry| entry.finding.is_some())
    }

    /// Whether `task` has a wait for a call into a provider.
    pub(crate) fn is_in_provider(&self, task: Task) -> bool {
        self.has_wait(task, Entry::is_in_provider)
    }

    /// Watches a wait that began before the recording did, unless its task has such a wait already.
    pub(crate) fn adopt_wait(&self, wait: Wait, waiter: Stamp) {
        let table = &mut *self.waits.lock();
        let is_known = |entry: &mut Entry| entry.waiter.task == waiter.task && entry.wait.is_older;
        if !table.used().any(is_known) {
            self.enter(table, wait, waiter, ADOPTED);
        }
    }

    /// Follows the adopted waits. `look` gives the wait that a task is in now, if any. May sleep.
    pub(crate) fn follow_adopted(&self, mut look: impl FnMut(Task) -> Option<Wait>) {
        let high = self.waits.lock().high;
        for index in 0..high {
            let id = WaitId::new(index as u32, ADOPTED);
            let waiter = |place: &mut Option<Entry>| Some(place.as_ref()?.waiter);
            let Some(mut waiter) = self.waits.lock().place(id).and_then(waiter) else {
                continue;
            };
            // `look` may sleep, so the table is unlocked, and the place has to be checked again.
            let (now_in, mut table) = (look(waiter.task), self.waits.lock());
            let Some(place) = table.place(id) else {
                continue;
            };
            let stage = |wait: &Wait| (wait.function, wait.blocker);
            let entry = place.as_mut();
            match entry.filter(|entry| entry.waiter.task == waiter.task) {
                None => {}
                Some(entry) if now_in.as_ref().map(stage) == Some(stage(&entry.wait)) => {
                    entry.absences = 0
                }
                Some(entry) if entry.absences < ABSENCES => {
                    entry.absences = entry.absences.saturating_add(1)
                }
                // The task has moved on, perhaps to the next stage of its teardown.
                Some(_) => {
                    self.close(place, true);
                    waiter.time = Os::now();
                    *place = now_in.map(|wait| Entry::new(wait, waiter, ADOPTED, None));
                }
            }
        }
    }

    /// The running task's innermost wait on a device moves on to another stage, such as the next client's
    /// `remove`. `change` describes the new stage. If the last stage was stuck, its finding is resolved.
    pub(crate) fn advance_wait(&self, change: impl FnOnce(&mut Wait)) {
        let (mut table, now) = (self.table_for(Os::task().pid()), Os::stamp());
        let own = table.used().filter(|entry| entry.waiter.task == now.task);
        let on_devices = own.filter(|entry| entry.wait.subject.category == Category::Device);
        if let Some(entry) = on_devices.max_by_key(|entry| entry.generation) {
            self.checks.end_stuck(entry.finding.take(), true);
            (entry.since, entry.fewest, entry.behind) = (now.time, None, None);
            change(&mut entry.wait);
        }
    }

    /// Takes a wait out of the table. Unless its end was `seen`, we have only stopped watching.
    fn close(&self, place: &mut Option<Entry>, seen: bool) {
        let finding = place.take().and_then(|entry| entry.finding);
        self.checks.end_stuck(finding, seen);
    }

    fn close_all(&self, seen: bool, is_meant: impl Fn(&Entry) -> bool) {
        for place in self.waits.lock().places() {
            if place.as_ref().is_some_and(&is_meant) {
                self.close(place, seen);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn end_wait(&self, id: WaitId) {
        let (place, state) = id.parts();
        if place & WaitId::BRIEF == 0 || !self.waits.briefs.free(Ticket { place, state }) {
            self.copy().end_in_table(id);
        }
    }

    #[inline(never)]
    fn end_in_table(&self, id: WaitId) {
        let mut table = self.waits.lock();
        let Some(place) = table.place(id) else {
            return;
        };
        let stuck = place.as_ref().filter(|entry| entry.finding.is_some());
        let stuck_task = stuck.map(|entry| entry.waiter.task);
        self.close(place, true);
        // The waits around a stuck wait are not to blame for the time that it took.
        if let Some(task) = stuck_task {
            let outer = table.used().filter(|entry| entry.waiter.task == task);
            let unreported = outer.filter(|entry| entry.finding.is_none());
            unreported.for_each(|entry| entry.since = Os::now());
        }
    }

    /// Ends the waits on the count at the address `count`: those of the task `pid`, or everybody's.
    pub(crate) fn end_wait_on(&self, count: usize, pid: Option<u32>) {
        let is_meant = |waiter: &Stamp| pid.is_none_or(|pid| waiter.task.pid() == pid);
        self.close_all(true, |entry| {
            entry.wait.count == count && is_meant(&entry.waiter)
        });
    }

    /// Stops watching the waits whose end we will not see.
    pub(crate) fn end_waits(&self, is_unwatched: impl Fn(&Wait) -> bool) {
        self.take_in_all();
        self.close_all(false, |entry| is_unwatched(&entry.wait));
    }

    /// The task that waits on the count at the address `count` says that it still waits. Returns false if
    /// there is no such wait.
    pub(crate) fn hear(&self, count: usize, refs: i32) -> bool {
        let mut table = self.waits.lock();
        let entry = table.used().find(|entry| entry.wait.count == count);
        entry
            .map(|entry| entry.wait.heard = Some((Os::now(), refs)))
            .is_some()
    }
}
