// SPDX-License-Identifier: GPL-2.0

//! Keeps the right probes attached, as the mask changes and modules come and go.

use super::{
    all_hooks,
    canary,
    followed,
    traffic::{
        BY_ADDRESS,
        TARGETS, //
    },
    Hook,
    FOLLOWED,
    PROBED, //
};
use crate::{
    engine::{
        Category,
        Mask,
        Recorder, //
    },
    own_error,
    sys::{
        cpu,
        data_path::Target,
        fprobe::{
            self,
            Attachment, //
        },
        module::Module,
        work, //
    }, //
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::prelude::*;

enum State {
    Off,
    Attached(Attachment),
    /// The kernel has no such function, or has not loaded its module.
    NotFound,
    Failed,
}

impl State {
    fn of(result: Result<Attachment>, name: &str) -> Self {
        match result {
            Ok(attachment) => Self::Attached(attachment),
            Err(error) if error == ENOENT => Self::NotFound,
            Err(error) => {
                own_error!("cannot probe {name}: error {}", error.to_errno());
                Self::Failed
            }
        }
    }

    fn is_attached(&self) -> bool {
        matches!(self, Self::Attached(_))
    }

    fn missed(&self) -> usize {
        match self {
            Self::Attached(attachment) => attachment.missed(),
            _ => 0,
        }
    }
}

/// How a hook stands, for `status`.
#[derive(Clone, Copy)]
pub(crate) struct HookStatus {
    pub(crate) name: &'static str,
    /// Its module, or the address of a function that is probed by address.
    pub(crate) module: Result<&'static str, usize>,
    pub(crate) state: &'static str,
    pub(crate) missed: usize,
    /// For one that is lacking: what it would add, or else the categories that need it.
    pub(crate) affects: Option<Result<&'static str, Mask>>,
}

pub(crate) struct Hooks {
    recorder: &'static Recorder,
    named: KVec<(&'static Hook, State)>,
    by_address: KVec<(Target, State)>,
    /// What the user asked for, and what that needs.
    wanted: Mask,
    /// Probes are attached, and do not fire.
    deaf: bool,
    /// For how many more ticks of the watchdog we look for a task that ftrace has left out.
    probation: u32,
    /// The watchdog has found that the probes need an update.
    outdated: bool,
}

/// A minute of ticks, in which any fork that was under way will have ended.
const PROBATION: u32 = 60 * work::WATCHDOG_HZ;

/// What starting over takes off that. It cannot help while another tracer keeps ftrace going.
const RESTART: u32 = PROBATION / 4;

/// Adds the categories that others depend on. Devices are needed too, but not their references.
fn with_needs(mask: Mask) -> Mask {
    use Category::*;
    match mask.has(Counters) {
        true => mask.with(Mask::of(&[Cq, Qp, Srq, Cm])),
        false => mask,
    }
    .within(PROBED)
}

impl Hooks {
    pub(crate) fn new(recorder: &'static Recorder) -> Result<Self> {
        let mut named = KVec::new();
        for hook in all_hooks() {
            named.push((hook, State::Off), GFP_KERNEL)?;
        }
        Ok(Self {
            recorder,
            named,
            by_address: KVec::new(),
            wanted: Mask::NONE,
            deaf: false,
            probation: 0,
            outdated: false,
        })
    }

    /// A module is there if any of its functions is. We cannot ask the kernel.
    fn is_loaded(&self, hook: &Hook) -> bool {
        let host = hook.probe.host;
        let mut siblings = self.named.iter().filter(|(it, _)| it.probe.host == host);
        host.built_in
            || host.modules == ["ib_core"]
            || siblings.any(|(_, state)| matches!(state, State::Attached(_) | State::Failed))
    }

    /// Whether a hook that should be attached is not, while its function may be running.
    fn is_lacking(&self, hook: &Hook, state: &State) -> bool {
        match state {
            State::Failed => true,
            State::NotFound => self.is_loaded(hook),
            State::Off | State::Attached(_) => false,
        }
    }

    /// The categories that would give wrong answers, for want of a hook. One that the kernel has
    /// and we could not attach counts even if optional, since then its function does run.
    pub(crate) fn unavailable(&self) -> Mask {
        let lacking = self.named.iter().filter(|(hook, state)| {
            matches!(state, State::Failed) || (hook.adds.is_none() && self.is_lacking(hook, state))
        });
        let unheard = if self.deaf { PROBED } else { Mask::NONE };
        lacking.fold(unheard, |mask, (hook, _)| mask.with(hook.serves))
    }

    fn attach(hook: &Hook, recorder: &'static Recorder) -> State {
        let (probe, host) = (&hook.probe, hook.probe.host);
        let mut result = Err(ENOENT);
        if host.built_in {
            result = Attachment::by_name(probe, recorder, None);
        } else {
            for module in host.modules {
                if result.as_ref().is_err_and(|error| *error == ENOENT) {
                    result = Attachment::by_name(probe, recorder, Some(module));
                }
            }
        }
        State::of(result, probe.name)
    }

    fn is_deaf(&self) -> bool {
        self.wanted != Mask::NONE && !canary::sings()
    }

    fn misses_a_task(&self) -> bool {
        self.probation > 0 && followed() != Mask::NONE && !fprobe::every_task_is_heard()
    }

    /// A tick of the watchdog. Returns whether probes have stopped firing, or started again, since
    /// the last update.
    pub(crate) fn listen(&mut self) -> bool {
        self.probation = self.probation.saturating_sub(1);
        self.outdated = self.is_deaf() != self.deaf || self.misses_a_task();
        self.outdated
    }

    /// What `listen` last found, once.
    pub(crate) fn take_outdated(&mut self) -> bool {
        core::mem::take(&mut self.outdated)
    }

    /// Attaches and detaches to match `wanted`. Returns the categories that have just come on.
    fn update(&mut self) -> Mask {
        for (hook, state) in self.named.iter_mut() {
            if hook.serves.meets(self.wanted) && matches!(state, State::Off) {
                *state = Self::attach(hook, self.recorder);
            }
        }

        let deaf = self.is_deaf();
        if deaf && !self.deaf {
            own_error!("probes do not fire: is kernel.ftrace_enabled set?");
        }
        self.deaf = deaf;

        let (old, mut new) = (followed(), self.wanted.without(self.unavailable()));
        if new != Mask::NONE {
            new = new.with(Mask::of(&[Category::Device]));
        }
        let (off, on) = (old.without(new), new.without(old));
        self.recorder.uncover(off);
        FOLLOWED.store(new.bits(), Relaxed);
        self.recorder.cover(on);

        // A wait whose hook is about to go would never be seen to end.
        for (hook, state) in self.named.iter_mut() {
            if !hook.serves.meets(self.wanted) && !matches!(state, State::Off) {
                *state = State::Off;
                self.recorder
                    .end_waits(|wait| wait.function == hook.probe.name);
            }
        }
        if !new.has(Category::Counters) {
            self.by_address.clear();
            TARGETS.forget(None);
        }
        if off != Mask::NONE {
            cpu::wait_for_handlers();
            self.recorder.forget(off);
        }
        on
    }

    /// Returns the categories that have just come on, which the caller must catch up with.
    pub(crate) fn want(&mut self, mask: Mask) -> Mask {
        if self.wanted == Mask::NONE {
            self.probation = PROBATION;
        } else if mask != Mask::NONE && self.misses_a_task() {
            // Ftrace looks at all tasks again only after its last probe has gone.
            own_error!("probes missed a task that was being forked, so they start over");
            self.probation = self.probation.saturating_sub(RESTART);
            self.wanted = Mask::NONE;
            self.update();
        }
        self.wanted = with_needs(mask);
        for (_, state) in self
            .named
            .iter_mut()
            .filter(|it| matches!(it.1, State::Failed))
        {
            *state = State::Off;
        }
        self.update()
    }

    /// Probes the data path's functions that have been seen since the last call.
    pub(crate) fn attach_data_path(&mut self) {
        for target in TARGETS
            .iter()
            .filter(|_| followed().has(Category::Counters))
        {
            if self.by_address.iter().all(|(known, _)| *known != target) {
                let attachment = target.attach(BY_ADDRESS, self.recorder);
                let state = State::of(attachment, target.operation());
                if self.by_address.push((target, state), GFP_KERNEL).is_err() {
                    own_error!("no memory to probe {}", target.operation());
                }
            }
        }
    }

    fn is_host(hook: &Hook, module: &Module) -> bool {
        let mut hosts = hook.probe.host.modules.iter();
        hosts.any(|it| it.as_bytes() == module.name())
    }

    /// It has not run yet, so there is nothing of its to catch up with.
    pub(crate) fn module_coming(&mut self, module: &Module) {
        let mut any = false;
        for (hook, state) in self.named.iter_mut() {
            if Self::is_host(hook, module) && !state.is_attached() {
                (*state, any) = (State::Off, true);
            }
        }
        if any {
            self.update();
        }
    }

    pub(crate) fn module_going(&mut self, module: &Module) {
        for (_, state) in self.named.iter_mut() {
            if matches!(state, State::Attached(it) if module.contains(it.address())) {
                *state = State::NotFound;
            }
        }
        TARGETS.forget(Some(module));
        self.by_address
            .retain(|(target, _)| !module.contains(target.address()));
    }

    pub(crate) fn status(&self) -> impl Iterator<Item = HookStatus> + '_ {
        let word = |state: &State, lacking| match state {
            State::Off => "off",
            State::Attached(_) => "attached",
            State::NotFound if lacking => "missing",
            State::NotFound => "waiting",
            State::Failed => "failed",
        };
        let named = self.named.iter().map(move |(hook, state)| {
            let lacking = self.is_lacking(hook, state);
            let adds = hook.adds.filter(|_| !matches!(state, State::Failed));
            HookStatus {
                name: hook.probe.name,
                module: Ok(hook.probe.host.modules.first().copied().unwrap_or("-")),
                state: word(state, lacking),
                missed: state.missed(),
                affects: lacking.then_some(adds.ok_or(hook.serves)),
            }
        });
        Iterator::chain(
            named,
            self.by_address
                .iter()
                .map(move |(target, state)| HookStatus {
                    name: target.operation(),
                    module: Err(target.address()),
                    state: word(state, true),
                    missed: state.missed(),
                    affects: (!state.is_attached()).then_some(Ok("its-counters")),
                }),
        )
    }
}
