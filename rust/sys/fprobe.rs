// SPDX-License-Identifier: GPL-2.0

//! Typed handlers on kernel functions.
//!
//! A [`Function`] states a signature, which is the one unsafe step. Handlers are then ordinary
//! functions of references. They run with preemption off, and perhaps with interrupts off.

use super::value::{
    Arguments,
    Registers,
    Value, //
};
use crate::{
    bindings::{
        self,
        fprobe,
        ftrace_regs, //
    },
    engine::{
        Mask,
        Reason,
        Recorder, //
    }, //
};
use core::{
    marker::PhantomData,
    mem::transmute, //
};
use kernel::{
    error::to_result,
    prelude::*,
    types::Opaque, //
};

/// One call of a probed function.
pub(crate) struct Call<'a> {
    pub(crate) recorder: &'a Recorder,
    /// Its return address. After a tail call, that is in the caller's caller.
    pub(crate) caller: usize,
    pub(crate) function: &'static str,
    /// In an exit handler, its registers. Null otherwise.
    returning: *mut ftrace_regs,
}

impl Call<'_> {
    /// The caller's frame, if the call is returning.
    pub(crate) fn frame(&self) -> Option<super::code::Frame> {
        let mut frame = bindings::rr_frame {
            ip: 0,
            sp: 0,
            fp: 0,
        };
        (!self.returning.is_null()).then(|| {
            // SAFETY: A `Call` lasts only as long as its handler, whose registers these are.
            unsafe { bindings::rr_frame_at_return(self.returning, &mut frame) };
            super::code::Frame(frame)
        })
    }

    /// The same call, for a function that it stands for.
    pub(crate) fn named(&self, function: &'static str) -> Self {
        Self { function, ..*self }
    }
}

/// The modules that a function may be in.
#[derive(PartialEq, Eq)]
pub(crate) struct Host {
    /// It has moved between releases if there are several. The first is its present one.
    pub(crate) modules: &'static [&'static str],
    pub(crate) built_in: bool,
}

/// A function that takes `A` and returns `R`. `K` is what is still valid of `A` when it returns.
pub(crate) struct Function<A, R, K> {
    host: &'static Host,
    name: &'static str,
    _signature: PhantomData<fn(A, K) -> R>,
}

type OnEntry<A> = for<'a> fn(&'a Call<'a>, <A as Arguments>::Refs<'a>) -> Option<()>;
type Enter<A, C> = for<'a> fn(&'a Call<'a>, <A as Arguments>::Refs<'a>) -> Option<C>;
type Leave<K, R, C> =
    for<'a> fn(&'a Call<'a>, C, <K as Arguments>::Refs<'a>, <R as Value>::Ref<'a>) -> Option<()>;
type OnReturn<K, R> =
    for<'a> fn(&'a Call<'a>, <K as Arguments>::Refs<'a>, <R as Value>::Ref<'a>) -> Option<()>;

/// What an entry handler leaves for its exit handler.
#[repr(C)]
struct Saved<C> {
    /// A call can outlast its attachment, and return into another at the same address.
    attachment: u64,
    registers: Registers,
    carried: C,
}

/// Handlers for one function.
///
/// # Invariants
///
/// `entry` and `exit` are trampolines for the function's true signature. `enter` and `leave` are
/// function pointers of the types that they expect, and `data_size` is what they save.
#[derive(Clone, Copy)]
pub(crate) struct Probe {
    pub(crate) host: &'static Host,
    pub(crate) name: &'static str,
    entry: bindings::fprobe_entry_cb,
    exit: bindings::fprobe_exit_cb,
    enter: *const (),
    leave: *const (),
    data_size: usize,
}

// SAFETY: The raw pointers are to functions.
unsafe impl Send for Probe {}
// SAFETY: As above.
unsafe impl Sync for Probe {}

impl<A: Arguments, R: Value, K: Arguments> Function<A, R, K> {
    /// # Safety
    ///
    /// The function has this signature, and its pointers are valid as [`Value`] requires.
    pub(super) const unsafe fn new(host: &'static Host, name: &'static str) -> Self {
        Self {
            host,
            name,
            _signature: PhantomData,
        }
    }

    /// A fourth of the cost of the others.
    pub(crate) const fn on_entry(self, handler: OnEntry<A>) -> Probe {
        // INVARIANT: `entry_only` expects an `OnEntry<A>`, and saves nothing.
        Probe {
            host: self.host,
            name: self.name,
            entry: Some(entry_only::<A>),
            exit: None,
            enter: handler as *const (),
            leave: core::ptr::null(),
            data_size: 0,
        }
    }

    pub(crate) const fn on_return(self, handler: OnReturn<K, R>) -> Probe {
        // INVARIANT: `exit_only` expects an `OnReturn<K, R>`, and both use a `Saved<()>`.
        Probe {
            host: self.host,
            name: self.name,
            entry: Some(save_only),
            exit: Some(exit_only::<K, R>),
            enter: core::ptr::null(),
            leave: handler as *const (),
            data_size: size_of::<Saved<()>>(),
        }
    }

