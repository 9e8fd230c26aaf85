// SPDX-License-Identifier: GPL-2.0

//! The functions that C calls at a probe, which check the registers and give them their types.

use super::{
    Call,
    Enter,
    Leave,
    OnEntry,
    OnReturn,
    Probe,
    Unwatched, //
};
use crate::os::{
    bindings::rr_frame,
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
    mem::transmute,
    sync::atomic::{
        AtomicU8,
        Ordering::Relaxed, //
    }, //
};

pub(super) type Entry =
    unsafe extern "C" fn(*const c_void, *const rr_frame, *const usize, *mut c_void) -> bool;
pub(super) type Exit = unsafe extern "C" fn(*const c_void, *const rr_frame, usize, *mut c_void);

/// What the calls so far have shown of a signature. It is a [`Check`].
pub(super) struct Verdict(AtomicU8);

impl Verdict {
    fn new() -> Self {
        Self(AtomicU8::new(Check::Unsure as u8))
    }

    pub(super) fn is_refuted(&self) -> bool {
        self.0.load(Relaxed) == Check::Fail as u8
    }

    /// Whether the handler may run. `check` is called until it has passed or failed.
    #[inline(always)]
    fn admits(&self, check: impl Fn() -> Check) -> bool {
        self.0.load(Relaxed) == Check::Pass as u8 || self.decide(&check)
    }

    #[cold]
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
}

/// What C passes to a trampoline first.
pub(super) struct Context<X: 'static> {
    probe: &'static Probe<X>,
    context: &'static X,
    /// A call can outlast its attachment, and return into another at the same address.
    id: u64,
    pub(super) at_entry: Verdict,
    pub(super) at_exit: Verdict,
}

/// What an entry handler leaves for its exit handler.
#[repr(C)]
pub(super) struct Saved<C> {
    id: u64,
    registers: Registers,
    carried: C,
}

impl<X> Context<X> {
    pub(super) fn new(probe: &'static Probe<X>, context: &'static X, id: u64) -> Self {
        Self {
            probe,
            context,
            id,
            at_entry: Verdict::new(),
            at_exit: Verdict::new(),
        }
    }

    /// # Safety
    ///
    /// These are the first two arguments of a running trampoline for `X`.
    #[inline(always)]
    unsafe fn of<'a>(this: *const c_void, caller: *const rr_frame) -> (&'a Self, Call<'a, X>) {
        // SAFETY: The context is freed only after handlers finish, and the frame is C's local.
        let (this, caller) = unsafe { (&*this.cast::<Self>(), &*caller.cast()) };
        let call = Call {
            context: this.context,
            caller,
            function: &this.probe.name,
        };
        (this, call)
    }

    /// # Safety
    ///
    /// `registers` are those of a call of a function that is said to take `A`.
    #[inline(always)]
    unsafe fn arguments<'a, A: Arguments>(&self, registers: &Registers) -> Option<A::Refs<'a>> {
        let admitted = self.at_entry.admits(move || A::check(registers));
        // SAFETY: This call or an earlier one has passed the check of every argument and result.
        // `Function::new` was promised that the signature is then right.
        admitted.then(|| unsafe { A::from_registers(registers) })?
    }

    /// # Safety
    ///
    /// `data` is what an entry trampoline was given, and fits a `Saved<C>`.
    #[inline(always)]
    unsafe fn save<C>(&self, data: *mut c_void, registers: Registers, carried: C) {
        let saved = Saved {
            id: self.id,
            registers,
            carried,
        };
        // SAFETY: The caller promises this.
        unsafe { data.cast::<Saved<C>>().write(saved) };
    }

    /// # Safety
    ///
    /// `result` and `data` are what an exit trampoline was given, for a function that is said to
    /// have these types and whose entry trampoline saves a `C`.
    #[inline(always)]
    unsafe fn restore<'a, K: Arguments, R: Value, C: Copy>(
        &self,
        result: usize,
        data: *mut c_void,
    ) -> Option<(C, K::Refs<'a>, R::Ref<'a>)> {
        // SAFETY: Whichever of our entry trampolines it was for, it is a word or more.
        if unsafe { data.cast::<u64>().read() } != self.id {
            return None;
        }
        // SAFETY: Our own entry trampoline saved it.
        let saved = unsafe { &*data.cast::<Saved<C>>() };
        if !self
            .at_exit
            .admits(move || K::check(&saved.registers).min(R::check(result)))
        {
            return None;
        }
        // SAFETY: This call or an earlier one has passed the check of every argument and result.
        // `Function::new` was promised that the signature is then right.
        unsafe {
            Some((
                saved.carried,
                K::from_registers(&saved.registers)?,
                R::from_word(result)?,
            ))
        }
    }
}

