// SPDX-License-Identifier: GPL-2.0

//! A tracked count of work in flight.

use crate::{
    abi::{
        End,
        Kind,
        Token, //
    },
    record::{
        self,
        Site, //
    },
    Key,
    Tracked, //
};
use core::{
    marker::PhantomPinned,
    mem::ManuallyDrop, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        Full,
        Relaxed, //
    },
};

/// Counts operations that have begun and not ended. It guards no memory, so misuse is safe.
///
/// Ending more than began is an `over-put`, and dropping the count above zero is a `leak`.
/// It is pinned because its address is its name.
#[pin_data(PinnedDrop)]
pub struct InFlight {
    count: Atomic<i32>,
    #[pin]
    _pin: PhantomPinned,
}

impl InFlight {
    /// A count of zero, which reports call `name`.
    #[inline]
    #[track_caller]
    pub fn new(name: &'static str) -> impl PinInit<Self> {
        let site = Site::caller(Kind::Atomic, "");
        pin_init!(Self {
            count: Atomic::new(0),
            _pin: PhantomPinned,
        })
        .pin_chain(move |this| {
            if record::driver_on() {
                record::create(Self::key(&this), site, name, 0, None);
            }
            Ok(())
        })
    }

    /// The count. Whatever came before the decrements that it reflects is visible after it.
    #[inline]
    pub fn read(&self) -> i32 {
        self.count.load(Acquire)
    }

    /// Adds one, and returns the new count. Fully ordered. An empty tag is none.
    #[inline]
    #[track_caller]
    pub fn inc(&self, tag: &'static str) -> i32 {
        self.get(Site::caller(Kind::Atomic, tag), None)
    }

    /// Ends an [`InFlight::inc`] of the same tag, and returns the new count. Fully ordered.
    #[inline]
    #[track_caller]
    pub fn dec(&self, tag: &'static str) -> i32 {
        self.put(Some(Site::caller(Kind::Atomic, tag)), None)
    }

    /// Adds one until the guard is dropped.
    #[inline]
    #[track_caller]
    pub fn enter(&self, tag: &'static str) -> InFlightGuard<'_> {
        let mut token = Token::default();
        self.get(Site::caller(Kind::Atomic, tag), Some(&mut token));
        InFlightGuard { of: self, token }
    }

    /// Runs `wait`, which should return once the count is zero.
    ///
    /// If that outlasts `stuck_secs`, it is reported as `stuck` while it still hangs.
    #[inline]
    #[track_caller]
    pub fn waiting<R>(&self, wait: impl FnOnce() -> R) -> R {
        record::waiting(&self.count, Site::caller(Kind::Atomic, ""), wait)
    }

    #[inline]
    fn get(&self, site: Site, token: Option<&mut Token>) -> i32 {
        let before = self.count.fetch_add(1, Full);
        if record::driver_on() {
            record::get(Self::key(self), site, before, token);
        }
        before.wrapping_add(1)
    }

    #[inline]
    fn put(&self, site: Option<Site>, token: Option<&mut Token>) -> i32 {
        if record::driver_on() {
            record::put(Self::key(self), site, self.count.load(Relaxed), token);
        }
        self.count.fetch_add(-1, Full).wrapping_sub(1)
    }
}

#[pinned_drop]
impl PinnedDrop for InFlight {
    #[inline]
    fn drop(self: Pin<&mut Self>) {
        record::end(Self::key(&self), None, self.read(), End::Destroy);
    }
}

impl Tracked for InFlight {
    #[inline]
    fn key(this: &Self) -> Key {
        Key(this.count.as_ptr().cast())
    }
}

/// One operation in flight, from [`InFlight::enter`].
#[must_use = "the operation ends when the guard is dropped"]
pub struct InFlightGuard<'a> {
    of: &'a InFlight,
    token: Token,
}

impl InFlightGuard<'_> {
    /// Ends the operation, records the caller's line as the put, and returns the new count.
    #[inline]
    #[track_caller]
    pub fn release(self) -> i32 {
        let site = Site::caller(Kind::Atomic, "");
        let this = &mut *ManuallyDrop::new(self);
        this.of.put(Some(site), Some(&mut this.token))
    }
}

impl Drop for InFlightGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.of.put(None, Some(&mut self.token));
    }
}
