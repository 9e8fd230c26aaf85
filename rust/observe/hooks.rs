// SPDX-License-Identifier: GPL-2.0

//! Keeps the right probes attached, as the mask changes and modules come and go.

use super::{
    by_scope,
    hook_means::{
        Means,
        Named, //
    },
    hook_state::State,
    regions,
    self_test::probes_fire,
    traffic::BY_ADDRESS,
    waits,
    Hook,
    Observer,
    PROBED, //
};
use crate::{
    engine::{
        coverage::{
            HookStatus,
            Obstacle, //
        },
        Category,
        Mask,
        Reason,
        Scope, //
    },
    os::{
        cpu,
        error::Result,
        hook::{
            every_task_is_seen,
            pause_probes,
            resume_probes,
            Attachment,
            Attachments, //
        },
        module::Module,
        platform::List,
        work, //
    },
    rdma::{
        data_path::{
            Purpose,
            Target, //
        },
        Private, //
    }, //
};

/// The categories that cannot do without each private layout.
const NEEDING: [(Private, Mask); 3] = [
    (Private::ResourceLists, Mask::VERBS),
    (Private::GidTables, Mask::of(&[Category::Gid])),
    (Private::CmIds, Mask::of(&[Category::Cm])),
];

/// A fork that was under way when the first probe was attached ends within a minute. The watchdog
/// looks for its task at each of that many ticks.
const FORK_CHECKS: u32 = 60 * work::WATCHDOG_HZ;

/// Starting over cannot help while another tracer keeps ftrace going. So each restart uses up this
/// many of the checks, and there are four at most.
const CHECKS_PER_RESTART: u32 = FORK_CHECKS / 4;

pub(crate) struct Hooks {
    named: Named,
    /// It is dropped after the attachments of `named`.
    means: Means,
    by_address: List<(Target, State)>,

    /// What the user asked for, and what that needs.
    wanted: Mask,
    /// The categories in which a death may have been missed, and whose objects that could have been.
    doubt: Option<(Scope, Mask)>,
    /// Probes are attached, and do not fire.
    silent: bool,
    /// How many more times the watchdog looks for a task that ftrace has left out.
    fork_checks: u32,
    /// The watchdog has found that the probes need an update.
    outdated: bool,
}

/// Adds the categories that others depend on. Devices are needed too, but not their references.
fn with_needs(mask: Mask) -> Mask {
    use Category::*;
    match mask.has(Counters) {
        true => mask.with(Mask::of(&[Cq, Qp, Srq, Cm])),
        false => mask,
    }
    .within(PROBED)
}

/// The category that a function is probed by address for.
fn category_of(target: &Target) -> Category {
    match target.purpose() {
        Purpose::DataPath => Category::Counters,
        Purpose::Reregistration => Category::Mr,
        Purpose::SlowCall => Category::Device,
    }
}

impl Hooks {
    pub(super) fn new(hooks: impl Iterator<Item = &'static Hook>) -> Result<Self> {
        let mut named = List::default();
        for hook in hooks {
            named.push((hook, State::Off))?;
        }
        Ok(Self {
            named,
            // SAFETY: The module has one observer. Only `named` is given to it, and is dropped first.
            means: unsafe { Means::new() },
            by_address: List::default(),

            wanted: Mask::NONE,
            doubt: None,
            silent: false,
            fork_checks: 0,
            outdated: false,
        })
    }

