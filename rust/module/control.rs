// SPDX-License-Identifier: GPL-2.0

//! Brings the recorder into line with the settings, and reacts to modules and to time.

use super::{
    settings,
    state::{
        state,
        State, //
    },
    track, //
};
use crate::{
    engine::{
        families,
        Category,
        Level,
        Mask, //
    },
    observe::{
        awaited_count,
        waits_for_events,
        Choice,
        LiveDevices, //
    },
    os::{
        clock,
        cpu,
        error::{
            Result,
            ENODEV, //
        },
        keys,
        log::{
            self,
            Severity, //
        },
        module::Module,
        params::{
            self,
            Locked, //
        },
        work, //
    },
    report::log_open_findings, //
};
use core::sync::atomic::{
    AtomicBool,
    Ordering::Relaxed, //
};

const DRIVER: Mask = Mask::of(&[Category::Driver]);

/// Whether the recording has started and not yet stopped. It changes under the parameter lock.
static RUNNING: AtomicBool = AtomicBool::new(false);

/// The log has been told that `max_objects` was reached.
static SAID_FULL: AtomicBool = AtomicBool::new(false);

/// While this exists, `debug_mask` is in force.
pub(super) struct Recording(());

impl Recording {
    pub(super) fn start() -> Result<Self> {
        let recording = Self(());
        params::locked(|lock| {
            RUNNING.store(true, Relaxed);
            apply(lock)
        })?;
        state().ok_or(ENODEV)?.recorder.coverage.start();
        Ok(recording)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Some(state) = state() {
            state.finish_findings();
            state.recorder.checks().review();
            log_open_findings(state.recorder, "unload");
        }
        params::locked(|lock| {
            // Turning things off cannot fail.
            let _ = record(lock, Mask::NONE);
            RUNNING.store(false, Relaxed);
        });
    }
}

/// Puts the settings into force, unless we are starting or stopping.
pub(super) fn apply(lock: &Locked) -> Result {
    match RUNNING.load(Relaxed) {
        true => record(lock, settings::current().debug_mask),
        false => Ok(()),
    }
}

/// For how many ticks a resource may outlive its holder. It is a third of `stuck_secs`, so that a call which
/// hangs in the provider is found first, but from 1 to 4 seconds.
fn orphan_looks() -> u8 {
    let ticks = settings::current()
        .stuck_secs
        .saturating_mul(work::WATCHDOG_HZ)
        / 3;
    ticks.clamp(work::WATCHDOG_HZ, 4 * work::WATCHDOG_HZ) as u8
}

/// Has the categories in `mask` record messages down to `level`, and the others nothing.
fn set_levels(mask: Mask, level: Level) {
    // Drivers' messages can name only the categories of the C header, which are the table's first rows.
    let by_category = core::array::from_fn(|number| match Category::from_number(number) {
        Some(category) if mask.has(category) => level as u8,
        _ => Level::Off as u8,
    });
    keys::set_levels(
        by_category,
        Level::ALL.map(|it| mask != Mask::NONE && it <= level),
    );
}

fn record(lock: &Locked, mask: Mask) -> Result {
    let (state, settings) = (state().ok_or(ENODEV)?, settings::current());
    let (coverage, observer) = (&state.recorder.coverage, &state.observer);
    if mask.has(Category::Counters) {
        state.recorder.enable_traffic()?;
    }

    // A driver's counts stay in the ledger while the category is off, since wrappers still tell us
    // when one ends. Only their balances are lost.
    let old = coverage.shown.get();
    coverage.uncover(old.without(mask).within(DRIVER));
    coverage.shown.set(mask);
    coverage.switched(old.without(mask).with(mask.without(old)));
    coverage.stacked.set(settings.stack_mask);
    coverage.callers.store(settings.callers, Relaxed);
    state
        .recorder
        .unwinder
        .checking
        .store(settings.check_walks, Relaxed);
    // The known paths have the old number of callers.
    state.recorder.forget_addresses();
    set_levels(mask, settings.debug_level.max(Level::Error));
    keys::set_driver(mask.has(Category::Driver));
    coverage.cover(mask.without(old).within(DRIVER));

    observer.hooks.lock().want(observer, mask);
    if !coverage.is_complete() {
        // A task that entered a destroy before its hook did must get past restrack first.
        cpu::wait_for_tasks();
        state.catch_up(lock)?;
        observer.hooks.lock().attach_by_address(observer);
        observer.adopt_older_waits()?;
    }
    // SAFETY: The recording runs only while the module watch does, and `module_leaving` takes this lock.
    unsafe { observer.tracking.lock().update(observer, &state.chooser()) }
}

impl State {
    /// Says which modules' own counts are to be followed now.
    fn chooser(&self) -> impl Fn(&[u8]) -> Choice {
        let (names, is_on) = (
            settings::current().track,
            self.recorder.coverage.shown.has(Category::Driver),
        );
        move |module| {
            if is_on {
                track::choice(&names, module)
            } else {
                Choice::Off
            }
        }
    }

