// SPDX-License-Identifier: GPL-2.0

//! The functions in which a teardown waits without bound.

use super::{
    device,
    unwatched,
    Call,
    Hook, //
};
use crate::{
    engine::{
        brief::Brief,
        cause::Blocker,
        object::{
            Handle,
            Identity, //
        },
        symbols::{
            Name,
            SiteId, //
        },
        Category::{
            self,
            *, //
        },
        Wait,
        WaitId, //
    },
    os::{
        clock,
        memory, //
    },
    rdma::{
        self,
        functions::*,
        Client,
        IbCmId, //
    }, //
};

pub(super) const STUCK: &str = "stuck-in-it";

/// A task that waits for a netdev calls one of our hooks about once a second. If it has not for this
/// long, we stop watching its wait.
const SILENCE_SECS: u32 = 15;

pub(super) const HOOKS: &[Hook] = &[
    Hook::optional(&[Device], STUCK, disable_device.around(disabling, end)),
    Hook::optional(
        &[Device],
        STUCK,
        ib_unregister_client.around(client_leaving, end),
    ),
    // The wait is in `cma_process_remove`, whose argument we cannot look into.
    Hook::optional(
        &[Device],
        STUCK,
        cma_remove_one.around(|call, (it,)| awaiting(call, it, Cm), end),
    ),
    Hook::optional(
        &[Cm],
        STUCK,
        cm_destroy_id
            .around(connection_ending, end)
            .or_else(unwatched::harmless),
    ),
    Hook::optional(
        &[Device],
        STUCK,
        ib_uverbs_remove_one.around(|call, (it,)| awaiting(call, it, Context), end),
    ),
    Hook::optional(
        &[Device],
        "the-stuck-client",
        remove_client_context.around(removing, removed),
    ),
    Hook::optional(
        &[Device],
        STUCK,
        ib_cache_cleanup_one.around(cache_leaving, end),
    ),
    Hook::optional(&[Device], STUCK, ipoib_ib_dev_stop.around(in_ipoib, end)),
    Hook::optional(&[Device], STUCK, ipoib_flush_paths.around(in_ipoib, end)),
    Hook::optional(
        &[Device],
        STUCK,
        ipoib_mcast_dev_flush.around(in_ipoib, end),
    ),
    Hook::optional(&[Device], STUCK, ipoib_ndo_uninit.around(in_ipoib, end)),
    Hook::optional(
        &[Cm],
        STUCK,
        ucma_close_id
            .around(|call, ()| on_object(call, Cm, None), end)
            .or_else(unwatched::harmless),
    ),
    // A compiler can inline the function of the hook above into this function, so both are hooked.
    Hook::optional(
        &[Cm],
        STUCK,
        ucma_destroy_private_ctx
            .around(|call, ()| on_object(call, Cm, None), end)
            .or_else(unwatched::harmless),
    ),
    Hook::optional(
        &[Mad],
        STUCK,
        ib_sa_unregister_client.around(|call, ()| on_object(call, Mad, None), end),
    ),
    Hook::optional(
        &[Mcast],
        STUCK,
        ib_sa_free_multicast
            .around(|call, ()| on_object(call, Mcast, None), end)
            .or_else(unwatched::harmless),
    ),
];

pub(super) fn wait(call: &Call<'_>, subject: Identity, handle: Option<Handle>) -> Wait {
    Wait {
        handle,
        subject,
        function: call.function,
        site: call.site(),
        ..Wait::default()
    }
}

/// `count` is the address of a count that can be read until the function returns, or zero.
pub(super) fn begin(
    call: &Call<'_>,
    subject: Identity,
    handle: Option<Handle>,
    count: usize,
) -> Option<WaitId> {
    call.recorder.watchdog().begin_wait(Wait {
        count,
        ..wait(call, subject, handle)
    })
}

/// A wait that nearly always ends at once, in the function that was called at `site`. It is for the object
/// in `slot`, unless that is zero.
#[inline(always)]
pub(super) fn brief(call: &Call<'_>, site: SiteId, category: Category, slot: u32) -> Brief {
    Brief {
        slot,
        category,
        dev: Name::NONE,
        function: call.function,
        site,
        provider: None,
    }
}

#[inline(always)]
pub(super) fn on_object(
    call: &Call<'_>,
    category: Category,
    handle: Option<Handle>,
) -> Option<WaitId> {
    let (site, slot) = (call.site(), handle.unwrap_or_default().index);
    call.recorder
        .watchdog()
        .begin_brief(|| brief(call, site, category, slot))
}

#[inline(always)]
pub(super) fn end(call: &Call<'_>, wait: WaitId, (): (), (): ()) -> Option<()> {
    call.recorder.watchdog().end_wait(wait);
    Some(())
}

