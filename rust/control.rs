// SPDX-License-Identifier: GPL-2.0

//! Brings the recorder into line with the settings, and reacts to modules and to time.

use crate::{
    engine::{
        traffic::Traffic,
        Category,
        Level,
        Mask, //
    },
    observe,
    own_error,
    settings,
    state,
    sys::{
        cpu,
        keys,
        module::Module,
        params::{
            self,
            Locked, //
        },
        verbs,
        work, //
    }, //
};
use core::sync::atomic::{
    AtomicBool,
    Ordering::Relaxed, //
};
use kernel::prelude::*;

const DRIVER: Mask = Mask::of(&[Category::Driver]);

/// It changes under the parameter lock.
static RUNNING: AtomicBool = AtomicBool::new(false);

/// While this exists, `debug_mask` is in force.
pub(crate) struct Recording(());

impl Recording {
    pub(crate) fn start() -> Result<Self> {
        let recording = Self(());
        params::locked(|lock| {
            RUNNING.store(true, Relaxed);
            apply(lock)
        })?;
        Ok(recording)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        params::locked(|lock| {
            // Turning things off cannot fail.
            let _ = record(lock, Mask::NONE);
            RUNNING.store(false, Relaxed);
        });
    }
}

/// Puts the settings into force, unless we are starting or stopping.
pub(crate) fn apply(lock: &Locked) -> Result {
    match RUNNING.load(Relaxed) {
        true => record(lock, settings::debug_mask()),
        false => Ok(()),
    }
}

fn record(_: &Locked, mask: Mask) -> Result {
    let state = state().ok_or(ENODEV)?;
    let recorder = state.recorder;
    if mask.has(Category::Counters) && state.traffic.as_ref().is_none() {
        state
            .traffic
            .populate(Traffic::new(recorder.config.cpus).map_err(|_| ENOMEM)?);
    }

    // A driver's counts stay in the ledger while the category is off, since wrappers still tell us
    // when one ends. Only their balances are lost.
    let old = recorder.shown();
    recorder.uncover(old.without(mask).within(DRIVER));
    recorder.show(mask);
    keys::set_levels(mask, settings::debug_level().max(Level::Error));
    keys::set_stacks(settings::stack_mask() != Mask::NONE);
    keys::set_driver(mask.has(Category::Driver));
    recorder.cover(mask.without(old).within(DRIVER));

    let new = state.hooks.lock().want(mask);
    if new != Mask::NONE {
        // A task that entered a destroy before its hook did must get past restrack first.
        cpu::wait_for_tasks();
        observe::catch_up(recorder)?;
        state.hooks.lock().attach_data_path();
    }
    Ok(())
}

pub(crate) fn upkeep() -> Option<()> {
    let state = state()?;
    if state.recorder.refill().is_err() {
        own_error!("no memory to refill the pools");
    }
    if observe::take_renames() {
        state.recorder.follow_renames();
    }
    let outdated = state.hooks.lock().take_outdated();
    if outdated && params::locked(apply).is_err() {
        own_error!("no memory to catch up");
    }
    if observe::followed().has(Category::Counters) {
        state.hooks.lock().attach_data_path();
    }
    Some(())
}

pub(crate) fn watchdog() -> Option<()> {
    let state = state()?;
    // A wait whose end we could not hear is not stuck.
    if state.hooks.try_lock().is_some_and(|mut it| it.listen()) {
        work::request_upkeep();
        return None;
    }
    let patience = state.clock.seconds(settings::stuck_secs());
    state.recorder.watch(patience, verbs::awaited_count);
    Some(())
}

pub(crate) fn module_coming(module: &Module) -> Option<()> {
    let state = state()?;
    state.recorder.symbols.forget_addresses();
    state.hooks.lock().module_coming(module);
    Some(())
}

pub(crate) fn module_going(module: &Module) -> Option<()> {
    let state = state()?;
    state.hooks.lock().module_going(module);
    state.groups.lock().remove_all_of(module);
    // A module whose name we have never kept has never done anything that we saw.
    let name = state.recorder.symbols.find_name(module.name())?;
    if state
        .recorder
        .check_unload(name, &mut observe::Stack)
        .is_err()
    {
        own_error!("no memory to check an unloading module for leaks");
    }
    Some(())
}
