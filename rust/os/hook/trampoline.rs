// SPDX-License-Identifier: GPL-2.0

//! The functions that C calls at a probe, which check the registers and give them their types.
//!
//! Each is compiled anew for each handler, whose type is a parameter. So the handler can be inlined.

use super::{
    Call,
    Enter,
    Leave,
    OnReturn, //
};
use crate::os::{
    bindings::rr_call,
    value::{
        Arguments,
        Check,
        Registers,
        Value, //
    },
    work, //
};
use core::{
    ffi::c_void,
    ptr::NonNull,
    sync::atomic::{
        AtomicU8,
        Ordering::Relaxed, //
    }, //
};

pub(super) type Entry =
    unsafe extern "C" fn(usize, usize, usize, usize, *const c_void, *mut rr_call) -> bool;
pub(super) type Exit = unsafe extern "C" fn(*const c_void, *const rr_call, usize);

/// What the calls so far have shown of a signature. It is a [`Check`].
struct Verdict(AtomicU8);

impl Verdict {
    fn new() -> Self {
        Self(AtomicU8::new(Check::Unsure as u8))
    }

    fn is_refuted(&self) -> bool {
        self.0.load(Relaxed) == Check::Fail as u8
    }

    #[inline(always)]
    fn has_passed(&self) -> bool {
        self.0.load(Relaxed) == Check::Pass as u8
    }

    /// Whether the handler may run, while the signature has not passed yet.
    #[inline(never)]
    fn decide(&self, check: &dyn Fn() -> Check) -> bool {
        if self.is_refuted() {
            return false;
        }
        let found = check();
        match found {
            Check::Unsure | Check::Again => {}
            Check::Pass => {
                // Another CPU may have refuted it meanwhile, and that stands.
                let _ = self
                    .0
                    .compare_exchange(Check::Unsure as u8, found as u8, Relaxed, Relaxed);
            }
            Check::Fail => {
                self.0.store(found as u8, Relaxed);
                work::request_upkeep();
            }
        }
        found >= Check::Again
    }

    /// Takes the registers one by one, so that a caller need not put them in memory.
    #[cold]
    #[inline(never)]
    fn decide_at_entry<A: Arguments>(&self, a0: usize, a1: usize, a2: usize, a3: usize) -> bool {
        self.decide(&|| A::check(&[a0, a1, a2, a3]))
    }

    #[cold]
    #[inline(never)]
    fn decide_at_exit<K: Arguments, R: Value>(&self, kept: &Registers, result: usize) -> bool {
        self.decide(&|| K::check(kept).min(R::check(result)))
    }
}

/// What C passes to the trampolines of one attachment.
pub(super) struct Context<X: 'static> {
    context: &'static X,
    function: &'static &'static str,
    at_entry: Verdict,
    at_exit: Verdict,
}

impl<X> Context<X> {
    pub(super) fn new(context: &'static X, function: &'static &'static str) -> Self {
        Self {
            context,
            function,
            at_entry: Verdict::new(),
            at_exit: Verdict::new(),
        }
    }

    pub(super) fn is_refuted(&self) -> bool {
        self.at_entry.is_refuted() || self.at_exit.is_refuted()
    }

    /// # Safety
    ///
    /// A running trampoline for `X` has been given these two.
    #[inline(always)]
    unsafe fn of<'a>(this: *const c_void, raw: *const rr_call) -> (&'a Self, Call<'a, X>) {
        // SAFETY: The context is freed only after handlers finish. C has filled in the caller, and
        // `Frame` is `struct rr_frame`.
        let (this, caller) =
            unsafe { (&*this.cast::<Self>(), &*(&raw const (*raw).caller).cast()) };
        let call = Call {
            context: this.context,
            caller,
            function: this.function,
        };
        (this, call)
    }

    /// # Safety
    ///
    /// `registers` are those of a call of a function that is said to take `A`.
    #[inline(always)]
    unsafe fn arguments<'a, A: Arguments>(&self, registers: Registers) -> Option<A::Refs<'a>> {
        let [a0, a1, a2, a3] = A::keep(&registers);
        if !self.at_entry.has_passed() && !self.at_entry.decide_at_entry::<A>(a0, a1, a2, a3) {
            return None;
        }
        // SAFETY: This call or an earlier one has passed the check of every argument.
        // `Function::new` was promised that the signature is then right.
        unsafe { A::from_registers(&registers) }
    }

    /// # Safety
    ///
    /// An exit trampoline has been given `raw` and `result`, for a function that is said to keep `K`
    /// and to return `R`.
    #[inline(always)]
    unsafe fn outcome<'a, K: Arguments, R: Value>(
        &self,
        raw: *const rr_call,
        result: usize,
    ) -> Option<(K::Refs<'a>, R::Ref<'a>)> {
        // SAFETY: C keeps the arguments for every hook that has an exit handler.
        let kept = unsafe { &(*raw).arguments };
        if !self.at_exit.has_passed() && !self.at_exit.decide_at_exit::<K, R>(kept, result) {
            return None;
        }
        // SAFETY: This call or an earlier one has passed the check of every argument and result.
        // `Function::new` was promised that the signature is then right.
        unsafe { Some((K::from_registers(kept)?, R::from_word(result)?)) }
    }
}

