// SPDX-License-Identifier: GPL-2.0

//! RDMA devices.

use crate::{
    abi::{
        Kind,
        Token, //
    },
    glue,
    record::{
        self,
        Site, //
    },
    Category,
    Key,
    Tracked, //
};
use core::{
    mem::ManuallyDrop,
    ops::Deref,
    ptr::NonNull, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Refcount, //
    },
    types::Opaque,
};

/// A registered `struct ib_device`, seen only by reference.
///
/// # Invariants
///
/// While a `&Device` exists, someone holds a reference in the device's `refcount`. Its removal
/// waits for that count, so the device and its driver stay usable.
#[repr(transparent)]
pub struct Device(Opaque<()>);

// SAFETY: The RDMA core lets any thread use a device, and does its own locking.
unsafe impl Sync for Device {}

impl Device {
    /// Borrows a `struct ib_device`.
    ///
    /// # Safety
    ///
    /// `device` must point to a `struct ib_device`, and a reference in its `refcount` must be held
    /// for all of `'a`.
    #[inline]
    pub unsafe fn from_raw<'a>(device: *mut c_void) -> &'a Self {
        // INVARIANT: The caller promises it.
        // SAFETY: A held device is not null, and `Self` has no size.
        unsafe { &*device.cast() }
    }

    /// The `struct ib_device`, for calls that this crate does not wrap.
    #[inline]
    pub fn as_raw(&self) -> *mut c_void {
        self.0.get().cast()
    }

    #[inline]
    fn count(&self) -> &Refcount {
        // SAFETY: By the invariant the device is alive, and `Refcount` is a `refcount_t`.
        unsafe { &*glue::rdma_glue_device_count(self.as_raw()).cast() }
    }

    /// Takes a reference. An empty tag is none.
    #[inline]
    #[track_caller]
    pub fn get(&self, tag: &'static str) -> DeviceRef {
        // By the invariant the count is above zero, so this is `ib_device_try_get()`.
        self.count().inc();
        // SAFETY: We have just taken a reference for it.
        unsafe { DeviceRef::adopt(self.into(), tag, record::on(Category::Device)) }
    }
}

impl Tracked for Device {
    #[inline]
    fn key(this: &Self) -> Key {
        Key(core::ptr::from_ref(this.count()).cast())
    }
}

/// An owned reference to a [`Device`].
///
/// The device cannot be removed while one exists, so keep it in a [`Client`](crate::Client),
/// which is dropped in time.
///
/// # Invariants
///
/// It owns one reference in the device's `refcount`.
pub struct DeviceRef {
    device: NonNull<Device>,
    token: Token,
}

// SAFETY: Any thread may use a device, and drop a reference to it.
unsafe impl Send for DeviceRef {}

// SAFETY: Sharing a handle shares only the `Device`, which is `Sync`.
unsafe impl Sync for DeviceRef {}

impl DeviceRef {
    /// Finds the RDMA device on a network interface of the initial namespace, or gives `ENODEV`.
    #[inline]
    #[track_caller]
    pub fn by_netdev(name: &CStr) -> Result<Self> {
        let reported = record::on(Category::Device);
        // SAFETY: `name` is a C string.
        let device = unsafe { glue::rdma_glue_device_by_netdev(name.as_char_ptr(), reported) };
        let device = NonNull::new(device.cast()).ok_or(ENODEV)?;
        // SAFETY: The lookup took a reference for us.
        Ok(unsafe { Self::adopt(device, "", reported) })
    }

    /// # Safety
    ///
    /// The caller must give up a reference to `device`.
    #[inline]
    #[track_caller]
    unsafe fn adopt(device: NonNull<Device>, tag: &'static str, report: bool) -> Self {
        let token = Token::default();
        // INVARIANT: The caller promises it.
        let mut this = Self { device, token };
        if report {
            let (key, site) = (Self::key(&this), Site::caller(Kind::Core, tag));
            let before = this.count().as_atomic().load(Relaxed).wrapping_sub(1);
            record::get(key, site, before, Some(&mut this.token));
        }
        this
    }

    /// Drops the handle, and records the caller's line as the put.
    #[inline]
    #[track_caller]
    pub fn release(self) {
        // SAFETY: The handle is neither used nor dropped after this.
        unsafe { ManuallyDrop::new(self).put(Some(Site::caller(Kind::Core, ""))) }
    }

    /// # Safety
    ///
    /// The handle must not be used again.
    #[inline]
    unsafe fn put(&mut self, site: Option<Site>) {
        let reported = record::on(Category::Device);
        if reported {
            let before = self.count().as_atomic().load(Relaxed);
            record::put(Self::key(self), site, before, Some(&mut self.token));
        }
        // SAFETY: By the invariant we own a reference, and the caller gives it up.
        unsafe { glue::rdma_glue_device_put(self.as_raw(), reported) }
    }
}

impl Clone for DeviceRef {
    #[inline]
    #[track_caller]
    fn clone(&self) -> Self {
        self.get("")
    }
}

impl Deref for DeviceRef {
    type Target = Device;

    #[inline]
    fn deref(&self) -> &Device {
        // SAFETY: By the invariant, a reference is held for as long as `self` is borrowed.
        unsafe { self.device.as_ref() }
    }
}

impl Drop for DeviceRef {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: Nothing uses a handle after its drop.
        unsafe { self.put(None) }
    }
}

impl Tracked for DeviceRef {
    #[inline]
    fn key(this: &Self) -> Key {
        Device::key(this)
    }
}
