// SPDX-License-Identifier: GPL-2.0

//! What befalls a live object: a QP's change of state, and asynchronous and CM events.

use super::{
    commands::failure,
    notes::Note,
    traffic,
    Call,
    Hook, //
};
use crate::{
    engine::{
        event::{
            Notice,
            Op, //
        },
        Category::*, //
    },
    rdma::{
        self,
        events::{
            attempt,
            qp_key_at,
            AsyncEvent,
            QpAttributes,
            QP_ERROR, //
        },
        functions::*,
        CmEvent,
        CmId, //
    }, //
};

const ASYNC: &str = "async-events";

pub(super) const HOOKS: &[Hook] = &[
    Hook::detail(
        &[Device],
        ASYNC,
        ib_dispatch_event.on_entry(|call, (it,)| raised_on_device(call, it, false)),
    ),
    // The core finds changes of GIDs by itself, and hands them straight to its clients.
    Hook::detail(
        &[Device],
        ASYNC,
        ib_dispatch_event_clients.on_entry(|call, (it,)| raised_on_device(call, it, true)),
    ),
    Hook::detail(
        &[Cq],
        ASYNC,
        ib_uverbs_cq_event_handler.on_entry(|call, (it,)| raised(call, it.cq_key(), it, 0)),
    ),
    Hook::detail(
        &[Qp],
        ASYNC,
        ib_uverbs_qp_event_handler.on_entry(raised_on_qp),
    ),
    Hook::detail(
        &[Srq],
        ASYNC,
        ib_uverbs_srq_event_handler.on_entry(|call, (it,)| raised(call, it.srq_key(), it, 0)),
    ),
    Hook::detail(
        &[Wq],
        ASYNC,
        ib_uverbs_wq_event_handler.on_entry(|call, (it,)| raised(call, it.wq_key(), it, 0)),
    ),
    // Soft-RoCE's QP starts with the core's. Where it does not, the ledger has nothing at that key.
    Hook::detail(
        &[Qp],
        "qp-errors",
        rxe_qp_error.on_entry(|call, (it,)| enter_state(call, qp_key_at(it), QP_ERROR)),
    ),
    Hook::detail(&[Cm], "cm_events", cma_cm_event_handler.on_entry(cm_event)),
];

#[inline(always)]
fn enter_state(call: &Call<'_>, key: usize, kind: u8) -> Option<()> {
    let state = Notice { kind, number: 0 };
    call.recorder.set_state(key, state, call.site());
    Some(())
}

fn raised(call: &Call<'_>, key: usize, event: &AsyncEvent, port: u32) -> Option<()> {
    let (kind, number) = (event.number(), port as i32);
    call.recorder
        .notify(key, Op::Event, Notice { kind, number }, call.site())
        .then_some(())
}

fn raised_on_device(call: &Call<'_>, event: &AsyncEvent, of_gids: bool) -> Option<()> {
    let key = event.device()?.key();
    (event.is_gid_change() == of_gids).then(|| raised(call, key, event, event.port()))?
}

fn raised_on_qp(call: &Call<'_>, (event,): (&AsyncEvent,)) -> Option<()> {
    raised(call, event.qp_key(), event, 0)?;
    event
        .breaks_qp()
        .then(|| enter_state(call, event.qp_key(), QP_ERROR))?
}

fn cm_event(call: &Call<'_>, (id, event): (&CmId, &CmEvent)) -> Option<()> {
    let (kind, number) = (event.number() as u8, event.status());
    call.recorder
        .notify(id.key(), Op::Event, Notice { kind, number }, call.site());
    call.follows(Counters)
        .then(|| traffic::cm_event(call, id, event))?
}

pub(super) type Modification<'a> = (&'a rdma::Qp, &'a QpAttributes, u32);

/// The failure of a process's modification is left for the hook around its whole command.
#[inline(always)]
pub(super) fn modified(
    call: &Call<'_>,
    (qp, attributes, mask): Modification<'_>,
    status: i32,
    by_process: bool,
) {
    let (key, state) = (qp.key(), attributes.state(mask));
    let attempt = state.unwrap_or(attempt::MODIFY);
    if status == 0 {
        state.and_then(|it| enter_state(call, key, it));
    } else if by_process {
        call.open_note(Note::Refused { key, attempt });
    } else {
        call.recorder
            .notify(key, Op::Fail, failure(attempt, status), call.site());
    }
}
