// SPDX-License-Identifier: GPL-2.0

//! The watchdog's verdict on the waits that have lasted too long.
//!
//! When firmware hangs, the task that waits for it holds locks, so other teardowns wait too. A removal of
//! the device then looks as if an idle process kept it from ending. So while a call into a provider is
//! pending, no other wait on that device is judged. If the call ends, they are judged as usual. If it
//! becomes overdue, they are reported as being *behind* it, and blame the provider.

use super::{
    Entry,
    Wait,
    Watchdog, //
};
use crate::{
    engine::{
        base::{
            event::UNKNOWN,
            kinds::Category,
            symbols::Name, //
        },
        ledger::object::Owner,
        verdict::{
            filing::Fate,
            finding::{
                Claimant,
                Type, //
            }, //
        }, //
    },
    os::platform::{
        Os,
        Platform,
        Stamp,
        Ticks, //
    }, //
};

/// A wait that has to be reported now.
struct Overdue {
    /// A copy, with what the waits around it add.
    entry: Entry,
    /// Its true count.
    refs: i32,
    /// The task whose call into a provider holds it up, and whether that is surely for the same device.
    behind: Option<(Stamp, bool)>,
}

/// Teardowns nest, but netdevs are waited for side by side.
fn nests(entry: &Entry) -> bool {
    entry.wait.subject.category != Category::Netdev
}

/// The waits that `entry` lies in or has within it, and `entry` itself.
fn of_same_task<'a>(
    entries: &'a [Option<Entry>],
    entry: &'a Entry,
) -> impl Iterator<Item = &'a Entry> + Clone {
    let all = entries.iter().flatten();
    all.filter(|other| other.waiter.task == entry.waiter.task && nests(other) && nests(entry))
}

/// A copy of a wait, in which the waits around it fill in what its own hook could not know.
fn with_surroundings(entries: &[Option<Entry>], entry: &Entry) -> Entry {
    let outer = of_same_task(entries, entry).filter(|other| other.generation < entry.generation);
    let nearest = |has_it: &dyn Fn(&Wait) -> bool| {
        let fitting = outer.clone().filter(|other| has_it(&other.wait));
        fitting
            .max_by_key(|other| other.generation)
            .map(|other| &other.wait)
    };
    let mut copy = *entry;
    let wait = &mut copy.wait;
    let category = wait.subject.category;
    let same_kind = nearest(&|other| other.handle.is_some() && other.subject.category == category);
    wait.handle = wait.handle.or(same_kind.and_then(|other| other.handle));
    // No hook has seen it begin.
    if let Some(around) =
        nearest(&|_| true).filter(|_| wait.function.is_empty() && entry.is_in_provider())
    {
        (wait.function, wait.is_older) = (around.function, around.is_older);
    }
    copy
}

