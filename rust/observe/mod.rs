// SPDX-License-Identifier: GPL-2.0

//! Probes on the unmodified RDMA stack: which functions are hooked, and the event that each makes.

mod blocked;
mod call;
mod cm;
mod commands;
mod destroys;
mod device;
mod events;
mod failures;
mod gid;
mod hook_means;
mod hook_state;
mod hooks;
mod loans;
mod mad;
mod mcast;
mod netdev;
mod notes;
mod older_waits;
mod owners;
mod programs;
mod provider_calls;
mod regions;
mod resources;
mod restrack;
mod rxe;
mod self_test;
mod stale;
mod topics;
mod tracking;
mod traffic;
mod untracked;
mod unwatched;
mod uses;
mod vendor;
mod verb;
mod waits;

use crate::{
    engine::{
        object::Handle,
        Category,
        Mask,
        Reason,
        Recorder,
        Scope, //
    },
    os::{
        error::Result,
        hook,
        platform::Boxed,
        sync::{
            Mutex,
            MutexClass, //
        }, //
    },
    rdma::{
        data_path::Targets,
        for_each_device,
        Clients,
        Providers, //
    }, //
};
use core::sync::atomic::AtomicU8;
use hooks::Hooks;
use notes::Notes;
use provider_calls::ProviderCalls;
use tracking::{
    Sleepers,
    Tracking, //
};

pub(crate) use crate::rdma::library::sleeps_on as waits_for_events;
pub(crate) use device::LiveDevices;
pub(crate) use owners::describe as describe_process;
pub(crate) use tracking::Choice;
pub(crate) use waits::awaited_count;

/// Every category that probes can see.
const PROBED: Mask = Mask::ALL.without(Mask::of(&[Category::Driver]));

type Call<'a> = hook::Call<'a, Observer>;
type Glimpse<'a> = hook::Glimpse<'a, Observer>;
type Probe = hook::Probe<Observer>;

/// A probe, and what it is for.
struct Hook {
    probe: Probe,
    /// The probe is attached while any of these categories is wanted.
    serves: Mask,
    /// The feature that is lost on a kernel without the hooked function. `None` if the categories
    /// themselves are lost.
    adds: Option<&'static str>,
    /// Whether this kernel has any use for the probe.
    applies: fn() -> bool,
    /// If the probe fails to attach or misses a call, its categories cannot be trusted.
    is_vital: bool,
}

impl Hook {
    /// A hook without which its categories would give wrong answers. If it is missing, they are
    /// switched off.
    const fn required(serves: &[Category], probe: Probe) -> Self {
        Self {
            probe,
            serves: Mask::of(serves),
            adds: None,
            applies: || true,
            is_vital: true,
        }
    }

    const fn optional(serves: &[Category], adds: &'static str, probe: Probe) -> Self {
        Self {
            adds: Some(adds),
            ..Self::required(serves, probe)
        }
    }

    /// A hook that sees no birth, death, get or put. If it is missing, only the feature that it `adds`
    /// is lost.
    const fn detail(serves: &[Category], adds: &'static str, probe: Probe) -> Self {
        Self {
            is_vital: false,
            ..Self::optional(serves, adds, probe)
        }
    }

    const fn serving(self, serves: Mask) -> Self {
        Self { serves, ..self }
    }

    const fn only_if(self, applies: fn() -> bool) -> Self {
        Self { applies, ..self }
    }
}

static FAMILIES: &[&[Hook]] = &[
    self_test::HOOKS,
    device::HOOKS,
    netdev::HOOKS,
    gid::HOOKS,
    restrack::HOOKS,
    uses::HOOKS,
    untracked::HOOKS,
    destroys::HOOKS,
    loans::HOOKS,
    mad::HOOKS,
    mcast::HOOKS,
    vendor::HOOKS,
    cm::HOOKS,
    rxe::HOOKS,
    waits::HOOKS,
    traffic::HOOKS,
    commands::HOOKS,
    regions::HOOKS,
    events::HOOKS,
    programs::HOOKS,
    resources::HOOKS,
    stale::HOOKS,
];

