// SPDX-License-Identifier: GPL-2.0

//! Netdevs, once RDMA has held them. `dev_put` is inline, so we see gets and never puts.

use super::{
    device,
    waits,
    Call,
    Hook,
    Observer, //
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
        Parent, //
    },
    os::sync::Rcu,
    rdma::{
        functions::*,
        Device,
        Netdev,
        NetdevChange,
        NetdevNotice, //
    }, //
};

const NETDEV: &[Category] = &[Category::Netdev];

pub(super) const HOOKS: &[Hook] = &[
    Hook::required(NETDEV, free_netdev.on_entry(freed)),
    Hook::required(
        NETDEV,
        ib_device_set_netdev.on_return(|call, (it,), _| follow_ports(call, it)),
    ),
    Hook::optional(NETDEV, "edge-removal", free_netdevs.on_entry(let_go)),
    Hook::optional(NETDEV, "its-gets", ib_device_get_netdev.on_return(got)),
    // The wait itself is inlined, but the core's notifier hears it begin. A notifier of our own
    // would need RTNL to load and unload us.
    Hook::optional(NETDEV, "stuck-netdevs", netdevice_event.on_entry(notified)),
];

/// Makes sure that the ledger has a netdev, and returns an edge to it.
pub(super) fn adopt(observer: &Observer, netdev: &Netdev, device: &Device) -> Option<Parent> {
    let key = netdev.key();
    if observer.follows(Category::Netdev) && observer.recorder.handle(key).is_none() {
        observer.recorder.create(Birth {
            key,
            identity: Identity {
                dev: device::name(observer, device),
                id: Some(netdev.index()),
                name: observer.recorder.transient_name(netdev.name(&mut [0; 16])),
                ..Identity::of(Category::Netdev)
            },
            owner: Owner::Module(observer.recorder.name(device.driver())),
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
pub(super) fn follow_ports(observer: &Observer, device: &Device) -> Option<()> {
    observer.recorder.unlink_all(device.key())?;
    let guard = Rcu::lock();
    for parent in device
        .netdevs(&guard)
        .filter_map(|it| adopt(observer, it, device))
    {
        observer.recorder.link(device.key(), parent);
    }
    Some(())
}

fn let_go(call: &Call<'_>, (device,): (&Device,)) -> Option<()> {
    call.recorder.unlink_all(device.key())
}

fn got(call: &Call<'_>, (device,): (&Device,), netdev: &Netdev) -> Option<()> {
    let (key, site) = (netdev.key(), call.reference_site(Category::Netdev)?);
    if !call.recorder.get(key, site, UNKNOWN, None) {
        adopt(call, netdev, device)?;
        call.recorder.get(key, site, UNKNOWN, None);
    }
    Some(())
}

fn notified(call: &Call<'_>, ((), event, notice): ((), u32, &NetdevNotice)) -> Option<()> {
    let (netdev, change) = notice
        .change(event)
        .filter(|_| call.follows(Category::Netdev))?;
    let (observer, key): (&Observer, _) = (call, netdev.key());
    let handle = observer.recorder.handle(key)?;
    match change {
        NetdevChange::Renamed => {
            let name = observer.recorder.transient_name(netdev.name(&mut [0; 16]));
            observer.recorder.relabel(key, |it| it.name = name)
        }
        // The waiter says so again every second.
        NetdevChange::Leaving if observer.recorder.watchdog().is_awaited(key) => None,
        NetdevChange::Leaving => {
            let call = call.named(&"netdev_wait_allrefs_any");
            waits::begin(&call, Identity::of(Category::Netdev), Some(handle), key).map(drop)
        }
    }
}

fn freed(call: &Call<'_>, (netdev,): (&Netdev,)) -> Option<()> {
    call.recorder.watchdog().end_wait_on(netdev.key(), None);
    call.recorder
        .destroy(call.recorder.handle(netdev.key())?, Some(call.site()));
    Some(())
}
