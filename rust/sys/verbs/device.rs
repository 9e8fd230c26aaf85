// SPDX-License-Identifier: GPL-2.0

//! RDMA devices, their clients, and their netdevs.

use crate::{
    bindings as c,
    sys::c_bytes, //
};
use core::{
    ops::Deref,
    ptr::null_mut,
    sync::atomic::{
        AtomicPtr,
        Ordering::{
            Acquire,
            Relaxed,
            Release, //
        }, //
    }, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::rcu, //
};

views! {
    Device(c::ib_device);
    /// One that cannot be unregistered during the borrow.
    RegisteredDevice(c::ib_device);
    /// One whose restrack lists are about to be freed.
    ClosingDevice(c::ib_device);
    /// The `struct device` of one whose last reference has gone.
    DeviceNode(c::device);
    /// One that is being freed, so that nothing changes its tables.
    ReleasedDevice(c::ib_device);
    Client(c::ib_client);
    Netdev(c::net_device);
    /// What a netdev notifier is told.
    NetdevNotice(c_void);
}

macro_rules! devices {
    ($($view:ident),+) => {$(
        impl Deref for $view {
            type Target = Device;

            fn deref(&self) -> &Device {
                // SAFETY: Both are transparent views of an `ib_device`.
                unsafe { &*self.0.get().cast() }
            }
        }
    )+};
}

devices!(RegisteredDevice, ClosingDevice, ReleasedDevice);

/// A name that can change as it is read.
fn copy_name<const N: usize>(name: *const c_char, buffer: &mut [u8; N]) -> &[u8] {
    // SAFETY: The buffer is as large as stated, and the helper survives a bad source.
    let len = unsafe { c::rr_copy_name(buffer.as_mut_ptr(), name, N) };
    buffer.get(..len).unwrap_or(&[])
}

impl Device {
    pub(in crate::sys) fn as_ptr(&self) -> *mut c::ib_device {
        self.0.get()
    }

    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        place!(self, refcount) as usize
    }

    #[inline(always)]
    pub(crate) fn refs(&self) -> i32 {
        read!(self, refcount.refs.counter)
    }

    pub(crate) fn index(&self) -> u32 {
        read!(self, index)
    }

    pub(crate) fn name<'a>(&self, buffer: &'a mut [u8; 64]) -> &'a [u8] {
        let name = place!(self, name);
        // SAFETY: The name is 64 bytes within the device. A rename can only garble the copy.
        *buffer = unsafe { name.read_volatile() };
        buffer.split(|byte| *byte == 0).next().unwrap_or(&[])
    }

    pub(crate) fn driver(&self) -> &[u8] {
        // SAFETY: We hear of a device only while its driver is loaded.
        unsafe { c_bytes(c::rr_device_driver(self.0.get())) }
    }

    pub(crate) fn ports(&self) -> core::ops::RangeInclusive<u32> {
        // SAFETY: The device is alive.
        unsafe { c::rr_device_first_port(self.0.get())..=c::rr_device_last_port(self.0.get()) }
    }

    pub(crate) fn netdevs<'a>(&'a self, _: &'a rcu::Guard) -> impl Iterator<Item = &'a Netdev> {
        self.ports().filter_map(|port| {
            // SAFETY: It is one of the device's ports, and RCU keeps a port's netdev alive.
            unsafe { Netdev::from_ptr(c::rr_device_netdev(self.0.get(), port)) }
        })
    }

    /// The most scatter entries that it accepts in a request of any kind.
    pub(super) fn max_sge(&self) -> usize {
        let limits = [
            read!(self, attrs.max_send_sge) as usize,
            read!(self, attrs.max_recv_sge) as usize,
            read!(self, attrs.max_srq_sge) as usize,
        ];
        limits.into_iter().fold(1, usize::max)
    }
}

impl RegisteredDevice {
    /// Its references, less its registration, its clients', and the one for this borrow.
    pub(crate) fn spare_refs(&self) -> i64 {
        // SAFETY: The device is alive.
        let clients = unsafe { c::rr_device_clients(self.0.get()) };
        i64::from(self.refs()).saturating_sub(i64::from(clients).saturating_add(2))
    }
}

