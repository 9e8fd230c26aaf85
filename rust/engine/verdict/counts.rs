// SPDX-License-Identifier: GPL-2.0

//! The checks on tracked counts: a put too many, a task that sleeps on a count, and a leak at an unload.
//!
//! We have not been told what such a count is, so each check first makes sure that it is the module's own.
//! Its value must be what the events that we saw have left, and the same must have held for its family.

use super::{
    prelude::*,
    waits::Wait, //
};
use crate::engine::ledger::{
    families::Point,
    tally::Tally, //
};

/// A live tracked count that a finding can rest on.
pub(super) struct Trusted<'a> {
    pub(super) handle: Handle,
    value: i32,
    pub(super) family: &'a Point,
}

/// The latest put that one task has made on any live tracked count.
#[derive(Clone, Copy, Default)]
pub(crate) struct LastPut {
    pub(crate) task: Task,
    /// The address of the count, or zero if there is no such put.
    pub(crate) key: usize,
    pub(crate) path: SiteId,
    time: Ticks,
}

impl LastPut {
    pub(crate) fn of(task: Task) -> Self {
        Self {
            task,
            ..Self::default()
        }
    }
}

impl<'a> Checks<'a> {
    /// The caller holds no lock.
    pub(super) fn trusted(&self, key: usize) -> Option<Trusted<'a>> {
        let (handle, value) = self.ledger.verify(key)?;
        let family = self.ledger.family_of(&self.ledger.index.lock(handle)?.1)?;
        family.is_trusted().then_some(Trusted {
            handle,
            value,
            family,
        })
    }

    /// The kernel is about to warn that the `refcount_t` at `key` has gone wrong, at the call path `path`.
    #[cold]
    pub(crate) fn refcount_warning(&self, key: usize, cause: Cause, mut path: SiteId) {
        let (ledger, symbols) = (self.ledger, &self.ledger.symbols);
        let Some((index, object)) = ledger.lock(key) else {
            return self.untracked_warning(cause, path);
        };
        if let Some(died) = object
            .died()
            .filter(|_| object.count == Count::Tracked && !object.is(Object::FAULTED))
        {
            let was_in_life =
                |put: &&Tally| !put.key.is_get() && put.total > u64::from(put.last > died);
            for put in object.tallies.iter().filter(was_in_life) {
                symbols.retract_good_life(put.key.site());
            }
            // The instruction itself says more than the call that warns of it.
            path = object
                .tallies
                .iter()
                .max_by_key(|tally| tally.last)
                .map_or(path, |last| last.key.site());
        }
        let subject = object.handle(index);
        drop(object);
        self.wrong_count(subject, cause, path, UNKNOWN);
    }

    #[inline(never)]
    fn untracked_warning(&self, cause: Cause, site: SiteId) {
        let stand_in = Summary {
            identity: Identity {
                name: self.ledger.name(b"refcount"),
                ..Identity::of(Category::Driver)
            },
            owner: Owner::Module(self.ledger.symbols.site(site).module),
            tracked: true,
            ..Summary::default()
        };
        let fault = Fault {
            cause,
            site,
            stand_in: Some(&stand_in),
            ..Fault::default()
        };
        self.file(Gatherer::Hook, &fault);
    }

    /// Fills in the last put of each of these tasks. May sleep.
    pub(crate) fn find_last_puts(&self, puts: &mut [LastPut]) {
        for (_, slot) in self.ledger.slots() {
            let object = slot.object.lock();
            let tallies = object
                .tallies
                .iter()
                .take_while(|_| object.tracking().is_some());
            for tally in tallies.filter(|tally| !tally.key.is_get()) {
                let is_later = |put: &&mut LastPut| put.task == tally.task && put.time < tally.last;
                if let Some(put) = puts.iter_mut().find(is_later) {
                    (put.key, put.path, put.time) = (slot.key(), tally.key.site(), tally.last);
                }
            }
        }
    }

    /// Whether `put` has only dropped a reference that its task took within the same `function`. Such a task
    /// has used the count, and is not waiting for it.
    pub(crate) fn is_paired(&self, put: &LastPut, function: Name) -> bool {
        let Some((_, object)) = self.ledger.lock(put.key) else {
            return false;
        };
        let symbols = &self.ledger.symbols;
        let is_within = |get: &&Tally| {
            let mut frames = symbols.callers(get.key.site(), symbols.site(get.key.site()).stack);
            get.task == put.task && frames.any(|(_, frame)| frame.stem == function)
        };
        let mut puts = object.tallies.iter().filter(|tally| !tally.key.is_get());
        let partner = puts
            .find(|tally| tally.key.site() == put.path)
            .map(Tally::partner);
        let is_paired = object
            .tallies
            .iter()
            .filter(is_within)
            .any(|get| Some(get.key) == partner);
        is_paired
    }

    /// The wait of a task that sleeps on the count at `key`, after dropping its first reference at `put`.
    pub(crate) fn wait_on_count(&self, key: usize, put: SiteId) -> Option<Wait> {
        let count = self.trusted(key)?.handle;
        Some(Wait {
            handle: Some(count),
            subject: Identity::of(Category::Driver),
            count: key,
            awaited: Some(Awaited { count, put }),
            ..Wait::default()
        })
    }

    /// When a live tracked count last had a get or a put.
    pub(crate) fn last_change(&self, count: Handle) -> Option<Ticks> {
        let (_, object) = self
            .ledger
            .index
            .lock(count)
            .filter(|(_, object)| object.is_live())?;
        let latest = object.tallies.iter().map(|tally| tally.last).max();
        latest
    }

    /// The call path that keeps a count which should have ended. The first reference does not count: a count
    /// that has only that left looks just like an object that is alive and well.
    pub(super) fn keeper_of(
        &self,
        count: &Trusted<'_>,
        worksheet: &mut Worksheet,
    ) -> Option<Claim> {
        worksheet.load(self.ledger, &self.ledger.index.lock(count.handle)?.1);
        let question = Question {
            is_ending: true,
            refs: Some(count.value),
            ..Question::default()
        };
        worksheet.blame(&self.ledger.symbols, &Children::default, question);
        worksheet.next_claim().filter(|claim| !claim.is_first)
    }

    /// Whether a count that is still held must be the own of the module that has unloaded.
    fn is_left_by(&self, count: &Trusted<'_>, module: Name, is_static: bool) -> bool {
        let Some((_, object)) = self.ledger.index.lock(count.handle) else {
            return false;
        };
        let (firsts, mut events) = (object.tallies.iter(), object.tallies.iter());
        let is_first = |tally: &Tally| tally.key.site() == SiteId::NONE;
        let has_risen = firsts
            .filter(|tally| is_first(tally))
            .all(|first| first.total < count.value as u64);
        let is_shared = events.any(|tally| {
            !is_first(tally) && self.ledger.symbols.site(tally.key.site()).module != module
        });
        // A module can hand a reference to another subsystem, but it does not end that subsystem's counts.
        !is_shared
            && (count.family.lives() > 0 || (has_risen && (is_static || count.family.has_put())))
    }

    /// A module has run its exit function. Reports the counts that it leaves held. May sleep.
    pub(super) fn check_counts_at_unload(
        &self,
        module: Name,
        worksheet: &mut Worksheet,
        is_static: &dyn Fn(usize) -> bool,
    ) {
        if !self
            .ledger
            .families
            .active()
            .any(|(_, family)| family.module() == module)
        {
            return;
        }
        for key in self
            .ledger
            .tracked_keys(|object| object.owner() == Owner::Module(module))
        {
            let count = self
                .trusted(key)
                .filter(|count| self.is_left_by(count, module, is_static(key)));
            if let Some(count) = count.filter(|count| self.keeper_of(count, worksheet).is_some()) {
                self.report_unload(count.handle, module);
            }
        }
    }
}
