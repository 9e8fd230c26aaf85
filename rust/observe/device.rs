// SPDX-License-Identifier: GPL-2.0

//! Devices. `ib_device_try_get` is inline, so we see all the puts, but its gets only in tracked modules.

use super::{
    gid,
    netdev,
    restrack,
    topics::Topic,
    traffic,
    Call,
    Glimpse,
    Hook,
    Observer,
    PROBED, //
};
use crate::{
    engine::{
        object::{
            Count,
            Identity,
            Owner, //
        },
        shortcuts::{
            Get,
            Put, //
        },
        symbols::{
            Name,
            SiteId,
            StackId, //
        },
        Birth,
        Category,
        DeviceCounts, //
    },
    os::{
        cpu,
        module::Module, //
    },
    rdma::{
        for_each_device,
        functions::*,
        Device,
        DeviceNode,
        NewDevice, //
    }, //
};

const DEVICE: &[Category] = &[Category::Device];

pub(super) const HOOKS: &[Hook] = &[
    // The first step of registration that knows the name. GID entries are made within it.
    Hook::required(&[], ib_cache_setup_one.on_entry(registering)).serving(PROBED),
    Hook::required(&[], ib_device_release.on_entry(released)).serving(PROBED),
    Hook::optional(
        &[],
        "renames",
        ib_device_rename.on_return(|call, it, _| renamed(call, it)),
    )
    .serving(PROBED),
    // The last step of a move to another namespace, which can rename the device.
    Hook::optional(&[], "renames", enable_device_and_get.on_entry(renamed)).serving(PROBED),
    Hook::optional(DEVICE, "its-gets", ib_device_get_by_netdev.on_return(got)),
    Hook::optional(DEVICE, "its-gets", ib_device_get_by_index.on_return(got)),
    Hook::required(DEVICE, ib_device_put.on_entry_unless(is_usual_put, put)),
    // Its own put is inlined or else made from the core, which says nothing of whose it is.
    Hook::required(DEVICE, ib_unregister_device_and_put.on_entry(put)),
];

/// It also brings the name up to date, wherever that is used. A device has none until it registers.
pub(super) fn name(observer: &Observer, device: &Device) -> Name {
    if !device.is_named() {
        return Name::NONE;
    }
    let buffer = &mut [0; 64];
    observer
        .recorder
        .device_name(device.index(), device.name(buffer))
}

/// The same for a birth. It costs a twentieth, and leaves renames to their hooks.
#[inline(always)]
pub(super) fn known_name(observer: &Observer, device: &Device) -> Name {
    let key = Topic::Device.key(&[device.index() as usize]);
    match device.is_named() {
        true => (observer.recorder.symbols).remembered_name(key, || name(observer, device)),
        false => Name::NONE,
    }
}

pub(super) fn identity(observer: &Observer, device: &Device) -> Identity {
    Identity {
        dev: name(observer, device),
        id: Some(device.index()),
        ..Identity::of(Category::Device)
    }
}

fn enter(observer: &Observer, device: &Device, call: Option<&Call<'_>>) -> Option<()> {
    observer.create(Birth {
        key: device.key(),
        identity: identity(observer, device),
        owner: Owner::Module(observer.recorder.name(device.driver())),
        count: Count::Open,
        site: call.map_or(SiteId::NONE, Call::site),
        stack: call.map_or(StackId::NONE, Call::stack),
        found: call.is_none(),
        ..Birth::default()
    });
    observer.providers.add(device);
    traffic::watch_device(observer, device);
    netdev::follow_ports(observer, device)
}

pub(super) fn find(observer: &Observer, device: &Device) {
    enter(observer, device, None);
}

fn registering(call: &Call<'_>, (device,): (&NewDevice,)) -> Option<()> {
    call.follows(Category::Device).then(|| {
        enter(call, device, Some(call));
        restrack::adopt_all(call, device);
    })
}

fn released(call: &Call<'_>, (node,): (&DeviceNode,)) -> Option<()> {
    let device = node.device()?;
    let handle = call.recorder.handle(device.key())?;
    gid::check_release(call, device);
    call.recorder.destroy(handle, Some(call.site()));
    Some(())
}

fn renamed(call: &Call<'_>, (device,): (&Device,)) -> Option<()> {
    name(call, device);
    Some(())
}

#[inline(always)]
fn got(call: &Call<'_>, (): (), device: &Device) -> Option<()> {
    let (key, before) = (device.key(), device.refs().wrapping_sub(1));
    (!call.record_usual::<Get>(Category::Device, (key, before)))
        .then(|| call.get(Category::Device, key, before))?
}

#[inline(always)]
fn is_usual_put(call: &Glimpse<'_>, (device,): (&Device,)) -> bool {
    call.record_usual::<Put>(Category::Device, (device.key(), device.refs()))
}

fn put(call: &Call<'_>, (device,): (&Device,)) -> Option<()> {
    call.put(Category::Device, device.key(), device.refs())
}

/// Asks the running RDMA stack about what an unloading module seems to have left.
pub(crate) struct LiveDevices<'a>(pub(crate) &'a Module);

impl DeviceCounts for LiveDevices<'_> {
    fn is_static(&self, address: usize) -> bool {
        self.0.contains(address)
    }

    fn settle(&mut self) {
        cpu::sleep_millis(300);
    }

    /// The least of a few looks, since each packet in flight holds a reference for a moment.
    fn spare_references(&mut self, key: usize) -> Option<i64> {
        let mut least = None;
        for_each_device(|device| {
            let looks = (0..16).filter(|_| device.key() == key).map(|_| {
                cpu::sleep_millis(2);
                device.pinned(|device| device.spare_refs())
            });
            least = looks.min().flatten().or(least);
        });
        least
    }
}
