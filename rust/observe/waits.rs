// SPDX-License-Identifier: GPL-2.0

//! The functions in which a teardown waits without bound.

use super::{
    device,
    Call,
    Hook, //
};
use crate::{
    engine::{
        object::{
            Handle,
            Identity, //
        },
        Category::{
            self,
            *, //
        },
        Wait,
        WaitId, //
    },
    os::memory,
    rdma::{
        self,
        functions::*,
        Client,
        IbCmId,
        MadAgent, //
    }, //
};

pub(super) const STUCK: &str = "stuck-in-it";

pub(super) const HOOKS: &[Hook] = &[
    Hook::optional(&[Device], STUCK, disable_device.around(disabling, end)),
    Hook::optional(
        &[Device],
        STUCK,
        ib_unregister_client.around(client_leaving, end),
    ),
    // The wait is in `cma_process_remove`, whose argument we cannot look into.
    Hook::optional(&[Device], STUCK, cma_remove_one.around(cm_leaving, end)),
    Hook::optional(&[Cm], STUCK, cm_destroy_id.around(connection_ending, end)),
    Hook::optional(
        &[Qp],
        STUCK,
        ib_unregister_mad_agent.around(agent_leaving, end),
    ),
];

fn wait(call: &Call<'_>, subject: Identity, handle: Option<Handle>) -> Wait {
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

pub(super) fn on_object(
    call: &Call<'_>,
    category: Category,
    handle: Option<Handle>,
) -> Option<WaitId> {
    begin(call, Identity::of(category), handle, 0)
}

pub(super) fn end(call: &Call<'_>, wait: WaitId, (): (), (): ()) -> Option<()> {
    call.recorder.watchdog().end_wait(wait);
    Some(())
}

/// An object that dies, and a wait that ends, when a function returns.
pub(super) type Ending = (Option<Handle>, Option<WaitId>);

pub(super) fn end_object(call: &Call<'_>, (handle, wait): Ending, (): (), (): ()) -> Option<()> {
    if let Some(wait) = wait {
        call.recorder.watchdog().end_wait(wait);
    }
    call.recorder.destroy(handle?, Some(call.site()));
    Some(())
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

fn cm_leaving(call: &Call<'_>, (device,): (&rdma::Device,)) -> Option<WaitId> {
    call.recorder.watchdog().begin_wait(Wait {
        only: Some(Cm),
        ..on_device(call, device)
    })
}

fn client_leaving(call: &Call<'_>, (client,): (&Client,)) -> Option<WaitId> {
    let subject = Identity {
        name: call.recorder.name(client.name(&mut [0; 64])),
        ..Identity::of(Device)
    };
    begin(call, subject, None, 0)
}

fn connection_ending(call: &Call<'_>, (id,): (&IbCmId,)) -> Option<WaitId> {
    let subject = Identity {
        dev: device::name(call, id.device()?),
        ..Identity::of(Cm)
    };
    begin(call, subject, None, 0)
}

fn agent_leaving(call: &Call<'_>, (agent,): (&MadAgent,)) -> Option<WaitId> {
    let qp = agent.qp()?;
    let subject = Identity {
        dev: device::name(call, qp.device()?),
        id: Some(qp.number()),
        ..Identity::of(Qp)
    };
    begin(call, subject, None, 0)
}

/// The true count of a wait, or `None` if that shows the wait to be over.
pub(crate) fn awaited_count(wait: &Wait) -> Option<i32> {
    if wait.subject.category == Netdev {
        // SAFETY: The engine calls us with the table of waits locked. The probe on `free_netdev`
        // takes that lock to end the wait, so the netdev has not been freed.
        return Some(unsafe { rdma::Netdev::awaited_refs(wait.count) }).filter(|refs| *refs > 0);
    }
    // A driver that forgets to end its wait must not bring the host down.
    memory::peek(wait.count).map(i32::from_ne_bytes)
}
