// SPDX-License-Identifier: GPL-2.0

//! A shared pointer whose every clone and drop is recorded.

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
    any::type_name,
    marker::PhantomData,
    mem::{
        offset_of,
        ManuallyDrop, //
    },
    ops::Deref,
    ptr::{
        self,
        NonNull, //
    }, //
};
use kernel::{
    alloc::{
        AllocError,
        Flags, //
    },
    prelude::*,
    sync::Refcount, //
};

/// The tag of a reference that a raw pointer owns.
const RAW: &str = "into_raw";

#[pin_data]
struct Shared<T> {
    count: Refcount,
    #[pin]
    value: T,
}

/// Like [`kernel::sync::Arc`], but each handle is a holder with a file and line.
///
/// The value is pinned, and reports call it by the name of its type. A handle carries its own
/// receipt, so it is 24 bytes; with `REFTRACE_DISABLE=1` it is one pointer.
///
/// # Invariants
///
/// `shared` came from a `KBox`, and this handle owns one of the references in its count.
pub struct Arc<T> {
    shared: NonNull<Shared<T>>,
    token: Token,
    _owns: PhantomData<Shared<T>>,
}

// SAFETY: The receiving thread can share the value, and may be the one that drops it.
unsafe impl<T: Send + Sync> Send for Arc<T> {}

// SAFETY: A thread that borrows a handle can clone it, which comes to the same as being sent one.
unsafe impl<T: Send + Sync> Sync for Arc<T> {}

// Moving a handle does not move the value.
impl<T> Unpin for Arc<T> {}

impl<T> Arc<T> {
    /// Moves `value` to the heap, and records its birth.
    #[inline]
    #[track_caller]
    pub fn new(value: T, flags: Flags) -> Result<Self, AllocError> {
        let count = Refcount::new(1);
        Ok(Self::born(KBox::pin(Shared { count, value }, flags)?))
    }

    /// Initialises a value in place on the heap, and records its birth.
    #[inline]
    #[track_caller]
    pub fn pin_init<E>(value: impl PinInit<T, E>, flags: Flags) -> Result<Self>
    where
        Error: From<E>,
    {
        let shared = try_pin_init!(Shared::<T> {
            count: Refcount::new(1),
            value <- value,
        }? E);
        Ok(Self::born(KBox::pin_init(shared, flags)?))
    }

    #[inline]
    #[track_caller]
    fn born(shared: Pin<KBox<Shared<T>>>) -> Self {
        // SAFETY: No method moves the value out.
        let shared = KBox::leak(unsafe { Pin::into_inner_unchecked(shared) });
        // SAFETY: Both callers have just set the count to one.
        let mut this = unsafe { Self::adopt(shared.into()) };
        if record::driver_on() {
            let (key, site) = (Self::key(&this), Site::caller(Kind::Refcount, ""));
            record::create(key, site, type_name::<T>(), 1, Some(&mut this.token));
        }
        this
    }

    /// # Safety
    ///
    /// `shared` must come from a `KBox`, and the caller must give up one of its references.
    #[inline]
    unsafe fn adopt(shared: NonNull<Shared<T>>) -> Self {
        // INVARIANT: The caller promises it.
        Self {
            shared,
            token: Token::default(),
            _owns: PhantomData,
        }
    }

    #[inline]
    fn shared(&self) -> &Shared<T> {
        // SAFETY: By the invariant, our reference keeps it alive.
        unsafe { self.shared.as_ref() }
    }

    #[inline]
    fn count(&self) -> i32 {
        // SAFETY: The count is live and aligned. This is `READ_ONCE()`, where `load` would be a
        // call, around which the function would save registers even with the category off.
        unsafe { self.shared().count.as_atomic().as_ptr().read_volatile() }
    }

    /// Clones the handle, with a tag that says why it is held.
    #[inline]
    #[track_caller]
    pub fn clone_tagged(this: &Self, tag: &'static str) -> Self {
        let shared = this.shared;
        this.shared().count.inc();
        // SAFETY: We have just taken a reference for it.
        let mut clone = unsafe { Self::adopt(shared) };
        if record::driver_on() {
            let site = Site::caller(Kind::Refcount, tag);
            let before = || clone.count().wrapping_sub(1);
            clone.token = record::get_token(Self::key(&clone), site, before);
        }
        clone
    }

    /// Drops the handle, and records the caller's line as the put.
    #[inline]
    #[track_caller]
    pub fn release(this: Self) {
        // SAFETY: The handle is neither used nor dropped after this.
        unsafe { ManuallyDrop::new(this).put(Some(Site::caller(Kind::Refcount, ""))) }
    }

    /// # Safety
    ///
    /// The handle must not be used again.
    #[inline]
    unsafe fn put(&mut self, site: Option<Site>) {
        let (key, shared) = (Self::key(self), self.shared);
        if record::driver_on() {
            record::put(key, site, self.count(), Some(&mut self.token));
        }
        // SAFETY: By the invariant, our reference keeps it alive until this call.
        if unsafe { shared.as_ref() }.count.dec_and_test() {
            record::end(key, site, 0, End::Zero);
            // SAFETY: By the invariant it came from a `KBox`, and ours was the last reference.
            drop(unsafe { KBox::from_raw(shared.as_ptr()) });
        }
    }

    /// Turns the handle into a pointer that owns its reference.
    ///
    /// Until [`Arc::from_raw`], the holder is the caller's line, with the tag `into_raw`.
    #[inline]
    #[track_caller]
    pub fn into_raw(this: Self) -> *const T {
        // SAFETY: By the invariant, `shared` is valid.
        let value = unsafe { &raw const (*this.shared.as_ptr()).value };
        if record::driver_on() {
            // A pointer has no room for a token, so swap this reference for a tagged one.
            let (site, before) = (Site::caller(Kind::Refcount, RAW), this.count());
            this.shared().count.inc();
            record::get(Self::key(&this), site, before, None);
            Self::release(this);
        } else {
            core::mem::forget(this);
        }
        value
    }

    /// Turns a pointer back into a handle.
    ///
    /// # Safety
    ///
    /// `value` must come from [`Arc::into_raw`] for the same `T`, and be passed here only once.
    #[inline]
    #[track_caller]
    pub unsafe fn from_raw(value: *const T) -> Self {
        // SAFETY: By the caller's promise, `value` is that field of a live `Shared<T>` from a
        // `KBox`, and owns a reference.
        let raw = unsafe {
            let shared = value.byte_sub(offset_of!(Shared<T>, value));
            Self::adopt(NonNull::new_unchecked(shared.cast_mut().cast()))
        };
        if !record::driver_on() {
            return raw;
        }
        let raw = ManuallyDrop::new(raw);
        let this = Self::clone_tagged(&raw, "");
        let site = Site::caller(Kind::Refcount, RAW);
        record::put(Self::key(&this), Some(site), this.count(), None);
        this.shared().count.dec();
        this
    }

    /// Whether two handles share one value.
    #[inline]
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        this.shared == other.shared
    }
}

impl<T> Clone for Arc<T> {
    #[inline]
    #[track_caller]
    fn clone(&self) -> Self {
        Self::clone_tagged(self, "")
    }
}

impl<T> Deref for Arc<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.shared().value
    }
}

impl<T> AsRef<T> for Arc<T> {
    #[inline]
    fn as_ref(&self) -> &T {
        self
    }
}

impl<T> Drop for Arc<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: Nothing uses a handle after its drop.
        unsafe { self.put(None) }
    }
}

impl<T> Tracked for Arc<T> {
    #[inline]
    fn key(this: &Self) -> Key {
        Key(ptr::from_ref(&this.shared().count).cast())
    }
}
