// SPDX-License-Identifier: GPL-2.0

//! The two means by which C gets a call to a handler.
//!
//! A [`KernelProbe`] is an fprobe or a kretprobe, or a plain callback of ftrace for a hook that needs
//! no return. A [`Thunk`] calls the function itself, at a sixth of the cost of a return probe. But only
//! one tracer can claim a function for that. helpers/hook_thunk.h tells more.

use crate::os::{
    bindings,
    error::{
        to_result,
        Result, //
    },
    platform::Buffer, //
};
use core::{
    ffi::c_void,
    ptr::{
        null_mut,
        NonNull, //
    }, //
};

/// Missed calls, by what is known of who made them.
pub(crate) type Missed = bindings::rr_missed;

impl Missed {
    pub(crate) const NONE: Self = Self {
        in_interrupts: 0,
        anywhere: 0,
    };
}

/// What a hook attaches, and where.
///
/// # Invariants
///
/// The handlers fit their context and the function. That is the one at `address`, or if that is zero
/// the kernel's own function `name`.
pub(super) struct Target {
    pub(super) handlers: bindings::rr_handlers,
    pub(super) name: &'static str,
    pub(super) address: usize,
}

impl Target {
    fn with_name<T>(&self, work: impl FnOnce(*const u8) -> T) -> T {
        let mut buffer = [0; 64];
        work(Buffer::format(&mut buffer, format_args!("{}", self.name)).as_c_str())
    }
}

/// # Invariants
///
/// The hook is attached.
pub(super) struct KernelProbe(*mut bindings::rr_hook);

impl KernelProbe {
    /// # Safety
    ///
    /// The handlers' context outlives the result.
    pub(super) unsafe fn attach(target: &Target, is_muted: bool) -> Result<Self> {
        let (mut hook, handlers) = (null_mut(), &target.handlers);
        // SAFETY: By the invariant of `Target` the handlers fit, and their context stays.
        to_result(target.with_name(|name| unsafe {
            bindings::rr_hook_attach(&mut hook, handlers, name, target.address, is_muted)
        }))?;
        // INVARIANT: It has just been attached.
        Ok(Self(hook))
    }

    /// A muted probe ignores new calls, but sees the return of those that it saw begin.
    pub(super) fn mute(&self, is_muted: bool) {
        // SAFETY: By the type invariant it is attached.
        unsafe { bindings::rr_hook_mute(self.0, is_muted) }
    }

    /// Whether every call that it saw begin has returned. That is counted only for hot functions.
    pub(super) fn is_idle(&self) -> bool {
        // SAFETY: By the type invariant it is attached.
        unsafe { bindings::rr_hook_is_idle(self.0) }
    }

    pub(super) fn missed(&self) -> Missed {
        // SAFETY: By the type invariant it is attached.
        unsafe { bindings::rr_hook_missed(self.0) }
    }
}

impl Drop for KernelProbe {
    fn drop(&mut self) {
        // SAFETY: By the type invariant it is attached. This waits for running handlers.
        unsafe { bindings::rr_hook_detach(self.0) };
    }
}

/// # Invariants
///
/// It came from `rr_thunk_get`. It is used and dropped only by whoever has the [`Thunks`] mutably.
pub(super) struct Thunk(NonNull<bindings::rr_thunk>);

impl Thunk {
    pub(super) fn has_claim(&self) -> bool {
        // SAFETY: By the type invariant it is ours.
        unsafe { bindings::rr_thunk_has_claim(self.0.as_ptr()) }
    }

    /// Says whether calls come here, while the function is claimed.
    pub(super) fn switch(&self, on: bool) {
        // SAFETY: By the type invariant it is ours.
        unsafe { bindings::rr_thunk_switch(self.0.as_ptr(), on) }
    }
}

impl Drop for Thunk {
    fn drop(&mut self) {
        // SAFETY: By the type invariant it is ours, and no other call of the pool is under way. This
        // waits for running handlers.
        unsafe { bindings::rr_thunk_put(self.0.as_ptr()) };
    }
}

