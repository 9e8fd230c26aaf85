// SPDX-License-Identifier: GPL-2.0

//! Being told of RDMA devices as they come and go: `struct ib_client`.

use crate::{
    glue,
    Device, //
};
use core::marker::PhantomData;
use kernel::{
    error::{
        from_result,
        to_result, //
    },
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        Release, //
    },
};

/// What a module keeps for one device. It is dropped when the device or the [`Registration`] goes.
pub trait Client: Send + Sized + 'static {
    /// Called for each device that kernel verbs work on. May sleep. An error skips the device.
    fn add(device: &Device) -> Result<Self>;
}

/// 1 while the module's one `struct ib_client` is in use. The core's `add` callback is not told
/// which client it is for, so there cannot be a second.
static TAKEN: Atomic<i32> = Atomic::new(0);

/// Keeps a `T` for every RDMA device. Dropping it may sleep.
///
/// The core calls into the module until this is dropped, so store it in the module's own
/// structure. As with the kernel's registrations, a module that forgets one must not be unloaded.
///
/// # Invariants
///
/// It set `TAKEN`, and the glue's client is registered with the callbacks for `T`.
pub struct Registration<T: Client>(PhantomData<fn() -> T>);

impl<T: Client> Registration<T> {
    /// Calls [`Client::add`] for the devices that exist, before it returns, and for later ones.
    ///
    /// Gives `EBUSY` if this module has a registration already. May sleep.
    pub fn new() -> Result<Self> {
        TAKEN.cmpxchg(0, 1, Acquire).map_err(|_| EBUSY)?;
        // SAFETY: Having set `TAKEN`, we alone use the client, which is not registered.
        to_result(unsafe { glue::rdma_glue_register(Self::add, Self::remove) })
            .inspect_err(|_| TAKEN.store(0, Release))?;
        // INVARIANT: We have just done both.
        Ok(Self(PhantomData))
    }

    /// # Safety
    ///
    /// Only the RDMA core may call this, as the client's `add`.
    unsafe extern "C" fn add(device: *mut glue::ib_device) -> c_int {
        let device = device.cast();
        from_result(|| {
            // SAFETY: The core holds a reference to the device during this call.
            let data = KBox::new(T::add(unsafe { Device::from_raw(device) })?, GFP_KERNEL)?;
            // SAFETY: A client may set its data from its `add`.
            unsafe { glue::rdma_glue_set_client_data(device, KBox::into_raw(data).cast()) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only the RDMA core may call this, as the client's `remove`.
    unsafe extern "C" fn remove(_device: *mut glue::ib_device, data: *mut c_void) {
        // SAFETY: The core calls this once for each `add` that succeeded, with the box it stored.
        drop(unsafe { KBox::from_raw(data.cast::<T>()) });
    }
}

impl<T: Client> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant, the client is registered and ours.
        unsafe { glue::rdma_glue_unregister() };
        TAKEN.store(0, Release);
    }
}