/// The one value of a function's own type, or of a closure that captures nothing.
///
/// # Safety
///
/// A value of `F` has been made.
#[inline(always)]
pub(super) unsafe fn handler<F: Copy>() -> F {
    const {
        assert!(
            size_of::<F>() == 0,
            "a handler cannot be a pointer or capture"
        )
    };
    // SAFETY: Reading no bytes needs only alignment, and the result is a copy of the caller's value.
    unsafe { NonNull::dangling().read() }
}

/// Runs `F`, and leaves what it returns for [`exit`].
///
/// # Safety
///
/// Only the helpers call it, for a [`Probe`](super::Probe) whose invariant names it.
pub(super) unsafe extern "C" fn entry<X: 'static, A: Arguments, C, F: Enter<X, A, C>>(
    a0: usize,
    a1: usize,
    a2: usize,
    a3: usize,
    this: *const c_void,
    raw: *mut rr_call,
) -> bool {
    // SAFETY: By the invariant of `Probe`, these are the types, and there is room for a `C`.
    unsafe {
        let (this, call) = Context::<X>::of(this, raw);
        let arguments = this.arguments::<A>([a0, a1, a2, a3]);
        let Some(carried) = arguments.and_then(|arguments| handler::<F>()(&call, arguments)) else {
            return false;
        };
        (&raw mut (*raw).carried).cast::<C>().write(carried);
    }
    true
}

/// As [`entry`], for a hook that has a filter. Returns whether the filter can be trusted with the arguments.
///
/// # Safety
///
/// As for [`entry`].
pub(super) unsafe extern "C" fn behind_filter<X: 'static, A: Arguments, F: Enter<X, A, ()>>(
    a0: usize,
    a1: usize,
    a2: usize,
    a3: usize,
    this: *const c_void,
    raw: *mut rr_call,
) -> bool {
    // SAFETY: The caller promises this.
    unsafe {
        entry::<X, A, (), F>(a0, a1, a2, a3, this, raw);
        Context::<X>::of(this, raw).0.at_entry.has_passed()
    }
}

/// Runs `F`, which needs no argument.
///
/// # Safety
///
/// As for [`entry`].
pub(super) unsafe extern "C" fn unwatched<X: 'static, F: Fn(&Call<'_, X>) + Copy>(
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    this: *const c_void,
    raw: *mut rr_call,
) -> bool {
    // SAFETY: By the invariant of `Probe`, these are the types.
    unsafe { handler::<F>()(&Context::<X>::of(this, raw).1) };
    false
}

/// Runs `F`, for a hook that has no entry handler.
///
/// # Safety
///
/// As for [`entry`].
pub(super) unsafe extern "C" fn exit_only<X: 'static, K: Arguments, R: Value, F>(
    this: *const c_void,
    raw: *const rr_call,
    result: usize,
) where
    F: OnReturn<X, K, R>,
{
    // SAFETY: By the invariant of `Probe`, these are the types.
    unsafe {
        let (this, call) = Context::<X>::of(this, raw);
        if let Some((kept, result)) = this.outcome::<K, R>(raw, result) {
            handler::<F>()(&call, kept, result);
        };
    }
}

/// Runs `F` with what [`entry`] has left.
///
/// # Safety
///
/// As for [`entry`].
pub(super) unsafe extern "C" fn exit<X: 'static, K: Arguments, R: Value, C, F>(
    this: *const c_void,
    raw: *const rr_call,
    result: usize,
) where
    F: Leave<X, K, R, C>,
{
    // SAFETY: By the invariant of `Probe`, these are the types. C calls us only for a call whose
    // entry trampoline has returned true, and so has written a `C`.
    unsafe {
        let (this, call) = Context::<X>::of(this, raw);
        if let Some((kept, result)) = this.outcome::<K, R>(raw, result) {
            let carried = (&raw const (*raw).carried).cast::<C>().read();
            handler::<F>()(&call, carried, kept, result);
        };
    }
}
