// SPDX-License-Identifier: GPL-2.0

//! Protection domains and completion queues. The probes see them born and destroyed.

use crate::{
    glue,
    Device,
    DeviceRef,
    Key,
    Tracked, //
};
use core::ptr;
use kernel::{
    bindings,
    error::from_err_ptr,
    prelude::*,
    str::CString, //
};

/// What a resource needs for as long as it exists.
///
/// # Invariants
///
/// Kernel verbs work on `device`.
struct Owner {
    device: DeviceRef,
    /// The core keeps a pointer to its owner's name. This copy is on the heap, so that it is still
    /// there if the handle is forgotten and the module unloaded.
    name: CString,
}

impl Owner {
    #[inline]
    #[track_caller]
    fn new(device: &Device, tag: &'static str) -> Result<Self> {
        // The core calls a driver's verbs unchecked. It keeps a device that lacks some from its
        // clients, but a lookup by netdev finds it all the same.
        // SAFETY: A `Device` is usable.
        if !unsafe { glue::rdma_glue_device_has_verbs(device.as_raw()) } {
            // Linux 7.2's `kernel` crate has no name for this error.
            return Err(Error::from_errno(-(bindings::EOPNOTSUPP as c_int)));
        }
        // INVARIANT: We have just checked it.
        Ok(Self {
            name: CString::try_from(glue::module_name())?,
            device: device.get(tag),
        })
    }
}

/// An owned protection domain. It holds the device, with the tag `pd`. Dropping it may sleep.
///
/// # Invariants
///
/// `pd` is a `struct ib_pd` that only this handle frees, made with `owner`'s device and name.
pub struct Pd {
    pd: *mut c_void,
    owner: Owner,
}

// SAFETY: Any thread may free a PD.
unsafe impl Send for Pd {}

// SAFETY: A shared handle changes nothing.
unsafe impl Sync for Pd {}

impl Pd {
    /// Allocates a protection domain. May sleep.
    ///
    /// Gives `EOPNOTSUPP` if the device has no kernel verbs.
    #[inline]
    #[track_caller]
    pub fn new(device: &Device) -> Result<Self> {
        let owner = Owner::new(device, "pd")?;
        let name = owner.name.as_char_ptr();
        // SAFETY: By `owner`'s invariant the device has this verb, and `owner` keeps the device
        // and the name until the PD has been freed.
        let pd = from_err_ptr(unsafe { glue::__ib_alloc_pd(device.as_raw(), 0, name) })?;
        // INVARIANT: We have just made it, with `owner`'s device and name.
        Ok(Self { pd, owner })
    }

    /// The domain's device.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.owner.device
    }

    /// The `struct ib_pd`. Whatever is made with it must be destroyed before the handle.
    #[inline]
    pub fn as_raw(&self) -> *mut c_void {
        self.pd
    }
}

impl Drop for Pd {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: By the invariant it is ours to free. `owner` is dropped after this.
        unsafe { glue::rdma_glue_pd_free(self.pd) }
    }
}

impl Tracked for Pd {
    #[inline]
    fn key(this: &Self) -> Key {
        // SAFETY: By the invariant, the PD is alive.
        Key(unsafe { glue::rdma_glue_pd_count(this.pd) })
    }
}

/// Where a queue's completions are handled: `enum ib_poll_context`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PollContext {
    /// In a softirq.
    Softirq,
    /// On a per-CPU workqueue.
    Workqueue,
    /// On an unbound workqueue.
    UnboundWorkqueue,
    /// Only when the driver polls.
    Direct,
}

/// An owned completion queue. It holds the device, with the tag `cq`. Dropping it may sleep.
///
/// # Invariants
///
/// `cq` is a `struct ib_cq` that only this handle frees, made with `owner`'s device and name.
pub struct Cq {
    cq: *mut c_void,
    owner: Owner,
}

// SAFETY: Any thread may free a CQ.
unsafe impl Send for Cq {}

// SAFETY: A shared handle changes nothing.
unsafe impl Sync for Cq {}

impl Cq {
    /// Allocates a queue of at least `entries`, on completion vector 0. May sleep.
    ///
    /// Gives `EINVAL` for no entries, or more than the device allows, and `EOPNOTSUPP` if the
    /// device has no kernel verbs.
    #[inline]
    #[track_caller]
    pub fn new(device: &Device, entries: u32, context: PollContext) -> Result<Self> {
        let entries @ 1.. = c_int::try_from(entries)? else {
            return Err(EINVAL);
        };
        let owner = Owner::new(device, "cq")?;
        let (name, context) = (owner.name.as_char_ptr(), context as c_uint);
        // SAFETY: By `owner`'s invariant the device has this verb, and `owner` keeps the device
        // and the name until the CQ has been freed. `glue.c` checks the values of `PollContext`.
        let cq = from_err_ptr(unsafe {
            glue::__ib_alloc_cq(device.as_raw(), ptr::null_mut(), entries, 0, context, name)
        })?;
        // INVARIANT: We have just made it, with `owner`'s device and name.
        Ok(Self { cq, owner })
    }

    /// The queue's device.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.owner.device
    }

    /// The `struct ib_cq`. Whatever is made with it must be destroyed before the handle.
    #[inline]
    pub fn as_raw(&self) -> *mut c_void {
        self.cq
    }
}

impl Drop for Cq {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: By the invariant it is ours to free. `owner` is dropped after this.
        unsafe { glue::ib_free_cq(self.cq) }
    }
}

impl Tracked for Cq {
    #[inline]
    fn key(this: &Self) -> Key {
        // SAFETY: By the invariant, the CQ is alive.
        Key(unsafe { glue::rdma_glue_cq_count(this.cq) })
    }
}
