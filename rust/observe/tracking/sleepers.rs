// SPDX-License-Identifier: GPL-2.0

//! Finds the tasks that sleep until a tracked count has been let go.
//!
//! No hook tells of such a sleep, since it can be in any function. So the watchdog searches the blocked
//! threads for those that sleep in a tracked module. The module's code then shows which count a *sleeper*
//! waits for, in one of two ways:
//!
//! * Its last put is followed at once by the sleep, as in `kref_put(); wait_for_completion();`.
//! * It sleeps in a loop that reads the count, as in `wait_event(refcount_read() == 1)`.
//!
//! From then on the sleeper has a [`Wait`], and the engine decides when that is `stuck`.

use super::super::{
    blocked::{
        self,
        Stack,
        THREADS_AT_ONCE, //
    },
    Observer, //
};
use crate::{
    engine::{
        object::Handle,
        scan::{
            Code,
            Memory, //
        },
        symbols::{
            Name,
            Site,
            SiteId, //
        },
        LastPut,
        Mask,
        Reason,
        Wait,
        WaitId, //
    },
    os::{
        blocked::Sleep,
        clock,
        error::Result,
        memory,
        platform::{
            Array,
            Os,
            Platform,
            Stamp,
            Task,
            Ticks, //
        },
        task, //
    }, //
};

const SLEEPERS: usize = 256;

/// So many searches are made in the time that a wait takes to become `stuck`.
const SEARCHES: u64 = 4;

/// A sleep is over once its thread has been elsewhere at this many ticks in a row. At a single tick, a
/// thread that polls may only be on a CPU.
const ABSENCES: u8 = 3;

/// The put may be in the function that sleeps, or in one of so many callers of that function.
const CALLERS: usize = 2;

/// How the names of the functions begin in which a task waits for a count. Those for locks, for I/O and for
/// work items are not among them.
const SLEEPS: [&[u8]; 6] = [
    b"__wait_for_common",
    b"msleep",
    b"schedule",
    b"usleep_range",
    b"wait_for_common",
    b"wait_for_completion",
];

#[derive(Clone, Copy)]
enum State {
    /// One search has seen it. Most sleeps are over before the next.
    New,
    /// It has been seen again, and its count is about to be looked for.
    Lasting,
    Unrelated,
    Waiting(WaitId, Handle),
}

#[derive(Clone, Copy)]
struct Sleeper {
    /// The thread, and when it was first seen asleep.
    waiter: Stamp,
    /// Where the module's code goes on after the sleep.
    resume: usize,
    switches: usize,
    absences: u8,
    state: State,
}

pub(in super::super) struct Sleepers {
    all: Array<Option<Sleeper>>,
    threads: Array<u32>,
    puts: Array<LastPut>,
    last_search: Ticks,
    last_tick: Ticks,
}

impl Sleepers {
    pub(in super::super) fn new() -> Result<Self> {
        Ok(Self {
            all: Array::new(SLEEPERS, || None)?,
            threads: Array::new(THREADS_AT_ONCE, || 0)?,
            puts: Array::new(SLEEPERS, LastPut::default)?,
            last_search: 0,
            last_tick: 0,
        })
    }
}

/// The code of the function that has the return `address`, whose site is `site`.
fn function_of(address: usize, site: &Site) -> Code<'static> {
    let start = address.wrapping_sub(site.place as usize);
    Code {
        range: start..start.saturating_add(site.size as usize),
        read: &memory::peek_into,
    }
}

impl Observer {
    /// Where a thread goes on, if a tracked module has put it to sleep.
    fn resume_of(&self, stack: &Stack, is_tracked: impl Fn(usize) -> bool) -> Option<usize> {
        let mut calls = stack
            .addresses()
            .iter()
            .zip(stack.addresses().iter().skip(1));
        let (callee, resume) = calls.find(|(_, caller)| is_tracked(**caller))?;
        let is_sleep = |name: &[u8]| SLEEPS.iter().any(|start| name.starts_with(start));
        Os::with_symbol(*callee, |symbol| {
            symbol.module.is_empty() && is_sleep(symbol.function)
        })?
        .then_some(*resume)
    }

