// SPDX-License-Identifier: GPL-2.0

//! Puts probes in place, by whatever means the kernel has.

use super::{
    means::{
        KernelProbe,
        Missed,
        Target,
        Thunk,
        Thunks, //
    },
    trampoline::Context,
    Pace,
    Probe, //
};
use crate::os::{
    bindings,
    error::{
        Error,
        Result,
        ENOENT, //
    },
    module::Module,
    platform::Boxed, //
};
use core::ptr::from_ref;

/// If not, probes that need a function's return are kretprobes.
pub(crate) fn uses_fprobe() -> bool {
    // SAFETY: It is a constant.
    unsafe { bindings::rr_hooks_use_fprobe }
}

/// False if some task passes unseen through every probe that has an exit handler.
///
/// Ftrace equips the tasks that exist when the first such fprobe is attached, and those whose fork
/// begins later. One that was being forked at that moment is left out for as long as it lives.
pub(crate) fn every_task_is_seen() -> bool {
    // SAFETY: It only walks the list of tasks, under RCU.
    unsafe { bindings::rr_hooks_see_every_task() }
}

/// The tags of the probes that have missed a call since this was last asked, ORed together.
pub(crate) fn probes_that_missed() -> Missed {
    // SAFETY: It can be called in any context but NMI.
    unsafe { bindings::rr_hooks_that_missed() }
}

/// Call it before detaching every probe. They may stop firing at once.
///
/// Where probes share one `ftrace_ops`, each change to it while it runs makes ftrace go through all
/// the kernel's functions. Paused, which is how it starts, it changes for nothing.
pub(crate) fn pause_probes() {
    // SAFETY: The helper has a lock of its own, which attaching and detaching take too.
    unsafe { bindings::rr_hooks_pause() }
}

/// Call it after attaching probes. Until then they may not fire.
pub(crate) fn resume_probes() {
    // SAFETY: The helper has a lock of its own, which attaching and detaching take too.
    unsafe { bindings::rr_hooks_resume() }
}

/// Which means sees the calls of a function that begin now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// None has been tried yet.
    Neither,
    Probe,
    Thunk,
    /// The thunk had to step aside, and no probe could take its place.
    Lost(Error),
}

/// A probe that is in place. That of a hot function fires only after [`Attachment::settle`].
///
/// # Invariants
///
/// The handlers of `target` are given `context`, which is dropped after `probe` and `thunk`.
pub(crate) struct Attachment<X: 'static> {
    probe: Option<KernelProbe>,
    thunk: Option<Thunk>,
    context: Boxed<Context<X>>,
    target: Target,
    /// It is `Cold` if the probe can have no thunk.
    pace: Pace,
    pub(super) way: Way,
    /// What [`Attachment::switch`] makes of `way`.
    pub(super) next: Way,
    /// What the kernel's probes have missed that are detached by now.
    missed_earlier: Missed,
}

// SAFETY: A hook can be detached from any thread.
unsafe impl<X: Sync> Send for Attachment<X> {}

impl<X: Sync> Attachment<X> {
    /// Attaches to the function of the probe's name, in `module` or else in the kernel itself.
    pub(crate) fn by_name(
        probe: &'static Probe<X>,
        context: &'static X,
        module: Option<&Module>,
        tag: u32,
    ) -> Result<Self> {
        let address = module
            .map_or(Some(0), |module| module.function(probe.name))
            .ok_or(ENOENT)?;
        // SAFETY: It is the function that the probe was made for.
        unsafe { Self::by_address(probe, context, address, tag) }
    }

    /// # Safety
    ///
    /// If a function starts at `address`, it has the signature that `probe` was made for. Zero
    /// stands for the kernel's own function of the probe's name.
    pub(crate) unsafe fn by_address(
        probe: &'static Probe<X>,
        context: &'static X,
        address: usize,
        tag: u32,
    ) -> Result<Self> {
        let filter_context = from_ref(context).cast();
        let context = Boxed::holding(Context::new(context, &probe.name))?;
        let pace = match probe.exit.is_some() && Thunks::exist() {
            true => probe.pace,
            false => Pace::Cold,
        };
        let handlers = bindings::rr_handlers {
            context: from_ref::<Context<X>>(&context).cast(),
            entry: probe.entry,
            exit: probe.exit,
            instead: probe.instead,
            filter: probe.filter,
            filter_context,
            carried_size: probe.carried_size,
            tag,
            counts_calls: pace != Pace::Cold,
        };
        // INVARIANT: By the invariant of `Probe` the handlers fit `context`, which will not move. The
        // caller promises that they fit the function.
        let mut attachment = Self {
            probe: None,
            thunk: None,
            context,
            target: Target {
                handlers,
                name: probe.name,
                address,
            },
            pace,
            way: Way::Neither,
            next: Way::Neither,
            missed_earlier: Missed::NONE,
        };
        if pace == Pace::Cold {
            attachment.settle()?;
        }
        Ok(attachment)
    }

    /// Attaches the kernel's probe if the function has got no thunk. Fails if its calls go unseen.
    pub(crate) fn settle(&mut self) -> Result {
        match self.way {
            Way::Neither => {
                self.attach_probe(false)?;
                (self.way, self.next) = (Way::Probe, Way::Probe);
                Ok(())
            }
            Way::Probe | Way::Thunk => Ok(()),
            Way::Lost(error) => Err(error),
        }
    }

    pub(super) fn attach_probe(&mut self, is_muted: bool) -> Result {
        if self.probe.is_none() {
            // SAFETY: By the type invariant the context is dropped after the probe.
            self.probe = Some(unsafe { KernelProbe::attach(&self.target, is_muted) }?);
        }
        Ok(())
    }

    pub(super) fn reserve_thunk(&mut self, thunks: &mut Thunks) {
        if self.pace != Pace::Cold && self.thunk.is_none() {
            // SAFETY: By the type invariant the context is dropped after the thunk. `Function::new` was
            // promised that the pace is true.
            self.thunk = unsafe { thunks.get(&self.target, self.pace == Pace::HotMayHang) };
        }
    }

    /// Its thunk, unless that sees the calls already.
    pub(super) fn idle_thunk(&self) -> Option<&Thunk> {
        self.thunk.as_ref().filter(|_| self.way != Way::Thunk)
    }

    /// Has the `next` means see the calls from now on. It does not sleep.
    pub(super) fn switch(&mut self) {
        self.way = self.next;
        if let Some(thunk) = &self.thunk {
            thunk.switch(self.way == Way::Thunk);
        }
        if let Some(probe) = &self.probe {
            probe.mute(self.way != Way::Probe);
        }
    }

    /// Detaches the kernel's probe if it has handed over to the thunk, and has seen its last call return.
    pub(crate) fn drop_spare_probe(&mut self) {
        if self.way == Way::Thunk && self.probe.as_ref().is_some_and(KernelProbe::is_idle) {
            self.missed_earlier = self.missed();
            self.probe = None;
        }
    }

    pub(crate) fn is_in(&self, module: &Module) -> bool {
        module.contains(self.target.address)
    }

    /// How many calls the kernel knows that it missed.
    pub(crate) fn missed(&self) -> Missed {
        let earlier = self.missed_earlier;
        let since = self
            .probe
            .as_ref()
            .map_or(Missed::NONE, KernelProbe::missed);
        Missed {
            in_interrupts: earlier.in_interrupts.wrapping_add(since.in_interrupts),
            anywhere: earlier.anywhere.wrapping_add(since.anywhere),
        }
    }

    /// Whether a call has shown that the function is not what we took it for.
    pub(crate) fn is_refuted(&self) -> bool {
        self.context.is_refuted()
    }
}
