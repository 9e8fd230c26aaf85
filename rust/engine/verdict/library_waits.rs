// SPDX-License-Identifier: GPL-2.0

//! Programs that hang in their own destroy.
//!
//! Once the kernel has destroyed an object, libibverbs and librdmacm sleep on a condition variable
//! in it until the program has acknowledged each of its events. Another thread may be about to. So
//! a destroy with events outstanding is only noted, and is stuck if its thread still sleeps on that
//! very variable when the watchdog's patience has run out.

use super::{
    filing::Fate,
    finding::{
        Blocker,
        Claimant,
        Type,
        Unacknowledged,
        ANCESTORS, //
    },
    Checks, //
};
use crate::{
    engine::{
        base::{
            drops::Reason,
            lock::Lock,
            mask::Mask,
            shares::Usage,
            symbols::Marker, //
        },
        ledger::object::{
            Handle,
            Summary, //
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

/// How many threads can be watched. The kernel's own waits have another table.
const THREADS: usize = 256;

/// At so many ticks in a row a stuck thread has to be elsewhere. It may only be in a signal handler.
const ABSENCES: u8 = 2;

#[derive(Clone, Copy)]
pub(crate) struct LibraryWait {
    /// The library's function.
    pub(crate) function: &'static str,
    /// The address of the condition variable, in the program.
    pub(crate) condition: usize,
    pub(crate) events: Unacknowledged,
}

#[derive(Clone, Copy)]
struct Entry {
    wait: LibraryWait,
    /// A copy, since the object is dead and will soon have left the graveyard.
    object: Summary,
    thread: Stamp,
    ancestors: [u32; ANCESTORS],
    finding: Option<Fate>,
    absences: u8,
}

pub(crate) struct LibraryWaits(Lock<Array<Option<Entry>>>);

impl LibraryWaits {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        let entries = Array::new(THREADS, || None)?;
        Ok(Self(Lock::new(LockClass::Waits, entries)))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.lock().bytes()
    }

    pub(crate) fn mark_symbols(&self, marker: &Marker<'_>) {
        for index in 0..THREADS {
            if let Some(Some(entry)) = self.0.lock().get(index) {
                entry.object.mark_symbols(marker);
            }
        }
    }

    /// The running thread has destroyed an object, and is about to wait for its events.
    #[cold]
    #[inline(never)]
    pub(crate) fn begin(&self, checks: Checks<'_>, object: Handle, wait: LibraryWait) {
        let Some(object) = checks.ledger.summary_of(object) else {
            return;
        };
        let mut entries = self.0.lock();
        let (thread, tenant) = (Os::stamp(), object.owner.tenant().unwrap_or_default());
        // Whatever this thread waited for earlier is over.
        for place in entries.iter_mut() {
            let earlier = place.take_if(|it| it.thread.task == thread.task);
            checks.end_stuck(earlier.and_then(|it| it.finding), true);
        }
        let used = entries.iter().flatten();
        let free = THREADS.saturating_sub(used.clone().count()) as u32;
        let holders = used.filter_map(|entry| entry.object.owner.tenant());
        let has_share = Usage::among(tenant, holders).allows_more(free, 1);
        let Some(place) = entries.iter_mut().find(|it| has_share && it.is_none()) else {
            return checks
                .ledger
                .coverage
                .drops
                .count(Mask::NONE, Reason::Waits);
        };
        let entry = place.insert(Entry {
            wait,
            object,
            thread,
            ancestors: [0; ANCESTORS],
            finding: None,
            absences: 0,
        });
        Os::ancestors(&mut entry.ancestors);
    }

    /// Reports the threads that have waited for `patience`. `sleeps_on` says whether the thread of
    /// some id is asleep on the condition variable at some address.
    pub(crate) fn watch(
        &self,
        checks: Checks<'_>,
        patience: Ticks,
        sleeps_on: impl Fn(u32, usize) -> bool,
    ) {
        for index in 0..THREADS {
            if let Some(entry) = self.examine(checks, index, patience, &sleeps_on) {
                self.report(checks, index, &entry);
            }
        }
    }

    /// A copy of the entry at `index`, if it has to be reported now.
    fn examine(
        &self,
        checks: Checks<'_>,
        index: usize,
        patience: Ticks,
        sleeps_on: impl Fn(u32, usize) -> bool,
    ) -> Option<Entry> {
        let mut entries = self.0.lock();
        let place = entries.get_mut(index)?;
        let entry = place.as_mut()?;
        checks.ledger.update_program(&mut entry.object);
        if entry.finding.is_none() && Os::now().saturating_sub(entry.thread.time) < patience {
            return None;
        }
        if !sleeps_on(entry.thread.task.pid(), entry.wait.condition) {
            entry.absences = entry.absences.saturating_add(1);
            let over = place.take_if(|it| it.absences >= ABSENCES);
            checks.end_stuck(over.and_then(|it| it.finding), true);
            return None;
        }
        entry.absences = 0;
        let tenant = Claimant::new(true, entry.object.owner.tenant());
        let is_due = match entry.finding {
            None => true,
            Some(Fate::NoRoom) => checks.findings.lock().place(Type::Stuck, tenant).is_some(),
            Some(_) => false,
        };
        is_due.then_some(*entry)
    }

    fn report(&self, checks: Checks<'_>, index: usize, entry: &Entry) {
        let fate = checks.file_whole(Type::Stuck, None, entry.object.death_site, &|facts| {
            (facts.subject, facts.noticer) = (entry.object, entry.thread);
            (facts.waits_in, facts.ancestors) = (entry.wait.function, entry.ancestors);
            facts.blocker = Blocker::Events(entry.wait.events);
            (facts.headline.provoked, facts.is_retry) = (true, entry.finding.is_some());
        });
        match self.0.lock().get_mut(index) {
            Some(Some(it)) if it.thread.time == entry.thread.time => it.finding = Some(fate),
            _ => checks.end_stuck(Some(fate), true),
        }
    }
}