    /// `leave` is called only if `enter` gave it something.
    pub(crate) const fn around<C: Copy + 'static>(
        self,
        enter: Enter<A, C>,
        leave: Leave<K, R, C>,
    ) -> Probe {
        const {
            assert!(size_of::<Saved<C>>() <= bindings::RR_PROBE_DATA_MAX);
            assert!(align_of::<Saved<C>>() <= align_of::<usize>());
        }
        // INVARIANT: The trampolines expect these two types, and both use a `Saved<C>`.
        Probe {
            host: self.host,
            name: self.name,
            entry: Some(entry::<A, C>),
            exit: Some(exit::<K, R, C>),
            enter: enter as *const (),
            leave: leave as *const (),
            data_size: size_of::<Saved<C>>(),
        }
    }
}

#[repr(C)]
struct Inner {
    fprobe: Opaque<fprobe>,
    probe: Probe,
    recorder: &'static Recorder,
    id: u64,
}

impl Inner {
    /// # Safety
    ///
    /// `fprobe` is the first argument of a running handler of ours.
    #[inline(always)]
    unsafe fn of<'a>(fprobe: *mut fprobe, caller: usize) -> (&'a Self, Call<'a>) {
        // SAFETY: It is the first field of an `Inner`, which is freed only after handlers finish.
        let inner = unsafe { &*fprobe.cast::<Self>() };
        let call = Call {
            recorder: inner.recorder,
            caller,
            function: inner.probe.name,
            returning: core::ptr::null_mut(),
        };
        (inner, call)
    }

    /// # Safety
    ///
    /// `regs` is what an entry handler was given.
    #[inline(always)]
    unsafe fn registers(&self, regs: *mut ftrace_regs) -> Option<Registers> {
        let mut registers = core::mem::MaybeUninit::<Registers>::uninit();
        // SAFETY: `regs` is valid, and there is room for the arguments.
        if unsafe { bindings::rr_probe_arguments(regs, registers.as_mut_ptr().cast()) } {
            // SAFETY: The helper has written all of them.
            return Some(unsafe { registers.assume_init() });
        }
        self.recorder.missed(Mask::ALL, Reason::Nmi);
        None
    }

    /// Runs `enter`, and saves its result. Returns zero if the exit handler is to run.
    ///
    /// # Safety
    ///
    /// `regs` and `data` are what an entry handler was given, and `data` fits a `Saved<C>`.
    #[inline(always)]
    unsafe fn save<C>(
        &self,
        regs: *mut ftrace_regs,
        data: *mut c_void,
        enter: impl FnOnce(&Registers) -> Option<C>,
    ) -> c_int {
        // SAFETY: The caller promises this.
        let saved = unsafe { self.registers(regs) }.and_then(|registers| {
            Some(Saved {
                attachment: self.id,
                carried: enter(&registers)?,
                registers,
            })
        });
        // SAFETY: The caller promises this.
        saved.map_or(1, |saved| unsafe {
            data.cast::<Saved<C>>().write(saved);
            0
        })
    }

    /// # Safety
    ///
    /// `regs` and `data` are what an exit handler was given, for a function with these types whose
    /// entry handler saves a `C`.
    #[inline(always)]
    unsafe fn restore<'a, K: Arguments, R: Value, C: Copy>(
        &self,
        regs: *mut ftrace_regs,
        data: *mut c_void,
    ) -> Option<(C, K::Refs<'a>, R::Ref<'a>)> {
        // SAFETY: Data that is there at all is a word or more.
        if data.is_null() || unsafe { data.cast::<u64>().read() } != self.id {
            return None;
        }
        // SAFETY: Our own entry handler saved it, and the caller vouches for the types.
        unsafe {
            let saved = &*data.cast::<Saved<C>>();
            let result = R::from_word(bindings::rr_probe_result(regs))?;
            Some((saved.carried, K::from_registers(&saved.registers)?, result))
        }
    }
}

/// Defines a function for fprobe to call, which has `$inner` and `$call` at hand.
macro_rules! trampoline {
    (fn $name:ident<$($type:ident: $bound:path),*>
        ($inner:ident, $call:ident, $regs:ident, $data:ident) $(-> $result:ty)? $body:block) => {
        /// # Safety
        ///
        /// Only fprobe calls it, for a [`Probe`] whose invariant names it.
        unsafe extern "C" fn $name<$($type: $bound),*>(
            fprobe: *mut fprobe,
            _: usize,
            caller: usize,
            $regs: *mut ftrace_regs,
            $data: *mut c_void,
        ) $(-> $result)? {
            // SAFETY: We are a running handler.
            let ($inner, $call) = unsafe { Inner::of(fprobe, caller) };
            $body
        }
    };
}

trampoline! {
    fn entry_only<A: Arguments>(inner, call, regs, _data) -> c_int {
        // SAFETY: By the invariant of `Probe`, these are the handler's and the arguments' types.
        unsafe {
            if let Some(arguments) = inner.registers(regs).and_then(|it| A::from_registers(&it)) {
                transmute::<*const (), OnEntry<A>>(inner.probe.enter)(&call, arguments);
            }
        }
        0
    }
}