/// An object that dies, and a wait that ends, when a function returns.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    pub(super) handle: Option<Handle>,
    pub(super) wait: Option<WaitId>,
    /// It is a kernel client's verbs object or CM id.
    pub(super) is_clients: bool,
}

pub(super) fn end_object(call: &Call<'_>, ending: Ending, (): (), (): ()) -> Option<()> {
    if let Some(wait) = ending.wait {
        call.recorder.watchdog().end_wait(wait);
    }
    call.recorder
        .destroy(ending.handle?, Some(call.death_site(ending.is_clients)));
    Some(())
}

/// Stands in for `end_object` if the kernel cannot hook this call's return. The object then dies at the
/// call's entry, a moment early.
pub(super) fn end_early(call: &Call<'_>, ending: Option<Ending>) -> Option<()> {
    unwatched::harmless(call);
    end_object(call, ending?, (), ())
}

fn on_device(call: &Call<'_>, device: &rdma::Device) -> Wait {
    let subject = device::identity(call, device);
    wait(call, subject, call.recorder.handle(device.key()))
}

fn disabling(call: &Call<'_>, (device,): (&rdma::Device,)) -> Option<WaitId> {
    call.recorder.watchdog().begin_wait(Wait {
        count: device.key(),
        ..on_device(call, device)
    })
}

/// One of the core's own clients waits for the objects of a category to go.
fn awaiting(call: &Call<'_>, device: &rdma::Device, category: Category) -> Option<WaitId> {
    call.recorder.watchdog().begin_wait(Wait {
        only: Some(category),
        ..on_device(call, device)
    })
}

/// Begins a wait for a client's own code, such as its `remove`. The holders of the device have no
/// bearing on such a wait.
fn in_client(call: &Call<'_>, subject: Identity, remove: SiteId) -> Option<WaitId> {
    call.recorder.watchdog().begin_wait(Wait {
        blocker: Blocker::Client(remove),
        ..wait(call, subject, None)
    })
}

fn client_leaving(call: &Call<'_>, (client,): (&Client,)) -> Option<WaitId> {
    let subject = Identity {
        name: call.recorder.name(client.name(&mut [0; 64])),
        ..Identity::of(Device)
    };
    in_client(call, subject, call.recorder.site_at(client.remove()))
}

/// The core is about to call one client's `remove` for one device, because either the device or the
/// client is being unregistered. The task's wait moves on to that `remove`.
fn removing(call: &Call<'_>, (device, client): (&rdma::Device, u32)) -> Option<()> {
    let remove = call.clients.as_ref().and_then(|it| it.remove(client));
    let remove = remove.map(|it| call.recorder.site_at(it));
    let handle = call.recorder.handle(device.key());
    call.recorder.watchdog().advance_wait(|wait| {
        wait.handle = handle;
        wait.blocker = Blocker::Client(remove.unwrap_or(wait.blocker.site()));
    });
    Some(())
}

fn removed(call: &Call<'_>, (): (), (): (), (): ()) -> Option<()> {
    call.recorder
        .watchdog()
        .advance_wait(|wait| match wait.count {
            // A wait with no count is for a client that is unregistering. It goes on to its next
            // device.
            0 => wait.handle = None,
            _ => wait.blocker = Blocker::Holders,
        });
    Some(())
}

fn cache_leaving(call: &Call<'_>, (device,): (&rdma::Device,)) -> Option<WaitId> {
    in_client(call, device::identity(call, device), SiteId::NONE)
}

fn in_ipoib(call: &Call<'_>, (netdev,): (&rdma::Netdev,)) -> Option<WaitId> {
    let subject = Identity {
        name: call.recorder.transient_name(netdev.name(&mut [0; 16])),
        ..Identity::of(Device)
    };
    in_client(call, subject, SiteId::NONE)
}

fn connection_ending(call: &Call<'_>, (id,): (&IbCmId,)) -> Option<WaitId> {
    let (dev, site) = (device::known_name(call, id.device()?), call.site());
    call.recorder.watchdog().begin_brief(|| Brief {
        dev,
        ..brief(call, site, Cm, 0)
    })
}

/// The true count of the object that a task waits for, or `None` if the count shows that the wait is
/// over.
pub(crate) fn awaited_count(wait: &Wait) -> Option<i32> {
    if let Some((time, refs)) = wait.heard {
        let is_recent = clock::now().saturating_sub(time) < clock::seconds(SILENCE_SECS);
        return (is_recent && refs > 0).then_some(refs);
    }
    // A driver that forgot to end its wait may have freed the count, so it is read in a way that cannot
    // fault.
    memory::peek(wait.count).map(i32::from_ne_bytes)
}
