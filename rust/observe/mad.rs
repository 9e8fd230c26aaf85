// SPDX-License-Identifier: GPL-2.0

//! MAD agents, and the buffers that they send. A buffer holds its agent until it is freed.

use super::{
    device,
    topics::Topic,
    waits,
    Call,
    Hook, //
};
use crate::{
    engine::{
        object::{
            Handle,
            Identity,
            Owner, //
        },
        symbols::StackId,
        Birth,
        Category::*,
        Hold,
        Parent, //
    },
    rdma::{
        functions::*,
        MadAgent,
        MadSend, //
    }, //
};

pub(super) const HOOKS: &[Hook] = &[
    Hook::required(
        &[Mad],
        ib_register_mad_agent.on_return(|call, (), it| enter_agent(call, it, false).map(drop)),
    ),
    Hook::optional(
        &[Qp, Mad],
        waits::STUCK,
        ib_unregister_mad_agent.around_or(leaving, waits::end_object, |call, it| {
            waits::end_early(call, leaving(call, it))
        }),
    ),
    Hook::required(&[Mad], ib_create_send_mad.on_return(made)),
    Hook::required(&[Mad], ib_free_send_mad.on_entry(freed)),
];

#[inline(always)]
fn enter(
    call: &Call<'_>,
    agent: &MadAgent,
    name: &'static [u8],
    birth: Birth<'_>,
) -> Option<Handle> {
    let device = agent.device().filter(|_| call.follows(Mad))?;
    let (recorder, site) = (call.recorder, call.site());
    let symbols = &recorder.symbols;
    let name = symbols.remembered_name(Topic::Text.key(&[name.as_ptr().addr()]), || {
        recorder.name(name)
    });
    let module = symbols.remembered_name(Topic::Module.key(&[site.0 as usize]), || {
        symbols.site(site).module
    });
    let birth = Birth {
        identity: Identity {
            dev: device::known_name(call, device),
            name,
            ..Identity::of(Mad)
        },
        owner: Owner::Module(module),
        site,
        stack: if birth.found {
            StackId::NONE
        } else {
            call.stack()
        },
        ..birth
    };
    recorder
        .create_young(&birth, Owner::Module(module))
        .or_else(|| call.create(Birth { ..birth }))
}

/// The core keeps its agents to itself, so one that is older than we are is `found` when it sends.
#[inline(never)]
fn enter_agent(call: &Call<'_>, agent: &MadAgent, found: bool) -> Option<Handle> {
    let (key, hold) = (agent.device()?.key(), Hold::Member);
    let birth = Birth {
        key: agent.key(),
        parents: &[Parent { key, hold }],
        found,
        partial: found,
        ..Birth::default()
    };
    enter(call, agent, b"agent", birth)
}

fn leaving(call: &Call<'_>, (agent,): (&MadAgent,)) -> Option<waits::Ending> {
    let qp = agent.qp()?;
    let handle = call
        .recorder
        .begin_destroy(agent.key())
        .map(|(handle, _)| handle);
    // All that is known of an agent which the ledger lacks is its QP.
    let subject = Identity {
        dev: device::name(call, qp.device()?),
        id: Some(qp.number()),
        ..Identity::of(Qp)
    };
    Some(waits::Ending {
        handle,
        wait: waits::begin(call, subject, handle, 0),
        is_clients: false,
    })
}

fn made(call: &Call<'_>, (): (), send: &MadSend) -> Option<()> {
    let agent = send.agent()?;
    let (key, hold) = (agent.key(), Hold::Once);
    call.recorder
        .handle(key)
        .or_else(|| enter_agent(call, agent, true));
    let birth = Birth {
        key: send.key(),
        parents: &[Parent { key, hold }],
        ..Birth::default()
    };
    enter(call, agent, b"send", birth).map(drop)
}

fn freed(call: &Call<'_>, (send,): (&MadSend,)) -> Option<()> {
    call.recorder.destroy_at_key(send.key(), call.site());
    Some(())
}
