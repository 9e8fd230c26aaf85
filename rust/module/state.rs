// SPDX-License-Identifier: GPL-2.0

//! What the module holds while it is loaded.
//!
//! # Sleeping locks
//!
//! In order: the kernel's parameter lock, then the watchdog's `suspects` or `sleepers`, then `hooks`,
//! `tracking`, `groups` or `backlog`, and last the list of providers. Nothing that waits for the RDMA stack runs under any of
//! them, so we load and can be read while a teardown hangs.

use super::settings;
use crate::{
    api::counters::Groups,
    engine::{
        object::Process,
        Config,
        Recorder, //
    },
    observe::{
        describe_process,
        Observer, //
    },
    os::{
        error::{
            Result,
            ENOMEM, //
        },
        global::Global,
        params,
        sync::{
            Mutex,
            MutexClass,
            Rcu, //
        },
        thread::Thread, //
    },
    report::{
        DriverCounter,
        Probes,
        Settings,
        Sources, //
    }, //
};

/// Apart from the rest, so that a get or a put finds it at a fixed address.
static RECORDER: Global<Recorder> = Global::new();

static STATE: Global<State> = Global::new();

pub(super) struct State {
    pub(super) recorder: &'static Recorder,
    pub(super) observer: Observer,
    pub(super) groups: Mutex<Groups>,
    /// Held while the backlog of findings is worked off.
    pub(super) backlog: Mutex<()>,
}

impl Sources for State {
    fn recorder(&self) -> &Recorder {
        self.recorder
    }

    fn settings(&self) -> Settings {
        settings::current()
    }

    fn process(&self, pid: u32) -> Option<Process> {
        Thread::of_process(pid, &Rcu::lock()).map(|thread| describe_process(self.recorder, thread))
    }

    fn probes(&self) -> Result<Probes> {
        self.observer.notice_misses();
        let (hooks, mut probes) = (self.observer.hooks.lock(), Probes::default());
        hooks.status().try_for_each(|it| probes.hooks.push(it))?;
        hooks
            .obstacles()
            .try_for_each(|it| probes.obstacles.push(it))?;
        drop(hooks);
        let tracking = self.observer.tracking.lock();
        tracking
            .status()
            .try_for_each(|module| probes.tracks.push(module))?;
        Ok(probes)
    }

    fn driver_counters(&self, group: usize, visit: &mut dyn FnMut(DriverCounter<'_>)) -> bool {
        let groups = self.groups.lock();
        let Some(counters) = groups.get(group) else {
            return false;
        };
        let group = counters.name();
        counters
            .counters()
            .for_each(|(name, value)| visit(DriverCounter { group, name, value }));
        true
    }
}

#[inline(always)]
pub(super) fn recorder() -> Option<&'static Recorder> {
    RECORDER.get()
}

/// # Safety
///
/// The module has started, and cannot be unloaded while the result is in use.
#[inline(always)]
pub(super) unsafe fn running_recorder() -> &'static Recorder {
    // SAFETY: Then it is there.
    unsafe { RECORDER.get_unchecked() }
}

#[inline]
pub(super) fn state() -> Option<&'static State> {
    STATE.get()
}

/// The state is there until this is dropped.
pub(super) struct Installed(());

/// # Safety
///
/// It is called once. When the result is dropped, nothing uses the state or can ask for it.
#[inline(never)]
pub(super) unsafe fn install(config: Config) -> Result<Installed> {
    let recorder = Recorder::new(config, &settings::LIVE)?;
    // SAFETY: This is the only call, so it is empty.
    unsafe { RECORDER.fill(recorder) };
    let installed = Installed(());
    // SAFETY: This is the only call.
    unsafe { install_state() }?;
    Ok(installed)
}

/// It is apart from [`install`] so that its stack is not added to that of making the recorder.
///
/// # Safety
///
/// It is called once.
#[inline(never)]
unsafe fn install_state() -> Result {
    let recorder = RECORDER.get().ok_or(ENOMEM)?;
    let state = State {
        recorder,
        observer: Observer::new(recorder)?,
        groups: Mutex::new(MutexClass::Groups, Groups::default())?,
        backlog: Mutex::new(MutexClass::Backlog, ())?,
    };
    // SAFETY: This is the only call, so it is empty.
    unsafe { STATE.fill(state) };
    Ok(())
}

impl Drop for Installed {
    fn drop(&mut self) {
        // A parameter can be written at any time, and its setter looks for the state.
        params::locked(|_| {
            // SAFETY: `install` was promised that nothing else does. The state borrows the
            // recorder, so it goes first.
            unsafe {
                STATE.empty();
                RECORDER.empty();
            }
        });
    }
}