    /// What would make which categories give wrong answers. An optional hook counts too if its
    /// function does run.
    pub(crate) fn obstacles(&self) -> impl Iterator<Item = (Mask, Obstacle)> + '_ {
        let obstacle = |mask, why, what| (mask, Obstacle { why, what });
        let layouts = NEEDING.into_iter().filter(|it| it.0.is_refuted());
        let hooks = self.named.iter().filter(|(hook, state)| {
            (hook.is_vital && state.is_blind())
                || (hook.adds.is_none() && matches!(state, State::Missing))
        });
        layouts
            .map(move |(layout, mask)| obstacle(mask, "layout", layout.name()))
            .chain(
                hooks
                    .map(move |(hook, state)| obstacle(hook.serves, state.name(), hook.probe.name)),
            )
            .chain(self.silent.then(|| obstacle(PROBED, "silent", "probes")))
    }

    /// The categories that probes can follow, of those that are wanted.
    fn possible(&self) -> Mask {
        match self
            .obstacles()
            .fold(self.wanted, |mask, it| mask.without(it.0))
        {
            Mask::NONE => Mask::NONE,
            mask => mask.with(Mask::of(&[Category::Device])),
        }
    }

    fn is_silent(&self, observer: &Observer) -> bool {
        self.wanted != Mask::NONE && !probes_fire(observer)
    }

    fn misses_a_task(&self) -> bool {
        self.fork_checks > 0 && self.possible() != Mask::NONE && !every_task_is_seen()
    }

    fn add_doubt(doubt: &mut Option<(Scope, Mask)>, scope: Scope, mask: Mask) {
        // Without its device, nothing else would be in its place.
        let mask = mask.without(Category::Device.into());
        let (earlier_scope, earlier) = doubt.unwrap_or((scope, Mask::NONE));
        let scope = if scope == earlier_scope {
            scope
        } else {
            Scope::All
        };
        *doubt = Some((scope, earlier.with(mask))).filter(|(_, mask)| *mask != Mask::NONE);
    }

    /// Accounts for the calls that the kernel has missed. Returns whether the settings have to be
    /// applied again.
    pub(crate) fn review(&mut self, observer: &Observer) -> bool {
        let coverage = &observer.recorder.coverage;
        let count =
            |mask, reason, calls: u32| coverage.drops.add(Scope::All, mask, reason, calls.into());
        observer.notice_misses();
        self.named.each().for_each(Attachment::drop_spare_probe);
        for (hook, state) in self.named.iter_mut() {
            for (scope, calls) in by_scope(state.take_missed())
                .into_iter()
                .filter(|(_, calls)| *calls != 0)
            {
                count(Mask::NONE, Reason::MissedCall, calls);
                if hook.is_vital && hook.probe.acts_on_entry() {
                    Self::add_doubt(&mut self.doubt, scope, hook.serves);
                }
            }
        }
        for (_, state) in self.by_address.iter_mut() {
            for (_, calls) in by_scope(state.take_missed())
                .into_iter()
                .filter(|(_, calls)| *calls != 0)
            {
                count(Category::Counters.into(), Reason::DataPath, calls);
            }
        }
        self.outdated || self.possible() != coverage.followed.get()
    }

    /// The objects that may have died unseen since this was last asked.
    pub(crate) fn take_doubt(&mut self) -> Option<(Scope, Mask)> {
        self.doubt.take()
    }

    /// A tick of the watchdog. Returns whether upkeep has something to put right: what `review` finds, a
    /// doubt, or that probes have stopped firing or have started again.
    pub(crate) fn tick(&mut self, observer: &Observer) -> bool {
        self.fork_checks = self.fork_checks.saturating_sub(1);
        self.outdated = self.is_silent(observer) != self.silent || self.misses_a_task();
        self.review(observer) || self.doubt.is_some()
    }

    /// Detaches the hooks that serve none of `kept`.
    fn detach(&mut self, observer: &Observer, kept: Mask) {
        if kept == Mask::NONE {
            pause_probes();
            self.means.thunks.stop();
        }
        for (hook, state) in self.named.iter_mut() {
            if !hook.serves.meets(kept) && !matches!(state, State::Off) {
                *state = State::Off;
                hook.end_waits(observer);
            }
        }
        self.by_address.retain(|_| kept != Mask::NONE);
    }

    /// Has ftrace look at all tasks again, which it does only after its last probe has gone. The ledger
    /// stays, and is checked against the RDMA stack afterwards.
    fn start_over(&mut self, observer: &'static Observer) {
        let (coverage, followed) = (&observer.recorder.coverage, self.possible());
        let why = "probes missed a task that was being forked, so they start over";
        observer.recorder.own_error(format_args!("{why}"));
        self.fork_checks = self.fork_checks.saturating_sub(CHECKS_PER_RESTART);
        coverage.uncover(followed);
        self.detach(observer, Mask::NONE);
        self.update(observer, None);
        self.attach_by_address(observer);
        coverage.cover(coverage.followed.get());
        coverage.switched(followed);
        Self::add_doubt(&mut self.doubt, Scope::All, followed);
    }

    /// Attaches and detaches to match `wanted`.
    fn update(&mut self, observer: &'static Observer, loading: Option<&Module>) {
        let (recorder, coverage) = (observer.recorder, &observer.recorder.coverage);
        for (hook, state) in self.named.iter_mut() {
            if hook.serves.meets(self.wanted) && matches!(state, State::Off) {
                *state = State::attach(hook, observer, loading);
            }
        }
        self.means.arrange(&mut self.named, observer);
        resume_probes();

        let silent = self.is_silent(observer);
        if silent && !self.silent {
            recorder.own_error(format_args!(
                "probes do not fire: is kernel.ftrace_enabled set?"
            ));
        }
        self.silent = silent;

        let (old, new) = (coverage.followed.get(), self.possible());
        let kept = old.within(new);
        let off = old.without(kept);
        coverage
            .caught_up
            .set(coverage.caught_up.get().within(kept));
        coverage.uncover(off);
        coverage.switched(off);
        coverage.followed.set(kept);

        if off != Mask::NONE {
            cpu::wait_for_handlers();
            recorder.forget(off);
        }
        self.detach(observer, self.wanted);
        let is_unwanted = |target: &Target| !new.has(category_of(target));
        self.by_address.retain(|(target, _)| !is_unwanted(target));
        observer.data_path.forget(is_unwanted);
        coverage.followed.set(new);
        coverage.cover(new.without(kept));
    }

    /// Makes probes follow `mask`. The caller must then catch up with what has come on.
    pub(crate) fn want(&mut self, observer: &'static Observer, mask: Mask) {
        self.outdated = false;
        if self.wanted == Mask::NONE {
            self.fork_checks = FORK_CHECKS;
        } else if mask != Mask::NONE && self.misses_a_task() {
            self.start_over(observer);
        }
        self.wanted = with_needs(mask);
        for (_, state) in self
            .named
            .iter_mut()
            .filter(|it| matches!(it.1, State::Failed))
        {
            *state = State::Off;
        }
        self.update(observer, None);
    }

    /// Probes the functions of providers and clients that have been seen since the last call.
    pub(crate) fn attach_by_address(&mut self, observer: &'static Observer) {
        let targets = observer.data_path.iter();
        for target in targets.filter(|target| observer.follows(category_of(target))) {
            if self.by_address.iter().all(|(known, _)| *known != target) {
                let name = target.operation();
                let state = State::of(target.attach(BY_ADDRESS, observer), name, observer);
                if self.by_address.push((target, state)).is_err() {
                    observer
                        .recorder
                        .own_error(format_args!("no memory to probe {name}"));
                }
            }
        }
    }

    /// Whether the function at `address` has the probe that tells of each new call.
    pub(super) fn sees_calls_of(&self, address: usize) -> bool {
        self.by_address.iter().any(|(target, state)| {
            (target.purpose(), target.address()) == (Purpose::SlowCall, address)
                && state.attachment().is_some()
        })
    }

    fn is_host(hook: &Hook, module: &Module) -> bool {
        let mut hosts = hook.probe.host.modules.iter();
        hosts.any(|it| it.as_bytes() == module.name())
    }

    /// It has made no object yet, so there is nothing of its to catch up with.
    pub(crate) fn module_loading(&mut self, observer: &'static Observer, module: &Module) {
        let mut any = module.is_live_patch();
        if any {
            self.means.note_patch(module, observer);
        }
        for (hook, state) in self.named.iter_mut() {
            if Self::is_host(hook, module) && state.attachment().is_none() {
                (*state, any) = (State::Off, true);
            }
        }
        if any {
            self.update(observer, Some(module));
        }
    }

    pub(crate) fn module_leaving(&mut self, observer: &Observer, module: &Module) {
        for (hook, state) in self.named.iter_mut() {
            let goes = match state.attachment() {
                Some(attachment) => attachment.is_in(module),
                None => Self::is_host(hook, module) && !matches!(state, State::Off),
            };
            if goes {
                *state = State::Waiting;
            }
        }
        if module.is_live_patch() {
            self.means.note_patch(module, observer);
            self.means.arrange(&mut self.named, observer);
        }
        Private::forget_those_of(module.name());
        observer.providers.forget(module);
        observer
            .data_path
            .forget(|target| module.contains(target.address()));
        self.by_address
            .retain(|(target, _)| !module.contains(target.address()));
    }

    pub(crate) fn status(&self) -> impl Iterator<Item = HookStatus> + '_ {
        let named = self.named.iter().map(|(hook, state)| {
            let module = hook.probe.host.modules.first().copied().unwrap_or("-");
            let affects = match state {
                State::Missing => Some(hook.adds.ok_or(hook.serves)),
                _ if !state.is_blind() => None,
                _ => Some(hook.adds.filter(|_| !hook.is_vital).ok_or(hook.serves)),
            };
            HookStatus {
                affects,
                ..state.status(hook.probe.name, Ok(module))
            }
        });
        let by_address = self.by_address.iter().map(|(target, state)| HookStatus {
            affects: (state.name() != "attached").then_some(Ok(match target.purpose() {
                Purpose::DataPath => "its-counters",
                Purpose::Reregistration => regions::SIZES,
                Purpose::SlowCall => waits::STUCK,
            })),
            ..state.status(target.operation(), Err(target.address()))
        });
        named.chain(by_address)
    }
}