impl Watchdog<'_> {
    /// Reports the waits that have lasted `patience`. `read` gives the true count of one that has
    /// a `count`, or `None` if that shows the wait to be over.
    pub(crate) fn watch(&self, patience: Ticks, read: impl Fn(&Wait) -> Option<i32>) {
        let high = self.waits.0.lock().high;
        for index in 0..high {
            if let Some(overdue) = self.examine(index, patience, &read) {
                self.report(index, &overdue);
            }
        }
    }

    /// Makes the finding with the table unlocked, since its evidence can take long to gather.
    fn report(&self, index: usize, overdue: &Overdue) {
        let (entry, refs) = (&overdue.entry, overdue.refs);
        let wait = &entry.wait;
        let is_guess = overdue.behind.is_some_and(|(_, is_sure)| !is_sure);
        let fate = self
            .checks
            .file_whole(Type::Stuck, wait.handle, wait.site, &|facts| {
                (facts.subject.identity, facts.noticer) = (wait.subject, entry.waiter);
                (facts.waits_in, facts.only) = (wait.function, wait.only);
                (facts.blocker, facts.behind) =
                    (wait.blocker, overdue.behind.map(|(task, _)| task));
                (facts.is_older, facts.partial) = (wait.is_older, wait.is_older || is_guess);
                facts.refs = (refs != UNKNOWN).then_some(refs);
                facts.is_retry = entry.finding.is_some();
            });
        match self.waits.0.lock().entries.get_mut(index) {
            Some(Some(same))
                if (same.generation, same.since) == (entry.generation, entry.since) =>
            {
                (same.finding, same.behind) = (Some(fate), entry.behind);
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

    /// The device of a wait, and that device's driver, as far as they are known.
    fn device_of(&self, wait: &Wait) -> (Name, Option<Name>) {
        let object = wait
            .handle
            .and_then(|handle| self.checks.ledger.index.lock(handle));
        object.map_or((wait.subject.dev, None), |(_, object)| {
            match object.owner() {
                Owner::Module(driver) if object.category == Category::Device => {
                    (object.dev, Some(driver))
                }
                _ => (object.dev, None),
            }
        })
    }

    /// Whether `call` may be for the device of `entry`, and if so, whether it surely is.
    fn may_hold_up(&self, call: &Entry, entry: &Entry) -> Option<bool> {
        let ((ours, driver), (theirs, _)) =
            (self.device_of(&entry.wait), self.device_of(&call.wait));
        if ours != Name::NONE && theirs != Name::NONE {
            return (ours == theirs).then_some(true);
        }
        let provider = self
            .checks
            .ledger
            .symbols
            .site(call.wait.blocker.site())
            .module;
        driver
            .is_none_or(|driver| driver == provider)
            .then_some(false)
    }

    /// The oldest call into a provider that may be holding `entry` up, and whether it surely is for the same
    /// device. A call that began after `entry` became overdue cannot be the cause.
    fn holder_up(
        &self,
        entries: &[Option<Entry>],
        entry: &Entry,
        overdue: Ticks,
    ) -> Option<(Entry, bool)> {
        let calls = entries.iter().flatten().filter(|call| {
            call.is_in_provider()
                && call.waiter.time <= overdue
                && of_same_task(entries, call).all(|other| other.generation <= call.generation)
        });
        let calls = calls.filter_map(|call| Some((call, self.may_hold_up(call, entry)?)));
        calls
            .min_by_key(|(call, _)| call.since)
            .map(|(call, is_sure)| (*call, is_sure))
    }

    /// If the call that a wait was behind has ended, so has that stage of the wait.
    fn review_behind(&self, entries: &mut [Option<Entry>], index: usize) -> Option<()> {
        let behind = entries.get(index)?.as_ref()?.behind?;
        let is_the_call =
            |call: &Entry| (call.waiter.task, call.generation) == behind && call.is_in_provider();
        if !entries.iter().flatten().any(is_the_call) {
            let entry = entries.get_mut(index)?.as_mut()?;
            self.checks.end_stuck(entry.finding.take(), true);
            (entry.since, entry.behind) = (Os::now(), None);
        }
        Some(())
    }

    fn has_room_for(&self, wait: &Wait) -> bool {
        let owner = wait
            .handle
            .and_then(|handle| self.checks.ledger.tenant_of(handle));
        let store = self.checks.findings.lock();
        store
            .place(Type::Stuck, Claimant::new(false, owner))
            .is_some()
    }

    /// The true count of the wait in `place`, if that has lasted `patience` and has to be judged.
    fn count_if_due(
        &self,
        place: &mut Option<Entry>,
        patience: Ticks,
        read: impl Fn(&Wait) -> Option<i32>,
    ) -> Option<i32> {
        let (entry, now) = (
            place.as_mut().filter(|entry| entry.absences == 0)?,
            Os::now(),
        );
        let refs = match entry.wait.count {
            0 => Some(UNKNOWN),
            _ => read(&entry.wait),
        };
        // What others do with the device says nothing of a call into its provider.
        if let Some(refs) = refs.filter(|_| !entry.is_in_provider()) {
            self.note_progress(entry, refs, now);
        }
        // Only the waiter's own word shows that such a wait still goes on.
        let heard = entry.wait.heard.filter(|_| refs.is_some());
        if heard
            .map_or(now, |(time, _)| time)
            .saturating_sub(entry.since)
            < patience
        {
            return None;
        }
        if refs.is_none() {
            let seen = entry.wait.heard.is_none();
            self.close(place, seen);
            return None;
        }
        let is_news = |fate| fate == Fate::NoRoom && self.has_room_for(&entry.wait);
        refs.filter(|_| entry.finding.is_none_or(is_news))
    }

    /// The wait at `index`, if it has to be reported now.
    fn examine(
        &self,
        index: usize,
        patience: Ticks,
        read: impl Fn(&Wait) -> Option<i32>,
    ) -> Option<Overdue> {
        let mut table = self.waits.0.lock();
        let entries = table.used();
        self.review_behind(entries, index);
        let refs = self.count_if_due(entries.get_mut(index)?, patience, read)?;
        let (mut entry, now) = (
            with_surroundings(entries, entries.get(index)?.as_ref()?),
            Os::now(),
        );

        // One task gets one finding, for the wait that it is really in. An inner wait that began just
        // after this one is about to be overdue too.
        let is_inner_and_old = |other: &Entry| {
            other.generation > entry.generation
                && now.saturating_sub(other.waiter.time) >= patience / 2
        };
        if of_same_task(entries, &entry).any(is_inner_and_old) {
            entries.get_mut(index)?.as_mut()?.since = now;
            return None;
        }

        let overdue = entry
            .deferred
            .filter(|time| *time > entry.since)
            .unwrap_or(now);
        let call = (!entry.is_in_provider()).then(|| self.holder_up(entries, &entry, overdue));
        let mut behind = None;
        if let Some((call, is_sure)) = call.flatten() {
            if now.saturating_sub(call.since) < patience {
                entries.get_mut(index)?.as_mut()?.deferred = Some(overdue);
                return None;
            }
            entry.wait.blocker = call.wait.blocker;
            entry.behind = Some((call.waiter.task, call.generation));
            behind = Some((call.waiter, is_sure));
        }
        Some(Overdue {
            entry,
            refs,
            behind,
        })
    }
}