    /// Runs `work` under the parameter lock, and logs an error if it fails. It can fail only for lack
    /// of memory.
    fn or_complain(&self, work: impl FnOnce(&Locked) -> Result) {
        if params::locked(work).is_err() {
            self.recorder
                .own_error(format_args!("no memory to catch up"));
        }
    }

    /// Enters the objects that the ledger lacks. The pools cannot be refilled while one of the core's
    /// lists is being read, so a large host takes several rounds.
    fn catch_up(&self, _: &Locked) -> Result {
        loop {
            let before = self.recorder.live_objects();
            self.recorder.refill()?;
            self.observer.catch_up();
            if !self.recorder.can_catch_up() || self.recorder.live_objects() <= before {
                return Ok(());
            }
        }
    }

    /// Finishes the findings that hooks have left to a worker, or waits for whoever is doing so.
    pub(super) fn finish_findings(&self) {
        let _alone = self.backlog.lock();
        self.recorder.checks().finish_backlog();
    }

    fn say_if_full(&self) {
        if self.recorder.was_full() && !SAID_FULL.swap(true, Relaxed) {
            let most = self.recorder.config.max_objects;
            log::print(
                Severity::Warning,
                format_args!("max_objects={most} was reached, or one tenant's share of it: further objects are not followed until there is room"),
            );
        }
    }

    /// Switches categories off if their probes cannot be trusted, and looks for deaths that they missed.
    fn review_probes(&self) {
        let outdated = self.observer.hooks.lock().review(&self.observer);
        if outdated {
            self.or_complain(apply);
        }
        let doubt = self.observer.hooks.lock().take_doubt();
        if let Some((scope, mask)) = doubt {
            self.or_complain(|lock| {
                self.recorder.doubt(scope, mask);
                let caught_up = self.catch_up(lock);
                self.recorder.forget_doubted(mask);
                caught_up
            });
        }
    }

    pub(super) fn upkeep(&'static self) {
        self.finish_findings();
        if self.recorder.refill().is_err() {
            self.recorder
                .own_error(format_args!("no memory to refill the pools"));
        }
        self.review_probes();
        if self.recorder.can_catch_up() {
            self.or_complain(|lock| self.catch_up(lock));
        }
        if self.recorder.families.take_dropped() {
            self.observer.tracking.lock().remove_dropped(&self.observer);
        }
        self.observer.hooks.lock().attach_by_address(&self.observer);
    }

    pub(super) fn watchdog(&self) {
        clock::review();
        self.recorder.settle_all();
        self.recorder.watchdog().take_in_all();
        self.finish_findings();
        self.say_if_full();
        self.recorder.agent.fade();
        self.recorder
            .families
            .earn(const { families::PER_SECOND / work::WATCHDOG_HZ as i32 });
        if self.recorder.can_catch_up() {
            work::request_upkeep();
        }

        let patience = clock::seconds(settings::current().stuck_secs);
        // While the probes need an update, we may have missed the end of a wait. So no wait is judged
        // at this tick.
        let hooks = self.observer.hooks.try_lock();
        if hooks.is_some_and(|mut it| it.tick(&self.observer)) {
            work::request_upkeep();
        } else {
            self.observer.follow_older_waits();
            self.observer.follow_sleepers(patience);
            if self.observer.follow_provider_calls(patience) {
                self.recorder.watchdog().watch(patience, awaited_count);
            }
            self.recorder.watched.store(clock::now(), Relaxed);
            self.recorder
                .watch_growth(clock::seconds(settings::current().growth_secs));
        }

        self.recorder.make_round(orphan_looks());
        let checks = self.recorder.checks();
        self.recorder
            .library_waits
            .watch(checks, patience, waits_for_events);
        checks.review();
        if self.recorder.is_collection_due() {
            self.recorder.collect_symbols();
        }
    }

    /// Attaches the probes that wait for `module`. The kernel calls this before the module's init
    /// function, and again after it. The second call is for a module that began to load just before we
    /// did: we missed its first call, and could not find the module yet either.
    pub(super) fn module_loading(&'static self, module: &Module) {
        self.recorder.forget_addresses();
        self.observer
            .hooks
            .lock()
            .module_loading(&self.observer, module);
        let mut tracking = self.observer.tracking.lock();
        if tracking
            .module_loading(&self.observer, module, &self.chooser())
            .is_err()
        {
            self.recorder
                .own_error(format_args!("no memory to follow a module's counts"));
        }
    }

    pub(super) fn module_leaving(&self, module: &Module) {
        self.observer
            .hooks
            .lock()
            .module_leaving(&self.observer, module);
        self.groups.lock().remove_all_of(module);
        self.check_unload(module);
        self.observer
            .tracking
            .lock()
            .module_left(&self.observer, module);
        self.recorder.forget_addresses();
    }

    fn check_unload(&self, module: &Module) {
        // A module whose name we have never kept has never done anything that we saw.
        let Some(name) = self.recorder.symbols.find_name(module.name()) else {
            return;
        };
        // An object whose death was missed would look leaked.
        self.review_probes();
        if self
            .recorder
            .module_left(name, &mut LiveDevices(module))
            .is_err()
        {
            self.recorder.own_error(format_args!(
                "no memory to check an unloading module for leaks"
            ));
        }
    }
}
