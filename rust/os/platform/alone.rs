// SPDX-License-Identifier: GPL-2.0

//! Has this CPU to itself for one event, and stamps that event.

use super::{
    Os,
    Platform,
    Stamp, //
};
use core::{
    marker::PhantomData,
    mem::MaybeUninit,
    ops::Deref, //
};

/// It is `struct rr_moment`.
#[repr(C)]
pub(crate) struct Moment {
    pub(crate) stamp: Stamp,
    /// What [`Platform::keep_cpu`] has returned.
    pub(crate) state: usize,
}

/// Shows that nothing else runs on this CPU. It dereferences to the event's stamp.
///
/// It is only ever lent, since moving it would copy the stamp.
///
/// # Invariants
///
/// The running code has had the stamp's CPU to itself since the platform made the stamp.
#[repr(transparent)]
pub(crate) struct Alone(Moment, PhantomData<*mut ()>);

impl Alone {
    /// `work` is also told whether the event may take a short cut. See [`Platform::keep_cpu_and_stamp`].
    #[inline(always)]
    fn run<R>(work: impl FnOnce(&Self, bool) -> R) -> R {
        let mut moment = MaybeUninit::uninit();
        let is_usual = Os::keep_cpu_and_stamp(&mut moment);
        // SAFETY: `Platform` promises that it has been filled in, and `Self` is transparent.
        // INVARIANT: We keep the CPU until `work` has returned.
        let this = unsafe { &*moment.as_ptr().cast::<Self>() };
        let result = work(this, is_usual);
        // SAFETY: It is what `keep_cpu` returned above, and `work` has undone its own.
        unsafe { Os::share_cpu(this.0.state) };
        result
    }

    #[inline(always)]
    pub(crate) fn with<R>(work: impl FnOnce(&Self) -> R) -> R {
        Self::run(
            #[inline(always)]
            |this, _| work(this),
        )
    }

    /// Runs `shortcut` if this event may take one. Returns whether it has taken it.
    #[inline(always)]
    pub(crate) fn for_shortcut(shortcut: impl FnOnce(&Self) -> bool) -> bool {
        Self::run(
            #[inline(always)]
            |this, is_usual| is_usual && shortcut(this),
        )
    }
}

impl Deref for Alone {
    type Target = Stamp;

    #[inline(always)]
    fn deref(&self) -> &Stamp {
        &self.0.stamp
    }
}
