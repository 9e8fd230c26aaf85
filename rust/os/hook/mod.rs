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
mod filter;
mod handover;
mod means;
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

pub(crate) use attachment::{
    every_task_is_seen,
    pause_probes,
    probes_that_missed,
    resume_probes,
    uses_fprobe,
    Attachment, //
};
pub(crate) use filter::Glimpse;
pub(crate) use handover::{
    take_functions,
    yield_functions,
    Attachments, //
};
pub(crate) use means::{
    Missed,
    Thunks, //
};

/// One call of a probed function. It dereferences to the handler's context.
pub(crate) struct Call<'a, X> {
    context: &'a X,
    /// After a tail call, this is the caller's caller.
    pub(crate) caller: &'a Frame,
    /// A reference to the name is one word to set up at each call, where the name would be two.
    pub(crate) function: &'static &'static str,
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

/// How often a function is called. There are thunks only for the hot ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Cold,
    /// It has at most six arguments, and never sleeps except on a spinlock of `PREEMPT_RT`. Unloading
    /// waits for its calls.
    Hot,
    /// It can sleep, perhaps for ever. Each of its calls keeps our module in use.
    HotMayHang,
}

/// A function that takes `A` and returns `R`. `K` is what is still valid of `A` when it returns.
pub(crate) struct Function<A, R, K> {
    host: &'static Host,
    name: &'static str,
    pace: Pace,
    _signature: PhantomData<fn(A, K) -> R>,
}

/// Defines a kind of handler. A handler is a function's name, or a closure that captures nothing.
macro_rules! handler {
    ($(#[$doc:meta])* $name:ident<$($type:ident $(: $bound:path)?),+>: $($signature:tt)+) => {
        $(#[$doc])*
        pub(crate) trait $name<$($type $(: $bound)?),+>: Copy + $($signature)+ {}

        impl<$($type $(: $bound)?,)+ F: Copy + $($signature)+> $name<$($type),+> for F {}
    };
}

handler! {
    /// Runs at a function's entry, and may give a `C` to the handler of its return.
    Enter<X, A: Arguments, C>: for<'a> Fn(&'a Call<'a, X>, A::Refs<'a>) -> Option<C>
}

handler! {
    /// What it returns is ignored. That lets it stop with `?` when there is nothing to record.
    Leave<X, K: Arguments, R: Value, C>:
        for<'a> Fn(&'a Call<'a, X>, C, K::Refs<'a>, R::Ref<'a>) -> Option<()>
}

handler! {
    /// As [`Leave`], with no handler at the entry.
    OnReturn<X, K: Arguments, R: Value>:
        for<'a> Fn(&'a Call<'a, X>, K::Refs<'a>, R::Ref<'a>) -> Option<()>
}

handler! {
    /// Returns true if it has done all that the hook's handler would do for this call, which is often nothing.
    /// It can be preempted, and can run in any context.
    Filter<X, A: Arguments>: for<'a> Fn(&'a Glimpse<'a, X>, A::Refs<'a>) -> bool
}

/// Handlers for one function.
///
/// # Invariants
///
/// `entry`, `exit`, `instead` and `filter` are trampolines for `X` and for the function's signature, and for
/// handlers of which a value has been made. `entry` leaves `exit` the type that it expects, which has
/// `carried_size` bytes. `instead` leaves nothing.
pub(crate) struct Probe<X> {
    pub(crate) host: &'static Host,
    pub(crate) name: &'static str,
    pace: Pace,
    entry: Option<trampoline::Entry>,
    exit: Option<trampoline::Exit>,
    instead: Option<trampoline::Entry>,
    filter: Option<filter::Trampoline>,
    carried_size: usize,
    _context: PhantomData<fn(&X)>,
}

impl<X: 'static> Probe<X> {
    /// Whether it looks at its function's arguments before the call, as any that sees a death must.
    pub(crate) fn acts_on_entry(&self) -> bool {
        self.entry.is_some()
    }

    /// `handler` runs in place of the others, for a call whose return there is no room to wait for.
    pub(crate) const fn or_else<F: Fn(&Call<'_, X>) + Copy>(self, _handler: F) -> Self {
        Self {
            instead: Some(trampoline::unwatched::<X, F>),
            ..self
        }
    }
}

impl<A: Arguments, R: Value, K: Arguments> Function<A, R, K> {
    /// # Safety
    ///
    /// If a call of the function passes [`Value::check`], the function has this signature, and its
    /// pointers are valid as [`Value::from_word`] requires. If it is hot, it has at most ten arguments,
    /// its result fits one register, and it sleeps only as `pace` says.
    pub(crate) const unsafe fn new(host: &'static Host, name: &'static str, pace: Pace) -> Self {
        Self {
            host,
            name,
            pace,
            _signature: PhantomData,
        }
    }

    const fn without_handlers<X>(self) -> Probe<X> {
        Probe {
            host: self.host,
            name: self.name,
            pace: self.pace,
            entry: None,
            exit: None,
            instead: None,
            filter: None,
            carried_size: 0,
            _context: PhantomData,
        }
    }

    /// The cheapest kind, whatever the function's pace. What the handler returns is ignored.
    pub(crate) const fn on_entry<X: 'static, F: Enter<X, A, ()>>(self, _handler: F) -> Probe<X> {
        Probe {
            entry: Some(trampoline::entry::<X, A, (), F>),
            ..self.without_handlers()
        }
    }

    /// As `on_entry`, for a hot function. Where the kernel allows it, `handler` runs only if `filter` has
    /// returned false. A call that the filter deals with costs about 40 instructions less.
    pub(crate) const fn on_entry_unless<X: 'static, G: Filter<X, A>, F: Enter<X, A, ()>>(
        self,
        _filter: G,
        _handler: F,
    ) -> Probe<X> {
        Probe {
            entry: Some(trampoline::behind_filter::<X, A, F>),
            filter: Some(filter::trampoline::<X, A, G>),
            ..self.without_handlers()
        }
    }

    pub(crate) const fn on_return<X: 'static, F: OnReturn<X, K, R>>(self, _handler: F) -> Probe<X> {
        Probe {
            exit: Some(trampoline::exit_only::<X, K, R, F>),
            ..self.without_handlers()
        }
    }

    /// `leave` is called only if `enter` gave it something.
    pub(crate) const fn around<X: 'static, C: Copy + 'static, E, L>(
        self,
        _enter: E,
        _leave: L,
    ) -> Probe<X>
    where
        E: Enter<X, A, C>,
        L: Leave<X, K, R, C>,
    {
        const {
            assert!(size_of::<C>() <= size_of::<[u64; bindings::RR_CARRIED_WORDS as usize]>());
            assert!(align_of::<C>() <= align_of::<u64>());
        }
        // INVARIANT: Both trampolines use a `C`.
        Probe {
            entry: Some(trampoline::entry::<X, A, C, E>),
            exit: Some(trampoline::exit::<X, K, R, C, L>),
            carried_size: size_of::<C>(),
            ..self.without_handlers()
        }
    }

    /// As `around`. For a call whose return there is no room to wait for, `instead` runs at the entry
    /// in place of the other two.
    pub(crate) const fn around_or<X: 'static, C: Copy + 'static, E, L, I>(
        self,
        enter: E,
        leave: L,
        _instead: I,
    ) -> Probe<X>
    where
        E: Enter<X, A, C>,
        L: Leave<X, K, R, C>,
        I: Enter<X, A, ()>,
    {
        Probe {
            instead: Some(trampoline::entry::<X, A, (), I>),
            ..self.around(enter, leave)
        }
    }
}
