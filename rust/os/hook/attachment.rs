// SPDX-License-Identifier: GPL-2.0

//! Puts probes in place, by whatever means the kernel has.

use super::{
    trampoline::Context,
    Probe, //
};
use crate::os::{
    bindings,
    clock,
    error::{
        to_result,
        Result,
        ENOENT, //
    },
    module::Module,
    platform::{
        Boxed,
        Buffer, //
    }, //
};
use core::ptr::{
    from_ref,
    null_mut, //
};

/// Missed calls, by what is known of who made them.
pub(crate) type Missed = bindings::rr_missed;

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

/// A probe that is in place.
///
/// # Invariants
///
/// `hook` is attached, and its handlers are given `context`.
pub(crate) struct Attachment<X: 'static> {
    hook: *mut bindings::rr_hook,
    context: Boxed<Context<X>>,
    address: usize,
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
            .map_or(Some(0), |it| it.function(probe.name))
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
        let context = Boxed::holding(Context::new(probe, context, clock::now()))?;
        let handlers = bindings::rr_handlers {
            context: from_ref::<Context<X>>(&context).cast(),
            entry: Some(probe.entry),
            exit: probe.exit,
            instead: probe.instead.map(|(trampoline, _)| trampoline),
            data_size: probe.data_size,
            tag,
        };
        let (mut hook, mut buffer) = (null_mut(), [0; 64]);
        let name = Buffer::format(&mut buffer, format_args!("{}", probe.name));
        // SAFETY: By the invariant of `Probe` the handlers fit `context`, which will not move.
        to_result(unsafe {
            bindings::rr_hook_attach(&mut hook, &handlers, name.as_c_str(), address)
        })?;
        // INVARIANT: It has just been attached.
        Ok(Self {
            hook,
            context,
            address,
        })
    }

    pub(crate) fn is_in(&self, module: &Module) -> bool {
        module.contains(self.address)
    }

    /// How many calls the kernel knows that it missed.
    pub(crate) fn missed(&self) -> Missed {
        // SAFETY: By the type invariant it is attached.
        unsafe { bindings::rr_hook_missed(self.hook) }
    }

    /// Whether a call has shown that the function is not what we took it for.
    pub(crate) fn is_refuted(&self) -> bool {
        self.context.at_entry.is_refuted() || self.context.at_exit.is_refuted()
    }
}

impl<X> Drop for Attachment<X> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant it is attached. This waits for running handlers.
        unsafe { bindings::rr_hook_detach(self.hook) };
    }
}
