// SPDX-License-Identifier: GPL-2.0

//! What the module holds while it is loaded.
//!
//! # Sleeping locks
//!
//! In order: the kernel's parameter lock, the RDMA core's device lock (only to catch up), and then
//! `hooks` or `groups`. Nothing that waits for the RDMA stack runs under the last two, so readers
//! can take them while a teardown hangs.

use crate::{
    api::counters::Groups,
    engine::{
        traffic::Traffic,
        Config,
        Recorder, //
    },
    observe::hooks::Hooks,
    sys::{
        clock::Clock,
        global::Global, //
    }, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Mutex,
        SetOnce, //
    }, //
};

static RDMA_REFTRACE_RECORDER: Global<Recorder> = Global::new();

/// tools/drgn reads a crash dump from this symbol.
#[no_mangle]
static RDMA_REFTRACE_STATE: Global<State> = Global::new();

pub(crate) struct State {
    pub(crate) recorder: &'static Recorder,
    pub(crate) clock: Clock,
    /// Made when the `counters` category is first turned on.
    pub(crate) traffic: SetOnce<Traffic>,
    pub(crate) hooks: Pin<KBox<Mutex<Hooks>>>,
    pub(crate) groups: Pin<KBox<Mutex<Groups>>>,
}

#[inline(always)]
pub(crate) fn recorder() -> Option<&'static Recorder> {
    RDMA_REFTRACE_RECORDER.get()
}

/// # Safety
///
/// The module has started, and cannot be unloaded while the result is in use.
#[inline(always)]
pub(crate) unsafe fn running_recorder() -> &'static Recorder {
    // SAFETY: Then it is there.
    unsafe { RDMA_REFTRACE_RECORDER.get_unchecked() }
}

#[inline]
pub(crate) fn state() -> Option<&'static State> {
    RDMA_REFTRACE_STATE.get()
}

/// KUnit suites make recorders of their own.
pub(crate) fn is_live(it: &Recorder) -> bool {
    recorder().is_some_and(|live| core::ptr::eq(live, it))
}

/// A recorder takes kilobytes of stack on its way to the static. Being a function of its own gives
/// them back before start-up goes on into ftrace.
///
/// # Safety
///
/// It is called once.
#[inline(never)]
unsafe fn install_recorder(config: Config) -> Result {
    let recorder = Recorder::new(config).map_err(|_| ENOMEM)?;
    // SAFETY: This is the only call, so it is empty.
    unsafe { RDMA_REFTRACE_RECORDER.fill(recorder) };
    Ok(())
}

/// The state is there until this is dropped.
pub(crate) struct Installed(());

/// # Safety
///
/// It is called once. When the result is dropped, nothing uses the state or can ask for it.
#[inline(never)]
pub(crate) unsafe fn install(config: Config) -> Result<Installed> {
    let clock = Clock::start();
    // SAFETY: This is the only call.
    unsafe { install_recorder(config) }?;
    let installed = Installed(());
    let recorder = recorder().ok_or(ENOMEM)?;
    let hooks = Hooks::new(recorder)?;
    let state = State {
        recorder,
        clock,
        traffic: SetOnce::new(),
        hooks: KBox::pin_init(new_mutex!(hooks, "reftrace_hooks"), GFP_KERNEL)?,
        groups: KBox::pin_init(new_mutex!(Groups::default(), "reftrace_groups"), GFP_KERNEL)?,
    };
    // SAFETY: This is the only call, so it is empty.
    unsafe { RDMA_REFTRACE_STATE.fill(state) };
    Ok(installed)
}

impl Drop for Installed {
    fn drop(&mut self) {
        // A parameter can be written at any time, and its setter looks for the state.
        crate::sys::params::locked(|_| {
            // SAFETY: `install` was promised that nothing else does. The state borrows the
            // recorder, so it goes first.
            unsafe {
                RDMA_REFTRACE_STATE.empty();
                RDMA_REFTRACE_RECORDER.empty();
            }
        });
    }
}