    /// If the code goes from the put at `path` straight to the sleep: the function in which it does.
    fn leads_to_sleep(&self, path: SiteId, stack: &Stack, resume: usize) -> Option<Name> {
        let symbols = &self.recorder.symbols;
        let frames = stack
            .addresses()
            .iter()
            .skip_while(|address| **address != resume);
        let (depth, sleeps_at, sleep, (inside, put)) = frames
            .take(CALLERS + 1)
            .enumerate()
            .find_map(|(depth, address)| {
                let sleep = symbols.site(self.recorder.site_at(*address));
                let mut frames = symbols
                    .callers(path, symbols.site(path).stack)
                    .map(|(_, frame)| frame)
                    .enumerate();
                let put = frames.find(|(_, put)| {
                    (put.module, put.function) == (sleep.module, sleep.function)
                })?;
                Some((depth, *address, sleep, put))
            })?;
        let code = function_of(sleeps_at, &sleep);
        // A trap's own frame is one byte into its instruction.
        let from =
            (code.range.start.wrapping_add(put.place as usize)).wrapping_sub((inside == 0).into());
        if put.place != sleep.place {
            return code.leads_to(from, sleeps_at).then_some(sleep.stem);
        }
        // The function that has made the put has gone to sleep by a tail call.
        let mut frames = symbols.callers(path, symbols.site(path).stack);
        let callee = frames.nth(inside.checked_sub(1).filter(|_| depth == 0)?)?;
        Some(callee.1.stem)
    }

    /// The wait of a thread that sleeps in a loop which reads a tracked count. The pointer to that count is in a
    /// register, which some function has saved on the thread's stack.
    fn polling_wait(&self, sleep: &Sleep, resume: usize) -> Option<Wait> {
        let (recorder, mut wait) = (self.recorder, None);
        let code = function_of(resume, &recorder.symbols.site(recorder.site_at(resume)));
        code.polled(resume, |memory, next| {
            let has_register = memory.base < Memory::NONE;
            let bases = sleep
                .words()
                .take(if has_register { usize::MAX } else { 1 });
            let mut keys = bases.map(|base| memory.address(next, |_| base));
            if memory.index == Memory::NONE && wait.is_none() {
                wait = keys.find_map(|key| recorder.checks().wait_on_count(key, SiteId::NONE));
            }
        });
        wait
    }

    /// Begins the wait of a sleeper, if it sleeps on a count. `put` is its last.
    fn begin_sleep(&self, sleeper: &Sleeper, put: &LastPut) -> Option<State> {
        let (recorder, thread) = (self.recorder, sleeper.waiter.task.pid());
        let (checks, watchdog) = (recorder.checks(), recorder.watchdog());
        // A thread that polls may be on a CPU just now. It is looked at again.
        let (sleep, stack) = (Sleep::of(thread), Stack::of(thread));
        let Some(sleep) = sleep.filter(|_| stack.addresses().contains(&sleeper.resume)) else {
            return Some(State::Lasting);
        };
        let function =
            (put.key != 0).then(|| self.leads_to_sleep(put.path, &stack, sleeper.resume));
        let after_put = function
            .flatten()
            .filter(|function| !checks.is_paired(put, *function));
        let wait = after_put.and_then(|_| checks.wait_on_count(put.key, put.path));
        let wait = wait.or_else(|| self.polling_wait(&sleep, sleeper.resume));
        // One task gets one finding.
        let wait = wait.filter(|_| !watchdog.is_reported(sleeper.waiter.task))?;
        let id = watchdog.begin_wait_of(
            Wait {
                site: stack.site(recorder),
                ..wait
            },
            sleeper.waiter,
        )?;
        Some(State::Waiting(id, wait.handle?))
    }