impl DeviceNode {
    pub(crate) fn device(&self) -> Option<&ReleasedDevice> {
        // SAFETY: This view is made only for the release function of an RDMA device.
        unsafe { ReleasedDevice::from_ptr(c::rr_device_of(self.0.get())) }
    }
}

impl Client {
    pub(crate) fn name<'a>(&self, buffer: &'a mut [u8; 64]) -> &'a [u8] {
        copy_name(read!(self, name), buffer)
    }
}

impl Netdev {
    pub(crate) fn key(&self) -> usize {
        self.0.get() as usize
    }

    pub(crate) fn name<'a>(&self, buffer: &'a mut [u8; 16]) -> &'a [u8] {
        // SAFETY: The netdev is alive.
        copy_name(unsafe { c::rr_netdev_name(self.0.get()) }, buffer)
    }

    pub(crate) fn index(&self) -> u32 {
        // SAFETY: The netdev is alive.
        unsafe { c::rr_netdev_index(self.0.get()) as u32 }
    }

    /// The references that keep an unregistration waiting.
    ///
    /// # Safety
    ///
    /// `key` is that of a netdev which has not been passed to `free_netdev`.
    pub(crate) unsafe fn awaited_refs(key: usize) -> i32 {
        // SAFETY: The caller promises this.
        unsafe { c::rr_netdev_refs(key as *const c::net_device) }.saturating_sub(1)
    }
}

pub(crate) enum NetdevNews {
    Leaving,
    Renamed,
}

impl NetdevNotice {
    pub(crate) fn news(&self, event: usize) -> Option<(&Netdev, NetdevNews)> {
        // SAFETY: A notice names a netdev that lasts while it is being delivered.
        let netdev = unsafe { Netdev::from_ptr(c::rr_netdev_of_notice(self.0.get())) }?;
        match event {
            c::RR_NETDEV_CHANGENAME => Some((netdev, NetdevNews::Renamed)),
            // A move to another namespace is announced in the same way.
            // SAFETY: The netdev is alive.
            c::RR_NETDEV_UNREGISTER if unsafe { c::rr_netdev_is_leaving(netdev.0.get()) } => {
                Some((netdev, NetdevNews::Leaving))
            }
            _ => None,
        }
    }
}

/// Visits every registered device. May sleep, and takes the core's device lock.
///
/// The core shows its devices only to clients, so this is a client that declines each.
pub(crate) fn for_each_device(mut visit: &mut dyn FnMut(&RegisteredDevice)) -> Result {
    // A client's `add` is given no context. The task in `VISITOR` has the use of `VISIT`.
    static VISIT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    static VISITOR: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

    /// # Safety
    ///
    /// Only the core calls it.
    unsafe extern "C" fn add(device: *mut c::ib_device) -> c_int {
        // A device that registers meanwhile calls from its own task. Probes see that one.
        if VISITOR.load(Relaxed) == current!().as_ptr().cast() {
            let visit = VISIT
                .load(Relaxed)
                .cast::<&mut dyn FnMut(&RegisteredDevice)>();
            // SAFETY: This task stored `visit` below, and the core holds the device.
            unsafe { RegisteredDevice::from_ptr(device).map(&mut *visit) };
        }
        (kernel::bindings::EOPNOTSUPP as c_int).wrapping_neg()
    }

    // SAFETY: A client starts as zeroes.
    let mut client: c::ib_client = unsafe { core::mem::zeroed() };
    client.name = c"rdma_reftrace".as_char_ptr();
    client.add = Some(add);
    client.set_no_kverbs_req(1);
    let client = KBox::into_raw(KBox::new(client, GFP_KERNEL)?);

    let task = current!().as_ptr().cast();
    while VISITOR
        .compare_exchange(null_mut(), task, Acquire, Relaxed)
        .is_err()
    {
        crate::sys::cpu::sleep_millis(10);
    }
    VISIT.store((&raw mut visit).cast(), Relaxed);
    // SAFETY: The client is ready, and stays where it is until it is unregistered.
    let result = to_result(unsafe { c::ib_register_client(client) });
    VISITOR.store(null_mut(), Release);
    // SAFETY: It is unregistered only if it was registered, and then nothing else has it.
    unsafe {
        if result.is_ok() {
            c::ib_unregister_client(client);
        }
        drop(KBox::from_raw(client));
    }
    result
}
