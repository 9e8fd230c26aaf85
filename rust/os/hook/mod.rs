// SPDX-License-Identifier: GPL-2.0

//! Typed handlers on kernel functions.
//!
//! A [`Function`] states a signature, which is the one unsafe step. Handlers are then ordinary
//! functions of references, and of a context `X`. They run with preemption off, and perhaps with
//! interrupts off.
//!
//! A signature is only a claim until a real call bears it out. So the registers of the first calls
//! are checked, and a handler runs only once its function has passed that.

mod attachment;
mod trampoline;

use super::{
    bindings,
    platform::Frame,
    value::{
        Arguments,
        Value, //
    }, //
};
use core::{
    marker::PhantomData,
    ops::Deref, //
};
use trampoline::Saved;

pub(crate) use attachment::{
    every_task_is_seen,
    pause_probes,
    probes_that_missed,
    resume_probes,
    uses_fprobe,
    Attachment,
    Missed, //
};

/// One call of a probed function. It dereferences to the handler's context.
pub(crate) struct Call<'a, X> {
    context: &'a X,
    /// After a tail call, this is the caller's caller.
    pub(crate) caller: &'a Frame,
    /// A reference to the name is one word to set up at each call, where the name would be two.
    pub(crate) function: &'a &'static str,
}

impl<X> Deref for Call<'_, X> {
    type Target = X;

    #[inline(always)]
    fn deref(&self) -> &X {
        self.context
    }
}

impl<X> Call<'_, X> {
    /// The same call, for a function that it stands for.
    pub(crate) fn named(&self, function: &'static &'static str) -> Self {
        Self { function, ..*self }
    }
}

/// Where a function is to be looked for.
pub(crate) struct Host {
    /// It has moved between releases if there are several. The first is its present one.
    pub(crate) modules: &'static [&'static str],
    pub(crate) is_built_in: fn() -> bool,
}

/// A function that takes `A` and returns `R`. `K` is what is still valid of `A` when it returns.
pub(crate) struct Function<A, R, K> {
    host: &'static Host,
    name: &'static str,
    _signature: PhantomData<fn(A, K) -> R>,
}

/// What a handler returns is ignored. It lets one stop with `?` when there is nothing to record.
type OnEntry<X, A> = for<'a> fn(&'a Call<'a, X>, <A as Arguments>::Refs<'a>) -> Option<()>;
type Unwatched<X> = for<'a> fn(&'a Call<'a, X>);
type Enter<X, A, C> = for<'a> fn(&'a Call<'a, X>, <A as Arguments>::Refs<'a>) -> Option<C>;
type Leave<X, K, R, C> =
    for<'a> fn(&'a Call<'a, X>, C, <K as Arguments>::Refs<'a>, <R as Value>::Ref<'a>) -> Option<()>;
type OnReturn<X, K, R> =
    for<'a> fn(&'a Call<'a, X>, <K as Arguments>::Refs<'a>, <R as Value>::Ref<'a>) -> Option<()>;

/// Handlers for one function.
///
/// # Invariants
///
/// `entry` and `exit` are trampolines for `X` and for the function's signature. `enter` and `leave`
/// are function pointers of the types that they expect, and `data_size` is what they save. `instead` is
/// another such trampoline, with the function pointer that it expects.
pub(crate) struct Probe<X> {
    pub(crate) host: &'static Host,
    pub(crate) name: &'static str,
    entry: trampoline::Entry,
    exit: Option<trampoline::Exit>,
    enter: *const (),
    leave: *const (),
    instead: Option<(trampoline::Entry, *const ())>,
    data_size: usize,
    _context: PhantomData<fn(&X)>,
}

// SAFETY: The raw pointers are to functions.
unsafe impl<X> Sync for Probe<X> {}

impl<X> Probe<X> {
    /// Whether it looks at its function's arguments before the call, as any that sees a death must.
    pub(crate) fn acts_on_entry(&self) -> bool {
        !self.enter.is_null()
    }

    /// `handler` runs in place of the others, for a call whose return there is no room to wait for.
    pub(crate) const fn or_else(self, handler: Unwatched<X>) -> Self
    where
        X: 'static,
    {
        // INVARIANT: `unwatched` expects an `Unwatched<X>`.
        Self {
            instead: Some((trampoline::unwatched::<X>, handler as *const ())),
            ..self
        }
    }
}

impl<A: Arguments, R: Value, K: Arguments> Function<A, R, K> {
    /// # Safety
    ///
    /// If a call of the function passes [`Value::check`], the function has this signature, and its
    /// pointers are valid as [`Value::from_word`] requires.
    pub(crate) const unsafe fn new(host: &'static Host, name: &'static str) -> Self {
        Self {
            host,
            name,
            _signature: PhantomData,
        }
    }

    /// A fourth of the cost of the others, or less.
    pub(crate) const fn on_entry<X: 'static>(self, handler: OnEntry<X, A>) -> Probe<X> {
        // INVARIANT: `entry_only` expects an `OnEntry<X, A>`, and saves nothing.
        Probe {
            host: self.host,
            name: self.name,
            entry: trampoline::entry_only::<X, A>,
            exit: None,
            enter: handler as *const (),
            leave: core::ptr::null(),
            data_size: 0,
            instead: None,
            _context: PhantomData,
        }
    }

    pub(crate) const fn on_return<X: 'static>(self, handler: OnReturn<X, K, R>) -> Probe<X> {
        // INVARIANT: `exit_only` expects an `OnReturn<X, K, R>`, and both use a `Saved<()>`.
        Probe {
            host: self.host,
            name: self.name,
            entry: trampoline::save_only::<X, K>,
            exit: Some(trampoline::exit_only::<X, K, R>),
            enter: core::ptr::null(),
            leave: handler as *const (),
            data_size: size_of::<Saved<()>>(),
            instead: None,
            _context: PhantomData,
        }
    }

    /// `leave` is called only if `enter` gave it something.
    pub(crate) const fn around<X: 'static, C: Copy + 'static>(
        self,
        enter: Enter<X, A, C>,
        leave: Leave<X, K, R, C>,
    ) -> Probe<X> {
        const {
            assert!(size_of::<Saved<C>>() <= bindings::RR_HOOK_DATA_MAX as usize);
            assert!(align_of::<Saved<C>>() <= align_of::<usize>());
        }
        // INVARIANT: The trampolines expect these two types, and both use a `Saved<C>`.
        Probe {
            host: self.host,
            name: self.name,
            entry: trampoline::entry::<X, A, C>,
            exit: Some(trampoline::exit::<X, K, R, C>),
            enter: enter as *const (),
            leave: leave as *const (),
            data_size: size_of::<Saved<C>>(),
            instead: None,
            _context: PhantomData,
        }
    }

    /// As `around`. For a call whose return there is no room to wait for, `instead` runs at the entry
    /// in place of the other two.
    pub(crate) const fn around_or<X: 'static, C: Copy + 'static>(
        self,
        enter: Enter<X, A, C>,
        leave: Leave<X, K, R, C>,
        instead: OnEntry<X, A>,
    ) -> Probe<X> {
        // INVARIANT: That trampoline expects an `OnEntry<X, A>`.
        Probe {
            instead: Some((trampoline::instead::<X, A>, instead as *const ())),
            ..self.around(enter, leave)
        }
    }
}