/// Defines a function for C to call, which has `$this` and `$call` at hand.
macro_rules! trampoline {
    (fn $name:ident<$($type:ident: $bound:path),*>
        ($this:ident, $call:ident, $third:ident: $third_type:ty, $data:ident)
        $(-> $result:ty)? $body:block) => {
        /// # Safety
        ///
        /// Only the helpers call it, for a [`Probe`] whose invariant names it.
        pub(super) unsafe extern "C" fn $name<X: 'static, $($type: $bound),*>(
            this: *const c_void,
            caller: *const rr_frame,
            $third: $third_type,
            $data: *mut c_void,
        ) $(-> $result)? {
            // SAFETY: We are a running trampoline.
            let ($this, $call) = unsafe { Context::<X>::of(this, caller) };
            $body
        }
    };
}

trampoline! {
    fn entry_only<A: Arguments>(this, call, registers: *const usize, _data) -> bool {
        // SAFETY: By the invariant of `Probe`, these are the handler's and the arguments' types.
        unsafe {
            if let Some(arguments) = this.arguments::<A>(&*registers.cast()) {
                transmute::<*const (), OnEntry<X, A>>(this.probe.enter)(&call, arguments);
            }
        }
        true
    }
}

trampoline! {
    fn instead<A: Arguments>(this, call, registers: *const usize, _data) -> bool {
        // SAFETY: By the invariant of `Probe`, these are the handler's and the arguments' types.
        unsafe {
            let arguments = this.arguments::<A>(&*registers.cast());
            if let Some(((_, handler), arguments)) = this.probe.instead.zip(arguments) {
                transmute::<*const (), OnEntry<X, A>>(handler)(&call, arguments);
            }
        }
        false
    }
}

trampoline! {
    fn unwatched<>(this, call, _registers: *const usize, _data) -> bool {
        if let Some((_, handler)) = this.probe.instead {
            // SAFETY: By the invariant of `Probe`, this is the handler's type.
            unsafe { transmute::<*const (), Unwatched<X>>(handler)(&call) };
        }
        false
    }
}

trampoline! {
    fn save_only<K: Arguments>(this, _call, registers: *const usize, data) -> bool {
        // SAFETY: By the invariant of `Probe`, `data` fits.
        unsafe { this.save(data, K::keep(&*registers.cast()), ()) };
        true
    }
}

trampoline! {
    fn entry<A: Arguments, C: Copy>(this, call, registers: *const usize, data) -> bool {
        // SAFETY: By the invariant of `Probe`, these are the types and `data` fits.
        unsafe {
            let enter = transmute::<*const (), Enter<X, A, C>>(this.probe.enter);
            let registers = &*registers.cast();
            let carried = this.arguments::<A>(registers).and_then(|it| enter(&call, it));
            carried.map(|carried| this.save(data, *registers, carried)).is_some()
        }
    }
}

trampoline! {
    fn exit_only<K: Arguments, R: Value>(this, call, result: usize, data) {
        // SAFETY: By the invariant of `Probe`, these are the types.
        unsafe {
            if let Some(((), kept, result)) = this.restore::<K, R, ()>(result, data) {
                transmute::<*const (), OnReturn<X, K, R>>(this.probe.leave)(&call, kept, result);
            };
        }
    }
}

trampoline! {
    fn exit<K: Arguments, R: Value, C: Copy>(this, call, result: usize, data) {
        // SAFETY: By the invariant of `Probe`, these are the types.
        unsafe {
            if let Some((carried, kept, result)) = this.restore::<K, R, C>(result, data) {
                let leave = transmute::<*const (), Leave<X, K, R, C>>(this.probe.leave);
                leave(&call, carried, kept, result);
            };
        }
    }
}
