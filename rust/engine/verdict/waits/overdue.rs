// SPDX-License-Identifier: GPL-2.0

//! Decides which waits have lasted too long, and reports them.
//!
//! When firmware hangs, the task that waits for the firmware holds locks, so other teardowns wait too. A
//! removal of the device then looks as if an idle process kept it from ending. So while a call into a
//! provider is pending, no other wait on that device is judged. If the call ends, the other waits are
//! judged as usual. If the call becomes overdue, they are reported as *behind* it, and blame the provider.

use super::*;

/// A wait that has to be reported now.
struct Overdue {
    /// A copy of the wait's entry, completed by the waits around it.
    entry: Entry,
    /// The object's true count.
    refs: Option<i32>,
    /// The task whose call into a provider holds the wait up, and whether that call is surely for the same device.
    behind: Option<(Stamp, bool)>,
}

/// The waits that `entry` is inside of or has inside it, and `entry` itself.
fn nested<'a>(
    entries: &'a [Option<Entry>],
    entry: &'a Entry,
) -> impl Iterator<Item = &'a Entry> + Clone {
    let nests = |entry: &Entry| !entry.wait.subject.category.is(Trait::WaitedTogether);
    let all = entries.iter().flatten();
    all.filter(move |other| other.waiter.task == entry.waiter.task && nests(other) && nests(entry))
}

fn provider_calls(entries: &[Option<Entry>]) -> impl Iterator<Item = &Entry> {
    let all = entries.iter().flatten();
    all.filter(|entry| entry.is_in_provider())
}

/// A copy of a wait, in which the waits around it fill in what its own hook could not know.
fn with_surroundings(entries: &[Option<Entry>], entry: &Entry) -> Entry {
    let outer = nested(entries, entry).filter(|other| other.generation < entry.generation);
    let (mut copy, category) = (*entry, entry.wait.subject.category);
    // A sleep on a count is how the teardown around it waits, and the finding is about that teardown.
    let around = outer.clone().max_by_key(|other| other.generation);
    if let Some(around) = around.filter(|_| entry.wait.awaited.is_some()) {
        let around = with_surroundings(entries, around);
        (copy.wait, copy.waiter) = (around.wait, around.waiter);
        copy.wait.awaited = entry.wait.awaited;
        return copy;
    }
    let wait = &mut copy.wait;
    wait.awaited = wait
        .awaited
        .or(outer.clone().find_map(|other| other.wait.awaited));
    let same_kind = outer
        .clone()
        .filter(|other| other.wait.subject.category == category);
    let handles = same_kind.filter_map(|other| Some((other.generation, other.wait.handle?)));
    let nearest = handles.max_by_key(|(generation, _)| *generation);
    wait.handle = wait.handle.or(nearest.map(|(_, handle)| handle));
    // A call into a provider that was found on a task's stack has no function that a hook has named.
    if wait.function.is_empty() && entry.is_in_provider() {
        if let Some(around) = around {
            (wait.function, wait.is_older) = (around.wait.function, around.wait.is_older);
        }
    }
    copy
}

