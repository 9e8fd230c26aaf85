// SPDX-License-Identifier: GPL-2.0

//! Devices. `ib_device_try_get` is inline, so we see all the puts and only some of the gets.

use super::{
    gid,
    netdev,
    traffic,
    Hook,
    PROBED, //
};
use crate::{
    engine::{
        object::{
            Count,
            Identity,
            Owner, //
        },
        symbols::{
            Name,
            SiteId,
            StackId, //
        },
        Birth,
        Category,
        Recorder,
        Witness, //
    },
    sys::{
        cpu,
        fprobe::Call,
        functions::*,
        verbs::{
            for_each_device,
            Device,
            DeviceNode, //
        },
        work, //
    }, //
};
use core::sync::atomic::{
    AtomicBool,
    Ordering::Relaxed, //
};

const DEVICE: &[Category] = &[Category::Device];

pub(super) const HOOKS: &[Hook] = &[
    // The first step of registration that knows the name. GID entries are made within it.
    Hook::required(&[], ib_cache_setup_one.on_entry(registering)).serving(PROBED),
    Hook::required(&[], ib_device_release.on_entry(released)).serving(PROBED),
    Hook::optional(&[], "renames", ib_device_rename.on_return(renamed)).serving(PROBED),
    Hook::optional(DEVICE, "its-gets", ib_device_get_by_netdev.on_return(got)),
    Hook::optional(DEVICE, "its-gets", ib_device_get_by_index.on_return(got)),
    Hook::required(DEVICE, ib_device_put.on_entry(put)),
    // Its own put is inlined or else made from the core, which says nothing of whose it is.
    Hook::required(DEVICE, ib_unregister_device_and_put.on_entry(put)),
];

/// A device has been renamed, and its objects have not been told.
static RENAMED: AtomicBool = AtomicBool::new(false);

pub(crate) fn take_renames() -> bool {
    RENAMED.swap(false, Relaxed)
}

pub(super) fn name(recorder: &Recorder, device: &Device) -> Name {
    recorder.name(device.name(&mut [0; 64]))
}

pub(super) fn identity(recorder: &Recorder, device: &Device) -> Identity {
    Identity {
        dev: name(recorder, device),
        id: Some(device.index()),
        ..Identity::of(Category::Device)
    }
}

fn enter(recorder: &Recorder, device: &Device, call: Option<&Call<'_>>) -> Option<()> {
    recorder.create(Birth {
        key: device.key(),
        identity: identity(recorder, device),
        owner: Owner::Module(recorder.name(device.driver())),
        count: Count::Open,
        site: call.map_or(SiteId::NONE, Call::site),
        stack: call.map_or(StackId::NONE, Call::stack),
        found: call.is_none(),
        ..Birth::default()
    });
    traffic::watch_device(device);
    netdev::follow_ports(recorder, device)
}

pub(super) fn find(recorder: &Recorder, device: &Device) {
    enter(recorder, device, None);
}

fn registering(call: &Call<'_>, (device,): (&Device,)) -> Option<()> {
    super::followed()
        .has(Category::Device)
        .then(|| enter(call.recorder, device, Some(call)))?
}

fn released(call: &Call<'_>, (node,): (&DeviceNode,)) -> Option<()> {
    let device = node.device()?;
    let handle = call.recorder.handle(device.key())?;
    gid::check_release(call, device);
    call.recorder.destroy(handle, Some(call.site()));
    Some(())
}

fn renamed(call: &Call<'_>, (device,): (&Device,), _: i32) -> Option<()> {
    let name = name(call.recorder, device);
    call.recorder.relabel(device.key(), |it| it.dev = name)?;
    RENAMED.store(true, Relaxed);
    work::request_upkeep();
    Some(())
}

fn got(call: &Call<'_>, (): (), device: &Device) -> Option<()> {
    let (site, before) = (
        call.reference_site(Category::Device)?,
        device.refs().wrapping_sub(1),
    );
    call.recorder
        .get(device.key(), site, before, None)
        .then_some(())
}

fn put(call: &Call<'_>, (device,): (&Device,)) -> Option<()> {
    let site = call.reference_site(Category::Device)?;
    call.recorder
        .put(device.key(), site, device.refs(), None)
        .then_some(())
}

/// The running RDMA stack, as a witness to what an unloading module left.
pub(crate) struct Stack;

impl Witness for Stack {
    fn settle(&mut self) {
        cpu::sleep_millis(300);
    }

    /// The least of a few looks, since each packet in flight holds a reference for a moment.
    fn spare_references(&mut self, key: usize) -> Option<i64> {
        let mut least = None;
        for_each_device(&mut |device| {
            let looks = (0..16).filter(|_| device.key() == key).map(|_| {
                cpu::sleep_millis(2);
                device.spare_refs()
            });
            least = looks.min().or(least);
        })
        .ok()?;
        least
    }
}