    /// Returns false if the sleep is over.
    fn goes_on(&self, sleeper: &mut Sleeper, last_tick: Ticks) -> bool {
        let (recorder, thread) = (self.recorder, sleeper.waiter.task.pid());
        let switches = Sleep::of(thread).map(|sleep| sleep.switches());
        let has_run = switches != Some(sleeper.switches);
        let is_there = !has_run || Stack::of(thread).addresses().contains(&sleeper.resume);
        sleeper.absences = if is_there {
            0
        } else {
            sleeper.absences.saturating_add(1)
        };
        sleeper.switches = switches.filter(|_| is_there).unwrap_or(sleeper.switches);
        let is_same = match sleeper.state {
            State::New | State::Lasting => true,
            // It may be in another sleep at the same place by now.
            State::Unrelated => !has_run,
            State::Waiting(wait, count) => {
                let changed = recorder.checks().last_change(count);
                // A thread that runs while its count moves may have been in many short waits.
                if !is_there || (has_run && changed > Some(last_tick)) {
                    recorder.watchdog().restart_wait(wait);
                }
                changed.is_some()
            }
        };
        is_same && sleeper.absences < ABSENCES
    }

    /// Adds the threads that have gone to sleep since the last search, in this `state`.
    fn search_sleepers(&self, sleepers: &mut Sleepers, state: State) -> Option<()> {
        let (all, tracking) = (&mut sleepers.all, self.tracking.try_lock()?);
        let mut examine = |thread: u32| {
            let known = all
                .iter_mut()
                .flatten()
                .find(|sleeper| sleeper.waiter.task == Task(thread));
            if let Some(known) = known {
                return matches!(known.state, State::New).then(|| known.state = State::Lasting);
            }
            let switches = Sleep::of(thread)?.switches();
            let resume = self.resume_of(&Stack::of(thread), |address| tracking.follows(address))?;
            let Some(place) = all.iter_mut().find(|place| place.is_none()) else {
                self.recorder
                    .coverage
                    .drops
                    .count(Mask::NONE, Reason::Waits);
                return None;
            };
            *place = Some(Sleeper {
                waiter: task::stamp_of(thread)?,
                resume,
                switches,
                absences: 0,
                state,
            });
            Some(())
        };
        blocked::search(&mut sleepers.threads, 1, |thread| _ = examine(thread));
        Some(())
    }

    /// A tick of the watchdog. May sleep.
    #[inline(never)]
    pub(crate) fn follow_sleepers(&self, patience: Ticks) {
        let (recorder, sleepers, now) = (self.recorder, &mut *self.sleepers.lock(), clock::now());
        let last_tick = core::mem::replace(&mut sleepers.last_tick, now);
        for place in sleepers.all.iter_mut() {
            let over = place.take_if(|sleeper| !self.goes_on(sleeper, last_tick));
            if let Some(State::Waiting(wait, _)) = over.map(|sleeper| sleeper.state) {
                recorder.watchdog().end_wait(wait);
            }
        }

        // A teardown that is about to be reported cannot wait for a second search.
        let is_urgent = recorder.waits.has_unjudged(patience);
        let is_due = is_urgent || now.saturating_sub(sleepers.last_search) >= patience / SEARCHES;
        if is_due && recorder.families.active().next().is_some() {
            sleepers.last_search = now;
            self.search_sleepers(
                sleepers,
                if is_urgent {
                    State::Lasting
                } else {
                    State::New
                },
            );
        }

        let is_lasting = |sleeper: &&mut Sleeper| matches!(sleeper.state, State::Lasting);
        let lasting = sleepers.all.iter_mut().flatten().filter(is_lasting);
        let tasks = lasting.zip(sleepers.puts.iter_mut());
        let len = tasks
            .map(|(sleeper, put)| *put = LastPut::of(sleeper.waiter.task))
            .count();
        if let Some(puts @ [_, ..]) = sleepers.puts.get_mut(..len) {
            recorder.checks().find_last_puts(puts);
            for (sleeper, put) in sleepers
                .all
                .iter_mut()
                .flatten()
                .filter(is_lasting)
                .zip(puts)
            {
                sleeper.state = self.begin_sleep(sleeper, put).unwrap_or(State::Unrelated);
            }
        }
    }
}
