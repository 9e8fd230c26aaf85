// SPDX-License-Identifier: GPL-2.0

//! Calls into a provider that do not return, such as a create whose firmware command hangs.
//!
//! A provider has over a hundred operations, and a probe on each would slow every call. So the watchdog
//! looks instead. Now and then it *searches* the stacks of the blocked threads for a provider's function,
//! and each thread that has one becomes a *suspect*. At each later tick, a suspect is either cleared or
//! shown to be in the same call still:
//!
//! * If the thread has not been on a CPU since the last tick, it is the same call.
//! * Otherwise the provider may be polling, or the thread may be making one short call after another. To
//!   tell which, that one function gets a probe, and the thread's next entry into it clears the suspect.
//!
//! From its second tick on, a suspect has a [`Wait`], and the engine decides when that is `stuck`.

use super::{
    blocked::{
        self,
        Stack,
        LOOKS,
        THREADS_AT_ONCE, //
    },
    Call,
    Observer, //
};
use crate::{
    engine::{
        cause::Blocker,
        object::{
            Handle,
            Identity, //
        },
        symbols::{
            Site,
            SiteId, //
        },
        Category,
        Mask,
        Reason,
        Wait,
        WaitId, //
    },
    os::{
        blocked::Sleep,
        clock,
        error::Result,
        platform::{
            Array,
            Stamp,
            Task,
            Ticks, //
        },
        sync::{
            Mutex,
            MutexClass, //
        },
        task,
        work, //
    },
    rdma::{
        data_path::Added,
        is_rtnl_locked,
        Context,
        Device, //
    }, //
};
use core::sync::atomic::{
    AtomicU32,
    Ordering::Relaxed, //
};

const SUSPECTS: usize = 512;

/// So many searches are made in the time that a wait takes to become `stuck`.
const SEARCHES: u64 = 4;

/// When firmware hangs, every rank of a job waits in the same function. This many are reported.
const WAITS_PER_FUNCTION: usize = 8;

/// A suspect is cleared after so many ticks in a row at which it was running, or its probe was not there.
const UNSURE_TICKS: u8 = 4;

/// So many times in one tick we may pause for a suspect that is not blocked just then.
const PAUSES: usize = 32;

/// A thread that sleeps in one of these waits for memory, and its provider is not to blame.
const WAITS_FOR_MEMORY: [&[u8]; 5] = [
    b"asm_exc_page_fault",
    b"do_mem_abort",
    b"handle_mm_fault",
    b"try_to_free_pages",
    b"try_to_free_mem_cgroup_pages",
];

/// The function of a provider's that a thread is in.
#[derive(Clone, Copy)]
struct Inside {
    /// Where the function starts.
    function: usize,
    /// The core has called it. Otherwise it is the provider's own work, which may loop for ever.
    is_called: bool,
}

#[derive(Clone, Copy)]
struct Suspect {
    /// The thread, and when it was first seen in the call.
    waiter: Stamp,
    inside: Inside,
    switches: usize,
    /// Its mark is set, so the probe would tell of a new call.
    is_marked: bool,
    unsure_ticks: u8,
    wait: Option<WaitId>,
}

struct Suspects {
    all: Array<Option<Suspect>>,
    threads: Array<u32>,
    last_search: Ticks,
    /// The tick before this one made a search.
    has_just_searched: bool,
}

pub(super) struct ProviderCalls {
    suspects: Mutex<Suspects>,
    /// The ids of the suspects that have not entered a probed function since they were marked.
    marks: Array<AtomicU32>,
}

impl ProviderCalls {
    pub(super) fn new() -> Result<Self> {
        let suspects = Suspects {
            all: Array::new(SUSPECTS, || None)?,
            threads: Array::new(THREADS_AT_ONCE, || 0)?,
            last_search: 0,
            has_just_searched: false,
        };
        Ok(Self {
            suspects: Mutex::new(MutexClass::Suspects, suspects)?,
            marks: Array::new(SUSPECTS, AtomicU32::default)?,
        })
    }

    /// Replaces `old` with `new` in the place of a thread's mark. Returns whether `old` was there.
    fn swap_mark(&self, thread: u32, old: u32, new: u32) -> bool {
        let place = self.marks.get(thread as usize % SUSPECTS);
        // Nearly every call is of a thread that has no mark, and must not write to a shared line.
        let place = place.filter(|place| place.load(Relaxed) == old);
        place.is_some_and(|place| place.compare_exchange(old, new, Relaxed, Relaxed).is_ok())
    }
}

