// SPDX-License-Identifier: GPL-2.0

//! Entries of a device's GID table.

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
    Device,
    DeviceRef,
    Key,
    Tracked, //
};
use kernel::{
    error::from_err_ptr,
    prelude::*, //
};

/// An owned reference to a GID entry. It holds the device too, with the tag `gid`.
///
/// # Invariants
///
/// `attr` is a `struct ib_gid_attr` of `device`, and the handle owns one reference to it.
pub struct Gid {
    attr: *const c_void,
    token: Token,
    /// Where the put is recorded, if not at the get.
    released_at: Option<Site>,
    /// The table goes with the device, whoever holds its entries.
    device: DeviceRef,
}

// SAFETY: Any thread may drop a reference to an entry.
unsafe impl Send for Gid {}

// SAFETY: A shared handle only reads the address, which never changes, or takes a reference.
unsafe impl Sync for Gid {}

impl Gid {
    /// Takes the entry at `index` of a port's table. Ports count from 1.
    ///
    /// Gives `ENODATA` for an empty slot, and `EINVAL` if there is no such port or slot.
    #[inline]
    #[track_caller]
    pub fn get(device: &Device, port: u32, index: u16) -> Result<Self> {
        let reported = record::on(Category::Gid);
        // SAFETY: A `Device` is usable, and the core checks the port and the index.
        let attr = from_err_ptr(unsafe {
            glue::rdma_glue_gid_get(device.as_raw(), port, index.into(), reported)
        })?;
        // SAFETY: The lookup took a reference for us.
        Ok(unsafe { Self::adopt(device, attr, reported) })
    }

    /// # Safety
    ///
    /// The caller must give up a reference to `attr`, an entry of `device`.
    #[inline]
    #[track_caller]
    unsafe fn adopt(device: &Device, attr: *const c_void, report: bool) -> Self {
        let mut token = Token::default();
        if report {
            let site = Site::caller(Kind::Core, "");
            record::get(Key(attr), site, record::UNKNOWN, Some(&mut token));
        }
        // INVARIANT: The caller promises it.
        Self {
            attr,
            token,
            released_at: None,
            device: device.get("gid"),
        }
    }

    /// The GID itself, in network byte order.
    #[inline]
    pub fn address(&self) -> [u8; 16] {
        // SAFETY: By the invariant the entry is alive, and its address never changes.
        unsafe { *glue::rdma_glue_gid_address(self.attr) }
    }

    /// The entry's device.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The `const struct ib_gid_attr`, for calls that this crate does not wrap.
    #[inline]
    pub fn as_raw(&self) -> *const c_void {
        self.attr
    }

    /// Drops the handle, and records the caller's line as the put.
    #[inline]
    #[track_caller]
    pub fn release(mut self) {
        self.released_at = crate::BUILT.then_some(Site::caller(Kind::Core, ""));
    }
}

impl Clone for Gid {
    #[inline]
    #[track_caller]
    fn clone(&self) -> Self {
        let reported = record::on(Category::Gid);
        // SAFETY: By the invariant we hold the entry, so we may take a reference for the clone.
        unsafe {
            glue::rdma_glue_gid_hold(self.attr, reported);
            Self::adopt(&self.device, self.attr, reported)
        }
    }
}

impl Drop for Gid {
    #[inline]
    fn drop(&mut self) {
        let reported = record::on(Category::Gid);
        if reported {
            let token = Some(&mut self.token);
            record::put(Key(self.attr), self.released_at, record::UNKNOWN, token);
        }
        // SAFETY: By the invariant we own a reference. `device` is dropped after this.
        unsafe { glue::rdma_glue_gid_put(self.attr, reported) }
    }
}

impl Tracked for Gid {
    #[inline]
    fn key(this: &Self) -> Key {
        Key(this.attr)
    }
}