/// The probes, and all that their handlers work with.
pub(crate) struct Observer {
    recorder: &'static Recorder,
    pub(crate) hooks: Mutex<Hooks>,
    data_path: Boxed<Targets>,
    providers: Boxed<Providers>,
    calls: ProviderCalls,
    notes: Notes,
    /// A bit for each of the self-test's probes that has fired.
    fired: AtomicU8,
    clients: Option<Clients>,
    pub(crate) tracking: Mutex<Tracking>,
    sleepers: Mutex<Sleepers>,
    commands: resources::Commands,
    early_entries: resources::EarlyEntries,
}

impl Observer {
    /// Not inlined, so that its locals are not on the stack while its caller makes the recorder.
    #[inline(never)]
    pub(crate) fn new(recorder: &'static Recorder) -> Result<Self> {
        let hooks = FAMILIES.iter().copied().flatten();
        Ok(Self {
            recorder,
            hooks: Mutex::new(
                MutexClass::Hooks,
                Hooks::new(hooks.filter(|it| (it.applies)()))?,
            )?,
            data_path: Boxed::new(|| Ok(Targets::new()))?,
            providers: Boxed::holding(Providers::new()?)?,
            calls: ProviderCalls::new()?,
            notes: Notes::new()?,
            fired: AtomicU8::new(0),
            clients: Clients::find(),
            tracking: Mutex::new(MutexClass::Tracking, Tracking::new()?)?,
            sleepers: Mutex::new(MutexClass::Sleepers, Sleepers::new()?)?,
            commands: resources::Commands::new()?,
            early_entries: resources::EarlyEntries::new()?,
        })
    }

    /// Whether probes put such objects in the ledger. One hook can serve several categories.
    #[inline(always)]
    fn follows(&self, category: Category) -> bool {
        self.recorder.coverage.followed.has(category)
    }

    /// The live object at `key`. If the ledger has none, the event is counted as lost.
    fn subject(&self, category: Category, key: usize) -> Option<Handle> {
        let handle = self.recorder.handle(key);
        if handle.is_none() {
            self.lose_event(category);
        }
        handle
    }

    /// Counts an event on an object that the ledger should have had, and has not.
    #[cold]
    fn lose_event(&self, category: Category) {
        let coverage = &self.recorder.coverage;
        if coverage.is_caught_up(category) {
            // If a tenant is over its share, the object is one that was kept out. Then only that
            // tenant's reports lose their verdict.
            let is_kept_out = coverage.over_share().has(category);
            let scope = if is_kept_out {
                Scope::Tenant
            } else {
                Scope::All
            };
            coverage
                .drops
                .add(scope, category.into(), Reason::UnknownObject, 1);
        }
    }

    /// Adds the objects that the ledger lacks, and confirms those that it has. May sleep.
    pub(crate) fn catch_up(&self) {
        self.recorder.coverage.catch_up(|| {
            for_each_device(|device| {
                device.pinned(|device| device::find(self, device));
                gid::find_all(self, device);
                restrack::find_all(self, device);
            })
        })
    }

    /// Makes balances partial at once if the kernel has missed a call. Works in any context.
    pub(crate) fn notice_misses(&self) {
        for (scope, tags) in by_scope(hook::probes_that_missed()) {
            if tags != 0 {
                // Only the gap is noted here. The watchdog counts the missed calls later.
                let coverage = &self.recorder.coverage;
                coverage.missed(scope, Mask::from_bits(tags), Reason::MissedCall, 0);
            }
        }
    }
}

/// Whose objects the missed calls could have been about. No interrupt works on a process's object.
fn by_scope(missed: hook::Missed) -> [(Scope, u32); 2] {
    [
        (Scope::Kernel, missed.in_interrupts),
        (Scope::All, missed.anywhere),
    ]
}