/// The running thread begins a new call of a function in which some suspect was seen.
pub(super) fn entered(call: &Call<'_>, (): ()) -> Option<()> {
    let thread = task::thread_id();
    call.calls.swap_mark(thread, thread, 0).then_some(())
}

/// A suspect as it is blocked, if one of a few looks finds it so. Each further look takes one of `pauses`.
fn look_at(thread: u32, pauses: &mut usize) -> Option<(Sleep, Stack)> {
    for look in 0..LOOKS {
        if look > 0 {
            *pauses = pauses.checked_sub(1)?;
            blocked::pause();
        }
        if let Some(sleep) = Sleep::of(thread) {
            let stack = Stack::of(thread);
            if !stack.addresses().is_empty() {
                return Some((sleep, stack));
            }
        }
    }
    None
}

impl Observer {
    /// The outermost function of the provider's call that a stack is in. `None` if there is no such call,
    /// or if the thread waits for something that is not the provider's.
    fn provider_call(&self, thread: u32, stack: &Stack) -> Option<Inside> {
        let of_providers =
            Some(self.providers.among(stack.addresses())).filter(|bits| *bits != 0)?;
        let (symbols, watchdog) = (&self.recorder.symbols, self.recorder.watchdog());
        let mut function = None;
        for ((index, address), site) in (0..).zip(stack.addresses()).zip(stack.sites(self.recorder))
        {
            let site = symbols.site(site);
            let is_named = |test: &dyn Fn(&[u8]) -> bool| symbols.is(site.stem, test);
            if site.is(Site::CORE) {
                return function.map(|function| Inside {
                    function,
                    is_called: true,
                });
            }
            // The mutex may be the network stack's, and whoever holds that is no business of the provider's.
            let waits_for_others = is_named(&|name| {
                WAITS_FOR_MEMORY.contains(&name)
                    || (name.starts_with(b"__mutex_lock") && is_rtnl_locked())
            });
            if waits_for_others && function.is_none() {
                return None;
            }
            if of_providers.wrapping_shr(index) & 1 != 0 {
                // A probe on one of Soft-RoCE's own waits knows more than we could.
                if watchdog.is_watching(Task(thread), |hooked| {
                    is_named(&|name| name == hooked.as_bytes())
                }) {
                    return None;
                }
                function = Some(address.wrapping_sub(site.place as usize));
            }
        }
        function.map(|function| Inside {
            function,
            is_called: false,
        })
    }

    /// The device that a call is for. Its functions keep pointers to that device, or to a context on it,
    /// on the stack. `None` unless all such pointers lead to one device.
    fn device_on_stack(&self, sleep: &Sleep) -> Option<Handle> {
        let recorder = self.recorder;
        let mut devices = sleep.words().filter_map(|word| {
            let key = Device::key_at(match recorder.category(word) {
                Some(Category::Context) => Context::device_at(word)?,
                _ => word,
            });
            recorder.device_at(key).and_then(|_| recorder.handle(key))
        });
        let first = devices.next()?;
        devices.all(|other| other == first).then_some(first)
    }

    /// Returns whether it has found a new suspect.
    fn search(&self, suspects: &mut Suspects) -> bool {
        let (all, mut has_found) = (&mut suspects.all, false);
        let mut examine = |thread: u32| {
            let is_known = |suspect: &Suspect| suspect.waiter.task == Task(thread);
            if all.iter().flatten().any(is_known) {
                return None;
            }
            let switches = Sleep::of(thread)?.switches();
            let inside = self.provider_call(thread, &Stack::of(thread))?;
            // The probe on a destroy knows the object too.
            if self.recorder.watchdog().is_in_provider(Task(thread)) {
                return None;
            }
            let Some(place) = all.iter_mut().find(|place| place.is_none()) else {
                self.recorder
                    .coverage
                    .drops
                    .count(Mask::NONE, Reason::Waits);
                return None;
            };
            *place = Some(Suspect {
                waiter: task::stamp_of(thread)?,
                inside,
                switches,
                is_marked: false,
                unsure_ticks: 0,
                wait: None,
            });
            Some(())
        };
        // A call that this search misses could have the wait behind it blamed on a process.
        let looks = match self.recorder.waits.has_unjudged(0) {
            true => LOOKS,
            false => 1,
        };
        blocked::search(&mut suspects.threads, looks, |thread| {
            has_found |= examine(thread).is_some()
        });
        has_found
    }

