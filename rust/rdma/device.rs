// SPDX-License-Identifier: GPL-2.0

//! RDMA devices, their clients, and their netdevs.

use super::layout::{
    layout,
    Field, //
};
use crate::os::{
    bindings as c,
    c_bytes,
    memory::copy_name,
    module::Pinned,
    platform::{
        Os,
        Platform, //
    },
    sync::Rcu,
    value::Check, //
};
use core::{
    ffi::c_void,
    ops::{
        Deref,
        RangeInclusive, //
    }, //
};

views! {
    Device = ib_device: is_device;
    /// One that may have been removed, and of which only the structure itself is sure to be there.
    HeldDevice = ib_device;
    /// One whose tables, lists and driver stay during the borrow, in which nothing may sleep.
    PinnedDevice;
    /// One that is being registered. Only the running thread, which is its driver's, can reach it yet.
    NewDevice: is_device;
    /// One whose restrack lists are about to be freed.
    ClosingDevice: is_device;
    /// The `struct device` of one whose last reference has gone.
    DeviceNode: |node: usize| is_device(container!(node, device_dev));
    /// One that is being freed, so that nothing changes its tables.
    ReleasedDevice = ib_device;
    Client = ib_client: is_client;
    Netdev = net_device: check_netdev;
    /// What a netdev notifier is told.
    NetdevNotice = netdev_notifier_info: |it| peek!(it, notice_netdev).map_or(Check::Fail, check_netdev);
}

/// A client has a name, and a `remove` that is null or a function.
fn is_client(address: usize) -> bool {
    let is_text = |name: &[u8]| !name.is_empty() && name.is_ascii();
    let starts_function =
        |remove| Os::with_symbol(remove, |symbol| symbol.offset == 0) == Some(true);
    peek!(address, client_name).is_some_and(|name| is_text(copy_name(name, &mut [0; 16])))
        && peek!(address, client_remove)
            .is_some_and(|remove| remove == 0 || starts_function(remove))
}

fn is_of_class(class: Option<usize>, name: &[u8]) -> bool {
    let found = class.and_then(|it| peek!(it, class_name));
    found.is_some_and(|it| copy_name(it, &mut [0; 16]) == name)
}

/// A netdev gets its class only when it is registered.
fn check_netdev(address: usize) -> Check {
    match peek!(address, netdev_class) {
        Some(0) => Check::Unsure,
        class => is_of_class(class, b"net").into(),
    }
}

/// It takes any address.
pub(super) fn is_device(address: usize) -> bool {
    is_of_class(peek!(address, device_class), b"infiniband")
}

macro_rules! devices {
    ($($view:ident),+) => {$(
        impl Deref for $view {
            type Target = Device;

            fn deref(&self) -> &Device {
                // SAFETY: Both are views of an `ib_device`.
                unsafe { &*self.0.get().cast() }
            }
        }
    )+};
}

devices!(PinnedDevice, NewDevice, ClosingDevice, ReleasedDevice);

impl Device {
    pub(super) fn as_ptr(&self) -> *mut c::ib_device {
        self.0.get().cast()
    }

    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        place!(self, device_refs)
    }

    #[inline(always)]
    pub(crate) fn refs(&self) -> i32 {
        read!(self, device_refs) as i32
    }

    /// The key that a device has, if there is one at `address`.
    pub(crate) fn key_at(address: usize) -> usize {
        layout().device_refs.place(address)
    }

    /// Whether its registration has given it a name and an index. A driver can make objects before that.
    pub(crate) fn is_named(&self) -> bool {
        read!(self, device_sysfs_name) != 0
    }

    pub(crate) fn index(&self) -> u32 {
        read!(self, device_index)
    }

    pub(crate) fn name<'a>(&self, buffer: &'a mut [u8; 64]) -> &'a [u8] {
        let name = place!(self, device_name) as *const [u8; 64];
        // SAFETY: The name is 64 bytes within the device. A rename can only garble the copy.
        *buffer = unsafe { name.read_volatile() };
        buffer.split(|byte| *byte == 0).next().unwrap_or(&[])
    }

    pub(crate) fn driver(&self) -> &[u8] {
        // SAFETY: We hear of a device only while its driver is loaded.
        unsafe { c_bytes(c::rr_device_driver(self.as_ptr())) }
    }

    pub(crate) fn ports(&self) -> RangeInclusive<u32> {
        // SAFETY: The device is alive.
        unsafe { c::rr_device_first_port(self.as_ptr())..=c::rr_device_last_port(self.as_ptr()) }
    }

    pub(crate) fn netdevs<'a>(&'a self, _: &'a Rcu) -> impl Iterator<Item = &'a Netdev> {
        self.ports().filter_map(|port| {
            // SAFETY: It is one of the device's ports, and RCU keeps a port's netdev alive.
            unsafe { Netdev::at(c::rr_device_netdev(self.as_ptr(), port) as usize) }
        })
    }

    /// The most scatter entries that it accepts in a request of any kind.
    pub(super) fn max_sge(&self) -> u32 {
        let limits = [
            read!(self, device_max_send_sge),
            read!(self, device_max_recv_sge),
            read!(self, device_max_srq_sge),
        ];
        limits.into_iter().fold(1, u32::max)
    }
}

