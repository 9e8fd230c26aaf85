// SPDX-License-Identifier: GPL-2.0

//! Finds programs that hang in their own destroy.
//!
//! Once the kernel has destroyed an object, libibverbs and librdmacm sleep on a condition variable in that
//! object, until the program has acknowledged each of the object's events. Another thread may be about to
//! do so. A destroy with events outstanding is therefore only noted at first. It is stuck if its thread
//! still sleeps on that very variable when the watchdog's patience has run out.

use super::{
    checks::ancestors,
    prelude::*, //
};

/// How many threads can be watched. The kernel's own waits have another table.
const THREADS: usize = 256;

/// A wait is over once its thread has been elsewhere at this many ticks in a row. At a single tick, the
/// thread may only be in a signal handler.
const ABSENCES: u8 = 2;

#[derive(Clone, Copy)]
pub(crate) struct LibraryWait {
    /// The library's function, such as `ibv_destroy_cq`.
    pub(crate) function: &'static str,
    /// The address of the condition variable, in the program.
    pub(crate) condition: usize,
    pub(crate) events: Events,
}

#[derive(Clone, Copy)]
struct Entry {
    cause: Cause,
    condition: usize,
    /// A copy, since the object is dead and will soon have left the graveyard.
    object: Summary,
    thread: Stamp,
    /// What became of the wait's finding, once the wait is overdue.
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

    /// The running thread has destroyed an object, and is about to wait for that object's events.
    #[cold]
    #[inline(never)]
    pub(crate) fn begin(&self, checks: Checks<'_>, object: Handle, wait: LibraryWait) {
        let Some(object) = checks.ledger.summary_of(object) else {
            return;
        };
        let (mut entries, thread) = (self.0.lock(), Os::stamp());
        // Whatever this thread waited for earlier is over.
        for place in entries.iter_mut() {
            let earlier = place.take_if(|entry| entry.thread.task == thread.task);
            checks.end_stuck(earlier.and_then(|entry| entry.finding), true);
        }
        let used = entries.iter().flatten();
        let tenants = used.map(|entry| entry.object.owner.tenant());
        let has_room = has_share(object.owner.tenant(), THREADS, tenants);
        let Some(place) = entries.iter_mut().find(|place| has_room && place.is_none()) else {
            return checks.miss(Mask::NONE, Reason::Waits);
        };
        *place = Some(Entry {
            cause: Cause::Unacknowledged {
                function: wait.function,
                events: wait.events,
                ancestors: ancestors(),
            },
            condition: wait.condition,
            object,
            thread,
            finding: None,
            absences: 0,
        });
    }

    /// Reports the threads that have waited for `patience`. `sleeps_on` says whether the thread with some
    /// id is asleep on the condition variable at some address.
    pub(crate) fn watch(
        &self,
        checks: Checks<'_>,
        patience: Ticks,
        sleeps_on: impl Fn(u32, usize) -> bool,
    ) {
        // Returns a copy of the entry in `place`, if that has to be reported now.
        let examine = |place: &mut Option<Entry>| {
            let entry = place.as_mut()?;
            checks.ledger.update_program(&mut entry.object);
            if entry.finding.is_none() && Os::now().saturating_sub(entry.thread.time) < patience {
                return None;
            }
            if !sleeps_on(entry.thread.task.pid(), entry.condition) {
                entry.absences = entry.absences.saturating_add(1);
                let over = place.take_if(|entry| entry.absences >= ABSENCES);
                checks.end_stuck(over.and_then(|entry| entry.finding), true);
                return None;
            }
            entry.absences = 0;
            let claimant = || Claimant::new(true, entry.object.owner.tenant());
            checks.is_due(entry.finding, claimant).then_some(*entry)
        };
        for index in 0..THREADS {
            let overdue = self.0.lock().get_mut(index).and_then(examine);
            overdue.inspect(|entry| self.report(checks, index, entry));
        }
    }

    /// Makes the finding with the table unlocked. If the wait ends meanwhile, the finding ends at once.
    fn report(&self, checks: Checks<'_>, index: usize, entry: &Entry) {
        let fault = Fault {
            cause: entry.cause,
            stand_in: Some(&entry.object),
            site: entry.object.death_site,
            noticer: Some(&entry.thread),
            is_retry: entry.finding.is_some(),
            ..Fault::default()
        };
        let fate = Some(checks.file(Gatherer::Worker, &fault));
        match self.0.lock().get_mut(index) {
            Some(Some(same)) if same.thread.time == entry.thread.time => same.finding = fate,
            _ => checks.end_stuck(fate, true),
        }
    }
}
