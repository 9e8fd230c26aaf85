// SPDX-License-Identifier: GPL-2.0

//! The `counters` category: what kernel clients post and poll, and what wakes them.

use super::{
    Call,
    Hook,
    Observer,
    Probe, //
};
use crate::{
    engine::{
        traffic::METRICS,
        Category::{
            Counters,
            Mr, //
        },
        Reason, //
    },
    os::work,
    rdma::{
        data_path::Added,
        functions::*,
        metrics::*,
        CmEvent,
        CmId,
        Completions,
        Cq,
        Device,
        Qp,
        RecvWr,
        SendWr, //
    }, //
};

pub(super) const HOOKS: &[Hook] = &[
    Hook::optional(
        &[Counters],
        "cq_wakeups",
        ib_cq_completion_softirq.on_entry(woken),
    ),
    Hook::optional(
        &[Counters],
        "cq_wakeups",
        ib_cq_completion_workqueue.on_entry(woken),
    ),
    Hook::optional(
        &[Counters],
        "cq_wakeups",
        ib_uverbs_comp_handler.on_entry(woken),
    ),
];

/// Requests are counted on the way in, since one that is posted can complete and be freed at once.
/// Those that the provider refuses are taken off again.
pub(super) const BY_ADDRESS: &[Probe] = &[
    post_send.around(
        |call, (qp, first, bad)| sends(call, qp, first, 1).map(|()| bad.before(first)),
        |call, unset, (qp, first, bad), status| {
            sends(call, qp, bad.unposted(status, first, unset)?, -1)
        },
    ),
    post_recv.around(
        |call, (qp, first, bad)| {
            receives(call, qp.key(), qp.device()?, first, 1).map(|()| bad.before(first))
        },
        |call, unset, (qp, first, bad), status| {
            let unposted = bad.unposted(status, first, unset)?;
            receives(call, qp.key(), qp.device()?, unposted, -1)
        },
    ),
    post_srq_recv.around(
        |call, (srq, first, bad)| {
            receives(call, srq.key(), srq.device()?, first, 1).map(|()| bad.before(first))
        },
        |call, unset, (srq, first, bad), status| {
            let unposted = bad.unposted(status, first, unset)?;
            receives(call, srq.key(), srq.device()?, unposted, -1)
        },
    ),
    poll_cq.on_return(polled),
    req_notify_cq.on_entry(|call, (cq,)| count(call, cq.key(), CQ_ARMS)),
    comp_handler.on_entry(woken),
    rereg_user_mr.on_entry(super::regions::changing),
    slow_call.on_entry(super::provider_calls::entered),
];

const _: () = assert!(COUNT <= METRICS);

fn watch(observer: &Observer, added: Added) {
    match added {
        Added::Nothing => {}
        Added::New => work::request_upkeep(),
        Added::NoRoom => observer
            .recorder
            .coverage
            .drops
            .count(Counters, Reason::DataPath),
    }
}

pub(super) fn watch_device(observer: &Observer, device: &Device) {
    if observer.follows(Mr) {
        watch(observer, observer.data_path.add_reregistration(device));
    }
    if observer.follows(Counters) {
        for added in observer.data_path.add_device(device) {
            watch(observer, added);
        }
    }
}

pub(super) fn watch_cq(observer: &Observer, cq: &Cq) {
    if observer.follows(Counters) {
        watch(observer, observer.data_path.add_cq(cq));
    }
}

fn count(call: &Call<'_>, key: usize, metric: usize) -> Option<()> {
    call.recorder.traffic_of(key)?.add(metric, 1);
    Some(())
}

fn sends(call: &Call<'_>, qp: &Qp, first: &SendWr, sign: i64) -> Option<()> {
    let (counters, device) = (call.recorder.traffic_of(qp.key())?, qp.device()?);
    for (opcode, bytes) in first.chain().map(|it| it.opcode_and_bytes(device)) {
        counters.add(within(SEND_WRS, opcode), sign);
        counters.add(within(SEND_BYTES, opcode), sign.wrapping_mul(bytes as i64));
    }
    Some(())
}

fn receives(call: &Call<'_>, key: usize, device: &Device, first: &RecvWr, sign: i64) -> Option<()> {
    let counters = call.recorder.traffic_of(key)?;
    for request in first.chain() {
        counters.add(RECV_WRS, sign);
        counters.add(RECV_BYTES, sign.wrapping_mul(request.bytes(device) as i64));
    }
    Some(())
}

fn polled(
    call: &Call<'_>,
    (cq, (), completions): (&Cq, (), &Completions),
    found: i32,
) -> Option<()> {
    for (status, qp) in completions.failures(found) {
        let metric = within(COMPLETION_ERRORS, status);
        count(call, qp, metric).or_else(|| count(call, cq.key(), metric));
    }
    let metric = if found > 0 {
        POLLS_WITH_WORK
    } else {
        POLLS_EMPTY
    };
    count(call, cq.key(), metric)
}

fn woken(call: &Call<'_>, (cq,): (&Cq,)) -> Option<()> {
    count(call, cq.key(), CQ_WAKEUPS)
}

pub(super) fn cm_event(call: &Call<'_>, id: &CmId, event: &CmEvent) -> Option<()> {
    count(call, id.key(), within(CM_EVENT_COUNTS, event.number()))
}