trampoline! {
    fn save_only<>(inner, _call, regs, data) -> c_int {
        // SAFETY: By the invariant of `Probe`, `data` fits.
        unsafe { inner.save(regs, data, |_| Some(())) }
    }
}

trampoline! {
    fn entry<A: Arguments, C: Copy>(inner, call, regs, data) -> c_int {
        // SAFETY: By the invariant of `Probe`, these are the types and `data` fits.
        unsafe {
            let enter = transmute::<*const (), Enter<A, C>>(inner.probe.enter);
            inner.save(regs, data, |it| enter(&call, A::from_registers(it)?))
        }
    }
}

trampoline! {
    fn exit_only<K: Arguments, R: Value>(inner, call, regs, data) {
        let call = Call { returning: regs, ..call };
        // SAFETY: By the invariant of `Probe`, these are the types.
        unsafe {
            if let Some(((), kept, result)) = inner.restore::<K, R, ()>(regs, data) {
                transmute::<*const (), OnReturn<K, R>>(inner.probe.leave)(&call, kept, result);
            };
        }
    }
}

trampoline! {
    fn exit<K: Arguments, R: Value, C: Copy>(inner, call, regs, data) {
        let call = Call { returning: regs, ..call };
        // SAFETY: By the invariant of `Probe`, these are the types.
        unsafe {
            if let Some((carried, kept, result)) = inner.restore::<K, R, C>(regs, data) {
                let leave = transmute::<*const (), Leave<K, R, C>>(inner.probe.leave);
                leave(&call, carried, kept, result);
            };
        }
    }
}

/// False if some task passes unseen through every probe that has an exit handler.
///
/// Ftrace equips the tasks that exist when the first such probe is attached, and those whose fork
/// begins later. One that was being forked at that moment is left out for as long as it lives.
pub(crate) fn every_task_is_heard() -> bool {
    // SAFETY: It only walks the list of tasks, under RCU.
    unsafe { bindings::rr_probe_returns_heard() }
}

/// A probe that is in place.
///
/// # Invariants
///
/// Its `fprobe` is registered, on one function.
pub(crate) struct Attachment(KBox<Inner>);

// SAFETY: An fprobe can be unregistered from any thread.
unsafe impl Send for Attachment {}

impl Attachment {
    fn new(
        probe: &Probe,
        recorder: &'static Recorder,
        register: impl FnOnce(*mut fprobe) -> c_int,
    ) -> Result<Self> {
        let fprobe = fprobe {
            entry_data_size: probe.data_size,
            entry_handler: probe.entry,
            exit_handler: probe.exit,
            // SAFETY: The rest are numbers and pointers, which fprobe expects to be zero.
            ..unsafe { core::mem::zeroed() }
        };
        let inner = Inner {
            fprobe: Opaque::new(fprobe),
            probe: *probe,
            recorder,
            id: super::clock::Clock::now(),
        };
        let inner = KBox::new(inner, GFP_KERNEL)?;
        to_result(register(inner.fprobe.get()))?;
        // INVARIANT: It has just been registered.
        Ok(Self(inner))
    }

    /// Attaches to the function of the probe's name, in `module` or else in the kernel itself.
    pub(crate) fn by_name(
        probe: &Probe,
        recorder: &'static Recorder,
        module: Option<&str>,
    ) -> Result<Self> {
        // The module is named because static functions elsewhere can have the same name.
        let (prefix, colon) = module.map_or(("", ""), |module| (module, ":"));
        let mut symbol = [0; 96];
        let symbol = super::buffer::Buffer::format(
            &mut symbol,
            format_args!("{prefix}{colon}{}", probe.name),
        );
        let mut symbols = [symbol.c_str().as_char_ptr()];
        Self::new(probe, recorder, |fprobe| {
            // SAFETY: `fprobe` is ready and will not move, and there is one C string.
            unsafe { bindings::register_fprobe_syms(fprobe, symbols.as_mut_ptr(), 1) }
        })
    }

    /// # Safety
    ///
    /// If a function starts at `address`, it has the signature that `probe` was made for.
    pub(super) unsafe fn by_address(
        probe: &Probe,
        recorder: &'static Recorder,
        mut address: usize,
    ) -> Result<Self> {
        Self::new(probe, recorder, |fprobe| {
            // SAFETY: `fprobe` is ready and will not move, and there is one address.
            unsafe { bindings::register_fprobe_ips(fprobe, &mut address, 1) }
        })
    }

    pub(crate) fn address(&self) -> usize {
        // SAFETY: By the type invariant it is registered, on one function.
        unsafe { bindings::rr_probe_address(self.0.fprobe.get()) }
    }

    /// How many calls fprobe knows that it missed.
    pub(crate) fn missed(&self) -> usize {
        // SAFETY: The fprobe is alive. A torn count is harmless.
        unsafe { (&raw const (*self.0.fprobe.get()).nmissed).read_volatile() }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // SAFETY: By the type invariant it is registered. This waits for running handlers.
        unsafe { bindings::unregister_fprobe(self.0.fprobe.get()) };
    }
}