    /// Whether a suspect that has been on a CPU since the last tick is still in the same call.
    /// `None` if we cannot tell yet.
    fn is_in_same_call(
        &self,
        suspect: &mut Suspect,
        seen: Option<&(Sleep, Stack)>,
    ) -> Option<bool> {
        let (thread, function) = (suspect.waiter.task.pid(), suspect.inside.function);
        let has_entered = suspect.is_marked && !self.calls.swap_mark(thread, thread, thread);
        if has_entered || !suspect.inside.is_called {
            return Some(false);
        }
        let Some((sleep, stack)) = seen else {
            // Its probe would have told of a new call, so it may still be polling.
            return (!suspect.is_marked).then_some(false);
        };
        suspect.switches = sleep.switches();
        if self
            .provider_call(thread, stack)
            .map(|inside| inside.function)
            != Some(function)
        {
            return Some(false);
        }
        if suspect.is_marked {
            return Some(true);
        }
        if let Added::New = self.data_path.add_slow_call(function) {
            work::request_upkeep();
        }
        let is_probed = self.hooks.try_lock()?.sees_calls_of(function);
        suspect.is_marked = is_probed && self.calls.swap_mark(thread, 0, thread);
        None
    }

    fn begin_wait_of(&self, suspect: &Suspect, (sleep, stack): &(Sleep, Stack)) -> Option<WaitId> {
        let recorder = self.recorder;
        let wait = Wait {
            handle: self.device_on_stack(sleep),
            subject: Identity::of(Category::Device),
            site: Some(stack.site(recorder)).filter(|site| *site != SiteId::NONE)?,
            blocker: Blocker::Provider(recorder.site_at(suspect.inside.function)),
            ..Wait::default()
        };
        recorder.watchdog().begin_wait_of(wait, suspect.waiter)
    }

    /// Clears each suspect, or has its wait go on.
    fn follow(&self, all: &mut [Option<Suspect>], is_recording: bool) {
        let (watchdog, mut pauses) = (self.recorder.watchdog(), PAUSES);
        for index in 0..all.len() {
            let Some(mut suspect) = all.get_mut(index).and_then(Option::take) else {
                continue;
            };
            let (thread, was_marked) = (suspect.waiter.task.pid(), suspect.is_marked);
            let is_peer = |other: &&Suspect| {
                other.wait.is_some() && other.inside.function == suspect.inside.function
            };
            let needs_wait = suspect.wait.is_none()
                && all.iter().flatten().filter(is_peer).count() < WAITS_PER_FUNCTION;
            let has_run =
                Sleep::of(thread).is_none_or(|sleep| sleep.switches() != suspect.switches);
            // On a hung host most suspects never run, and their stacks need no second walk.
            let seen = match is_recording && (has_run || needs_wait) {
                true => look_at(thread, &mut pauses),
                false => None,
            };
            let is_same = match is_recording && has_run {
                true => self.is_in_same_call(&mut suspect, seen.as_ref()),
                false => Some(is_recording),
            };
            suspect.unsure_ticks = is_same.map_or(suspect.unsure_ticks.saturating_add(1), |_| 0);
            if is_same == Some(false) || suspect.unsure_ticks > UNSURE_TICKS {
                self.calls.swap_mark(thread, thread, 0);
                suspect.wait.inspect(|wait| watchdog.end_wait(*wait));
                continue;
            }
            if needs_wait {
                suspect.wait = seen.and_then(|seen| self.begin_wait_of(&suspect, &seen));
            }
            // Until the mark is set, the thread may have made other calls, so that time does not count.
            if let Some(wait) = suspect.wait.filter(|_| is_same.is_none() && !was_marked) {
                watchdog.restart_wait(wait);
            }
            if let Some(place) = all.get_mut(index) {
                *place = Some(suspect);
            }
        }
    }

    /// A tick of the watchdog. Returns false if it has found new suspects. Any wait that is overdue may
    /// then be held up by one of them, and should be judged only at the next tick. May sleep.
    pub(crate) fn follow_provider_calls(&self, patience: Ticks) -> bool {
        let (suspects, now) = (&mut *self.calls.suspects.lock(), clock::now());
        let is_recording = self.follows(Category::Device);
        self.follow(&mut suspects.all, is_recording);
        let is_due = now.saturating_sub(suspects.last_search) >= patience / SEARCHES
            || self.recorder.waits.has_unjudged(patience);
        suspects.has_just_searched = is_recording && is_due && !suspects.has_just_searched;
        if !suspects.has_just_searched {
            return true;
        }
        suspects.last_search = now;
        !self.search(suspects)
    }
}