impl Watchdog<'_> {
    /// Reports the waits that have lasted `patience`. `read` gives the true count of a wait that has a
    /// `count`, or `None` if the count shows that the wait is over. It sees a brief wait only
    /// after [`Self::take_in_all`].
    #[inline(never)]
    pub(crate) fn watch(&self, patience: Ticks, read: impl Fn(&Wait) -> Option<i32>) {
        let high = self.waits.lock().high;
        for index in 0..high {
            if let Some(overdue) = self.examine(index, patience, &read) {
                self.report(index, &overdue);
            }
        }
    }

    /// Makes the finding with the table unlocked, since the evidence can take long to gather. If the wait
    /// ends or moves on meanwhile, the finding is resolved at once.
    fn report(&self, index: usize, overdue: &Overdue) {
        let (entry, wait) = (&overdue.entry, &overdue.entry.wait);
        let stand_in = Summary {
            identity: wait.subject,
            ..Summary::default()
        };
        let awaited = wait
            .awaited
            .filter(|_| overdue.behind.is_none() && !self.has_awaited_child(wait));
        // The count that was read is the awaited one's, which need not be the subject's.
        let is_subjects = entry
            .wait
            .awaited
            .is_none_or(|awaited| Some(awaited.count) == wait.handle);
        let fault = Fault {
            cause: Cause::Stuck(Hang {
                function: wait.function,
                blocker: wait.blocker,
                behind: overdue.behind.map(|(task, _)| task),
                is_older: wait.is_older,
                only: wait.only.filter(|_| awaited.is_none()),
                awaited,
            }),
            subject: wait.handle,
            stand_in: Some(&stand_in),
            refs: overdue.refs.filter(|_| is_subjects),
            site: wait.site,
            noticer: Some(&entry.waiter),
            time: None,
            is_partial: wait.is_older || overdue.behind.is_some_and(|(_, is_sure)| !is_sure),
            is_retry: entry.finding.is_some(),
        };
        let (fate, generation) = (self.checks.file(Gatherer::Worker, &fault), entry.generation);
        match self
            .waits
            .lock()
            .place(WaitId::new(index as u32, generation))
        {
            Some(Some(same)) if same.since == entry.since => {
                (same.finding, same.behind) = (Some(fate), entry.behind)
            }
            _ => self.checks.end_stuck(Some(fate), true),
        }
    }

    /// Whether a wait for children of one category still has any. Each rightly holds the count that the task
    /// sleeps on, and says more than that count's call paths do.
    fn has_awaited_child(&self, wait: &Wait) -> bool {
        let Some((kind, subject)) = wait.only.zip(wait.handle) else {
            return false;
        };
        self.checks
            .ledger
            .walk(subject)
            .map_or(true, |mut children| {
                children.may_sleep = true;
                children
                    .find(|_, slot| (slot.object.lock().category == kind).then_some(()))
                    .is_some()
            })
    }

    /// A teardown that is slow, but whose object has fewer holders than ever, is not stuck.
    fn note_progress(&self, entry: &mut Entry, refs: i32, now: Ticks) {
        let (ledger, graph) = (self.checks.ledger, self.checks.ledger.graph());
        let lock = || ledger.index.lock(entry.wait.handle?);
        let children = lock().map_or(0, |(slot, _)| ledger.edges.children(&graph, slot).count);
        let holders = i64::from(children).saturating_add(refs.max(0).into());
        if entry.finding.is_none() && entry.fewest.is_some_and(|fewest| holders < fewest) {
            entry.since = now;
        }
        entry.fewest = Some(entry.fewest.unwrap_or(holders).min(holders));
    }

    /// The device of a wait, as far as that is known. If the wait is for the device itself, also its driver.
    fn device_of(&self, wait: &Wait) -> (Name, Option<Owner<u32>>) {
        let index = &self.checks.ledger.index;
        match wait.handle.and_then(|handle| index.lock(handle)) {
            Some((_, object)) if object.category == Category::Device => {
                (object.dev, Some(object.owner()))
            }
            Some((_, object)) => (object.dev, None),
            None => (wait.subject.dev, None),
        }
    }

    /// `None` if `call` is not for the device of `entry`. Otherwise, whether it surely is.
    fn may_hold_up(&self, call: &Entry, entry: &Entry) -> Option<bool> {
        let (ours, driver) = self.device_of(&entry.wait);
        let (theirs, _) = self.device_of(&call.wait);
        if ours != Name::NONE && theirs != Name::NONE {
            return (ours == theirs).then_some(true);
        }
        let function = self.checks.ledger.symbols.site(call.wait.blocker.site());
        let provider = Owner::Module(function.module);
        (driver.unwrap_or(provider) == provider).then_some(false)
    }

    /// The oldest call into a provider that may be holding `entry` up, and whether that call is surely for
    /// the same device. A call that began after `entry` became `overdue` cannot be the cause.
    fn holder_up<'a>(
        &self,
        entries: &'a [Option<Entry>],
        entry: &Entry,
        overdue: Ticks,
    ) -> Option<(&'a Entry, bool)> {
        let is_innermost =
            |call| nested(entries, call).all(|other| other.generation <= call.generation);
        let calls = provider_calls(entries);
        let calls = calls.filter(|call| call.waiter.time <= overdue && is_innermost(call));
        let calls = calls.filter_map(|call| Some((call, self.may_hold_up(call, entry)?)));
        calls.min_by_key(|(call, _)| call.since)
    }

    /// If the call that the wait at `index` was behind has ended, the wait's finding is resolved, and the
    /// watchdog's patience with the wait starts again.
    fn review_behind(&self, entries: &mut [Option<Entry>], index: usize) {
        let mut calls = provider_calls(entries).map(|call| (call.waiter.task, call.generation));
        let behind = entries.get(index).and_then(|place| place.as_ref()?.behind);
        let has_ended = behind.is_some_and(move |behind| calls.all(|call| call != behind));
        if let Some(Some(entry)) = entries.get_mut(index).filter(|_| has_ended) {
            self.checks.end_stuck(entry.finding.take(), true);
            (entry.since, entry.behind) = (Os::now(), None);
        }
    }

    /// The true count of the wait in `place`, if that wait has lasted `patience` and has to be judged.
    fn count_if_due(
        &self,
        place: &mut Option<Entry>,
        patience: Ticks,
        read: impl Fn(&Wait) -> Option<i32>,
    ) -> Option<i32> {
        let entry = place.as_mut().filter(|entry| entry.absences == 0)?;
        let (refs, now) = match entry.wait.count {
            0 => (Some(UNKNOWN), Os::now()),
            _ => (read(&entry.wait), Os::now()),
        };
        // What others do with the device says nothing about a call into its provider.
        if let Some(refs) = refs.filter(|_| !entry.is_in_provider()) {
            self.note_progress(entry, refs, now);
        }
        // A wait that we only hear of has lasted until the waiter last spoke, and perhaps no longer.
        let heard = entry.wait.heard;
        let lasted_until = heard
            .filter(|_| refs.is_some())
            .map_or(now, |(time, _)| time);
        if lasted_until.saturating_sub(entry.since) < patience {
            return None;
        }
        if refs.is_none() {
            self.close(place, heard.is_none());
            return None;
        }
        let owner = || self.checks.ledger.tenant_of(entry.wait.handle?);
        let claimant = || Claimant::new(false, owner());
        refs.filter(|_| self.checks.is_due(entry.finding, claimant))
    }

    /// The wait at `index`, if it has to be reported now.
    fn examine(
        &self,
        index: usize,
        patience: Ticks,
        read: impl Fn(&Wait) -> Option<i32>,
    ) -> Option<Overdue> {
        // It would otherwise be done under the table's lock, with interrupts off throughout.
        self.checks.ledger.settle_all();
        let mut table = self.waits.lock();
        let entries = table.places();
        self.review_behind(entries, index);
        let refs = self.count_if_due(entries.get_mut(index)?, patience, read)?;
        let mut entry = with_surroundings(entries, entries.get(index)?.as_ref()?);
        let now = Os::now();

        // One task gets one finding, for its innermost wait. An inner wait that began soon after this
        // one is about to be overdue too, so this one stands back. So it does for a sleep on a count, which
        // is only ever noticed late.
        let is_inner_and_old = |other: &Entry| {
            let is_old = now.saturating_sub(other.waiter.time) >= patience / 2;
            other.generation > entry.generation && (is_old || other.wait.awaited.is_some())
        };
        if nested(entries, &entry).any(is_inner_and_old) {
            entries.get_mut(index)?.as_mut()?.since = now;
            return None;
        }

        let deferred = entry.deferred.filter(|time| *time > entry.since);
        let overdue = deferred.unwrap_or(now);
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
        let refs = (refs != UNKNOWN).then_some(refs);
        Some(Overdue {
            entry,
            refs,
            behind,
        })
    }
}