/// The pool of thunks, which has no lock of its own.
pub(crate) struct Thunks(());

impl Thunks {
    /// # Safety
    ///
    /// There is only one. Whoever owns it also owns every attachment that is given to it, and drops
    /// those first.
    pub(crate) unsafe fn new() -> Self {
        Self(())
    }

    /// Whether this kernel can have any.
    pub(super) fn exist() -> bool {
        // SAFETY: It is a constant.
        unsafe { bindings::rr_hooks_have_thunks }
    }

    /// A thunk that is switched off, and has not claimed its function.
    ///
    /// # Safety
    ///
    /// The handlers' context outlives the result. Unless `may_hang`, every call of the function
    /// returns soon.
    pub(super) unsafe fn get(&mut self, target: &Target, may_hang: bool) -> Option<Thunk> {
        // SAFETY: By the invariant of `Target` the handlers fit, and their context stays.
        let thunk = target.with_name(|name| unsafe {
            bindings::rr_thunk_get(&target.handlers, name, target.address, may_hang)
        });
        // INVARIANT: `Thunks::new` was promised that its owner will own this too.
        NonNull::new(thunk).map(Thunk)
    }

    /// Claims the functions of as many of `thunks` as no other tracer has claimed.
    pub(super) fn claim<'a>(&mut self, thunks: impl Iterator<Item = &'a Thunk>) {
        let mut list = [null_mut(); bindings::RR_THUNKS as usize];
        let places = list.iter_mut().zip(thunks);
        let count = places.map(|(to, thunk)| *to = thunk.0.as_ptr()).count();
        // SAFETY: They are thunks that we have borrowed, and we have the pool to ourselves.
        unsafe { Self::claim_in_batches(list.get(..count).unwrap_or(&[])) };
    }

    /// Ftrace grants a batch whole or not at all, and takes long to end each. So a batch that is
    /// refused is halved, which keeps them few. That recurses at most seven times.
    ///
    /// # Safety
    ///
    /// `batch` has thunks of the pool, which nobody else is using.
    unsafe fn claim_in_batches(batch: &[*mut bindings::rr_thunk]) {
        // SAFETY: The caller promises this.
        let is_refused = unsafe { bindings::rr_thunks_claim(batch.as_ptr(), batch.len()) } != 0;
        let halves = batch.split_at_checked(batch.len() / 2);
        if let Some((first, second)) = halves.filter(|_| is_refused && batch.len() > 1) {
            // SAFETY: They are parts of `batch`.
            unsafe {
                Self::claim_in_batches(first);
                Self::claim_in_batches(second);
            }
        }
    }

    /// Gives up the function of each thunk that is switched off.
    pub(super) fn unclaim(&mut self) {
        // SAFETY: We have the pool to ourselves.
        unsafe { bindings::rr_thunks_unclaim() }
    }

    /// Call it before dropping every attachment, which is then much quicker. No thunk fires again.
    pub(crate) fn stop(&mut self) {
        // SAFETY: We have the pool to ourselves.
        unsafe { bindings::rr_thunks_stop() }
    }
}

impl Drop for Thunks {
    fn drop(&mut self) {
        // SAFETY: `new` was promised that every thunk has been put by now.
        unsafe { bindings::rr_thunks_drain() }
    }
}

/// Runs `work`, which must not sleep, while no CPU is among the tracers of any function.
pub(super) fn with_cpus_stopped(mut work: &mut (dyn FnMut() + Send)) {
    /// # Safety
    ///
    /// `work` points to the argument of the function around this one.
    unsafe extern "C" fn run(work: *mut c_void) -> i32 {
        // SAFETY: The caller promises this, and that function waits for us.
        unsafe { (*work.cast::<&mut (dyn FnMut() + Send)>())() };
        0
    }
    // SAFETY: It calls `run` once, and returns afterwards.
    unsafe { bindings::rr_with_cpus_stopped(Some(run), (&raw mut work).cast()) };
}