impl HeldDevice {
    /// Runs `look`, which may not sleep, unless the device has left sysfs.
    pub(crate) fn pinned<R>(&self, look: impl FnOnce(&PinnedDevice) -> R) -> Option<R> {
        let device = self.0.get().cast();
        // SAFETY: The structure is there.
        unsafe { c::rr_device_pin(device) }.then_some(())?;
        // SAFETY: We have just pinned it, and the borrow ends before we unpin it.
        let result = unsafe { PinnedDevice::at(self.address()) }.map(look);
        // SAFETY: We pinned it above.
        unsafe { c::rr_device_unpin(device) };
        result
    }

    pub(crate) fn key(&self) -> usize {
        place!(self, device_refs)
    }

    /// The id of the thread that is removing it.
    pub(crate) fn remover(&self) -> Option<u32> {
        // SAFETY: The structure is there, and the helper only peeks beyond it.
        Some(unsafe { c::rr_device_remover(self.0.get().cast()) }).filter(|thread| *thread != 0)
    }
}

impl PinnedDevice {
    /// Its references, less its registration and its clients'.
    pub(crate) fn spare_refs(&self) -> i64 {
        // SAFETY: The device is alive.
        let clients = unsafe { c::rr_device_clients(self.as_ptr()) };
        i64::from(self.refs()).saturating_sub(i64::from(clients).saturating_add(1))
    }
}

impl DeviceNode {
    pub(crate) fn device(&self) -> Option<&ReleasedDevice> {
        outer!(self, device_dev => ReleasedDevice)
    }
}

impl Client {
    pub(crate) fn name<'a>(&self, buffer: &'a mut [u8; 64]) -> &'a [u8] {
        copy_name(read!(self, client_name), buffer)
    }

    /// The address of its `remove`, or zero.
    pub(crate) fn remove(&self) -> usize {
        read!(self, client_remove)
    }
}

/// The core's private list of its clients.
///
/// # Invariants
///
/// It is the address of an `xarray` in `ib_core`, which outlasts us.
pub(crate) struct Clients(usize);

impl Clients {
    pub(crate) fn find() -> Option<Self> {
        Pinned::find("ib_core")?.xarray("clients").map(Self)
    }

    /// The address of a client's `remove`. The client may be going, so it is only peeked at.
    pub(crate) fn remove(&self, id: u32) -> Option<usize> {
        // SAFETY: This is the type invariant.
        let client = unsafe { c::rr_resource(self.0, id) };
        peek!(client, client_remove).filter(|_| peek!(client, client_id) == Some(id))
    }
}

impl Netdev {
    pub(crate) fn key(&self) -> usize {
        self.address()
    }

    pub(crate) fn name<'a>(&self, buffer: &'a mut [u8; 16]) -> &'a [u8] {
        copy_name(place!(self, netdev_name), buffer)
    }

    pub(crate) fn index(&self) -> u32 {
        read!(self, netdev_index)
    }

    /// The references that keep an unregistration waiting.
    pub(crate) fn awaited_refs(&self) -> i32 {
        // SAFETY: The netdev is alive.
        unsafe { c::rr_netdev_refs(self.0.get().cast()) }
    }

    /// Whether its unregistration is over, but for the wait for those references.
    pub(crate) fn is_unregistered(&self) -> bool {
        // SAFETY: The netdev is alive.
        unsafe { c::rr_netdev_is_unregistered(self.0.get().cast()) }
    }
}

pub(crate) enum NetdevChange {
    Leaving,
    Renamed,
}

impl NetdevNotice {
    pub(crate) fn change(&self, event: u32) -> Option<(&Netdev, NetdevChange)> {
        let netdev = follow!(self, notice_netdev => Netdev)?;
        if event == layout().netdev_changename {
            return Some((netdev, NetdevChange::Renamed));
        }
        // A move to another namespace is announced in the same way.
        // SAFETY: The netdev is alive.
        let is_leaving = || unsafe { c::rr_netdev_is_leaving(netdev.0.get().cast()) };
        (event == layout().netdev_unregister && is_leaving())
            .then_some((netdev, NetdevChange::Leaving))
    }
}

/// Runs `walk`, a helper that takes a function to call for each object, so that `visit` is called.
pub(super) fn visiting<R>(
    mut visit: &mut dyn FnMut(usize),
    walk: impl FnOnce(c::rr_visit_fn, *mut c_void) -> R,
) -> R {
    /// # Safety
    ///
    /// `visit` is the pointer below.
    unsafe extern "C" fn call(object: usize, visit: *mut c_void) {
        // SAFETY: The caller promises this.
        unsafe { (*visit.cast::<&mut dyn FnMut(usize)>())(object) };
    }
    walk(Some(call), (&raw mut visit).cast())
}

/// Visits every device, those that are being removed too. May sleep, but waits for no RDMA lock.
pub(crate) fn for_each_device(mut visit: impl FnMut(&HeldDevice)) {
    let mut visit = |address| {
        // SAFETY: The helper holds each device while it shows it.
        let device = unsafe { HeldDevice::at(address) };
        device.into_iter().for_each(&mut visit)
    };
    // SAFETY: The helper uses the two only while it runs.
    visiting(&mut visit, |call, context| unsafe {
        c::rr_devices(call, context)
    });
}

/// Calls `ib_wc_status_msg` and `ib_event_msg`, which only look up a string.
pub(crate) fn call_harmless_functions() {
    // SAFETY: It can be called in any context.
    unsafe { c::rr_call_harmless_functions() };
}
