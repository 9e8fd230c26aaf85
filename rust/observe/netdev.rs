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
        shortcuts::Get,
        Birth,
        Category,
        Hold,
        Parent,
        Wait, //
    },
    os::{
        clock,
        sync::Rcu, //
    },
    rdma::{
        functions::*,
        Device,
        Netdev,
        NetdevChange,
        NetdevNotice, //
    }, //
};

/// An unregistration that waits says so again about once a second. One that we first hear of this
/// soon after loading has been waiting since before that.
const NEWS_SECS: u32 = 5;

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
    if observer.follows(Category::Netdev) && !observer.recorder.confirm(key) {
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
    let key = netdev.key();
    if call.record_usual::<Get>(Category::Netdev, (key, UNKNOWN)) {
        return Some(());
    }
    let site = call.reference_site(Category::Netdev)?;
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
    match change {
        NetdevChange::Renamed => {
            observer.recorder.handle(key)?;
            let name = observer.recorder.transient_name(netdev.name(&mut [0; 16]));
            observer.recorder.relabel(key, |it| it.name = name)
        }
        NetdevChange::Leaving => leaving(&call.named(&"netdev_wait_allrefs_any"), netdev),
    }
}

/// The netdev is sure to be there only now, so the watchdog is given its count and never reads it.
fn leaving(call: &Call<'_>, netdev: &Netdev) -> Option<()> {
    let (recorder, key, refs) = (call.recorder, netdev.key(), netdev.awaited_refs());
    if recorder.watchdog().hear(key, refs) {
        return Some(());
    }
    let (handle, now) = (recorder.handle(key), clock::now());
    // Whether RDMA ever held a netdev that hung before we came cannot be known, so it is watched.
    let is_early = now.saturating_sub(clock::started()) < clock::seconds(NEWS_SECS);
    let is_older = is_early && netdev.is_unregistered();
    if handle.is_none() && !is_older {
        return None;
    }
    let subject = Identity {
        id: Some(netdev.index()),
        name: recorder.transient_name(netdev.name(&mut [0; 16])),
        ..Identity::of(Category::Netdev)
    };
    let wait = Wait {
        count: key,
        heard: Some((now, refs)),
        is_older,
        ..waits::wait(call, subject, handle)
    };
    recorder.watchdog().begin_wait(wait).map(drop)
}

fn freed(call: &Call<'_>, (netdev,): (&Netdev,)) -> Option<()> {
    call.recorder.watchdog().end_wait_on(netdev.key(), None);
    call.recorder
        .destroy(call.recorder.handle(netdev.key())?, Some(call.site()));
    Some(())
}
