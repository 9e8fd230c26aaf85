// SPDX-License-Identifier: GPL-2.0

//! Netdevs, once RDMA has held them. `dev_put` is inline, so we see gets and never puts.

use super::{
    device,
    followed,
    waits,
    Hook, //
};
use crate::{
    engine::{
        event::UNKNOWN,
        object::{
            Count,
            Identity,
            Owner, //
        },
        Birth,
        Category,
        Hold,
        Parent,
        Recorder, //
    },
    sys::{
        fprobe::Call,
        functions::*,
        verbs::{
            Device,
            Netdev,
            NetdevNews,
            NetdevNotice, //
        }, //
    }, //
};
use kernel::sync::rcu;

const NETDEV: &[Category] = &[Category::Netdev];

pub(super) const HOOKS: &[Hook] = &[
    Hook::required(NETDEV, free_netdev.on_entry(freed)),
    Hook::required(
        NETDEV,
        ib_device_set_netdev.on_return(|call, (it,), _| follow_ports(call.recorder, it)),
    ),
    Hook::optional(NETDEV, "edge-removal", free_netdevs.on_entry(let_go)),
    Hook::optional(NETDEV, "its-gets", ib_device_get_netdev.on_return(got)),
    // The wait itself is inlined, but the core's notifier hears it begin. A notifier of our own
    // would need RTNL to load and unload us.
    Hook::optional(
        NETDEV,
        "stuck-netdevs",
        ib_netdevice_event.on_entry(notified),
    ),
];

/// Makes sure that the ledger has a netdev, and returns an edge to it.
pub(super) fn adopt(recorder: &Recorder, netdev: &Netdev, device: &Device) -> Option<Parent> {
    let key = netdev.key();
    if followed().has(Category::Netdev) && recorder.handle(key).is_none() {
        recorder.create(Birth {
            key,
            identity: Identity {
                dev: device::name(recorder, device),
                id: Some(netdev.index()),
                name: recorder.passing_name(netdev.name(&mut [0; 16])),
                ..Identity::of(Category::Netdev)
            },
            owner: Owner::Module(recorder.name(device.driver())),
            count: Count::Open,
            found: true,
            ..Birth::default()
        })?;
    }
    Some(Parent {
        key,
        hold: Hold::Once,
    })
}

/// Brings a device's edges to its netdevs up to date.
pub(super) fn follow_ports(recorder: &Recorder, device: &Device) -> Option<()> {
    recorder.reparent(device.key(), Category::Netdev, &[])?;
    let guard = rcu::read_lock();
    for parent in device
        .netdevs(&guard)
        .filter_map(|it| adopt(recorder, it, device))
    {
        recorder.link(device.key(), parent);
    }
    Some(())
}

fn let_go(call: &Call<'_>, (device,): (&Device,)) -> Option<()> {
    call.recorder.reparent(device.key(), Category::Netdev, &[])
}

fn got(call: &Call<'_>, (device,): (&Device,), netdev: &Netdev) -> Option<()> {
    let (key, site) = (netdev.key(), call.reference_site(Category::Netdev)?);
    if !call.recorder.get(key, site, UNKNOWN, None) {
        adopt(call.recorder, netdev, device)?;
        call.recorder.get(key, site, UNKNOWN, None);
    }
    Some(())
}

fn notified(call: &Call<'_>, ((), event, notice): ((), usize, &NetdevNotice)) -> Option<()> {
    let (netdev, news) = notice.news(event)?;
    let (recorder, key) = (call.recorder, netdev.key());
    let handle = recorder.handle(key)?;
    match news {
        NetdevNews::Renamed => {
            let name = recorder.passing_name(netdev.name(&mut [0; 16]));
            recorder.relabel(key, |it| it.name = name)
        }
        // The waiter says so again every second.
        NetdevNews::Leaving if recorder.is_awaited(key) => None,
        NetdevNews::Leaving => {
            let call = call.named("netdev_wait_allrefs_any");
            waits::begin(&call, Identity::of(Category::Netdev), Some(handle), key).map(drop)
        }
    }
}

fn freed(call: &Call<'_>, (netdev,): (&Netdev,)) -> Option<()> {
    call.recorder.end_wait_on(netdev.key(), None);
    call.recorder
        .destroy(call.recorder.handle(netdev.key())?, Some(call.site()));
    Some(())
}
