// SPDX-License-Identifier: GPL-2.0

//! The `counters` category: what kernel clients post and poll, and what wakes them.

use super::{
    followed,
    Hook, //
};
use crate::{
    engine::{
        traffic::{
            Lane,
            Traffic,
            METRICS, //
        },
        Category::Counters, //
    },
    sys::{
        data_path::Targets,
        fprobe::{
            Call,
            Probe, //
        },
        functions::*,
        verbs::{
            opcode_name,
            CmEvent,
            CmId,
            Completions,
            Cq,
            Device,
            Qp,
            RecvWr,
            SendWr,
            OPCODE_COUNT, //
        },
        work, //
    }, //
};
use kernel::prelude::*;

/// In the order of `enum ib_wc_status`, which is part of the user ABI.
const STATUSES: &str =
    "success loc_len_err loc_qp_op_err loc_eec_op_err loc_prot_err wr_flush_err \
    mw_bind_err bad_resp_err loc_access_err rem_inv_req_err rem_access_err rem_op_err \
    retry_exc_err rnr_retry_exc_err loc_rdd_viol_err rem_inv_rd_req_err rem_abort_err \
    inv_eecn_err inv_eec_state_err fatal_err resp_timeout_err general_err";

/// In the order of `enum rdma_cm_event_type`, likewise.
const CM_EVENTS: &str = "addr_resolved addr_error route_resolved route_error connect_request \
    connect_response connect_error unreachable rejected established disconnected device_removal \
    multicast_join multicast_error addr_change timewait_exit addrinfo_resolved addrinfo_error \
    user internal";

const SINGLES: &str = "recv_wrs recv_bytes polls_with_work polls_empty cq_arms cq_wakeups";
const RECV_WRS: usize = 0;
const RECV_BYTES: usize = 1;
const POLLS_WITH_WORK: usize = 2;
const POLLS_EMPTY: usize = 3;
const CQ_ARMS: usize = 4;
const CQ_WAKEUPS: usize = 5;

/// The other metrics come in ranges of this many, whose last stands for any that is higher.
const RANGE: usize = 24;
const SEND_WRS: usize = RANGE;
const SEND_BYTES: usize = 2 * RANGE;
const COMPLETION_ERRORS: usize = 3 * RANGE;
const CM_EVENT_COUNTS: usize = 4 * RANGE;

static_assert!(OPCODE_COUNT <= RANGE && 5 * RANGE <= METRICS);

fn within(range: usize, index: usize) -> usize {
    range.saturating_add(index.min(RANGE - 1))
}

/// A metric's name, and the field that tells it from the others of its range.
pub(crate) fn describe(
    metric: usize,
) -> Option<(&'static str, Option<(&'static str, &'static str)>)> {
    let index = metric % RANGE;
    let word = |list: &'static str| list.split(' ').nth(index);
    let named = |name, key, value: Option<_>| Some((name, Some((key, value.unwrap_or("other")))));
    match metric.saturating_sub(index) {
        SEND_WRS => named("send_wrs", "opcode", opcode_name(index)),
        SEND_BYTES => named("send_bytes", "opcode", opcode_name(index)),
        COMPLETION_ERRORS => named("completion_errors", "status", word(STATUSES)),
        CM_EVENT_COUNTS => named("cm_events", "event", word(CM_EVENTS)),
        0 => Some((word(SINGLES)?, None)),
        _ => None,
    }
}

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
    Hook::optional(
        &[Counters],
        "cm_events",
        cma_cm_event_handler.on_entry(cm_event),
    ),
];

/// Requests are counted on the way in, since one that is posted can complete and be freed at once.
/// Those that the provider refuses are taken off again.
pub(super) const BY_ADDRESS: &[Probe] = &[
    post_send.around(
        |call, (qp, first)| sends(call, qp, first, 1),
        |call, (), (qp, chain, bad), status| sends(call, qp, bad.unposted(status, chain)?, -1),
    ),
    post_recv.around(
        |call, (qp, first)| receives(call, qp.key(), qp.device()?, first, 1),
        |call, (), (qp, chain, bad), status| {
            receives(
                call,
                qp.key(),
                qp.device()?,
                bad.unposted(status, chain)?,
                -1,
            )
        },
    ),
    post_srq_recv.around(
        |call, (srq, first)| receives(call, srq.key(), srq.device()?, first, 1),
        |call, (), (srq, chain, bad), status| {
            receives(
                call,
                srq.key(),
                srq.device()?,
                bad.unposted(status, chain)?,
                -1,
            )
        },
    ),
    poll_cq.on_return(polled),
    req_notify_cq.on_entry(|call, (cq,)| count(call, cq.key(), CQ_ARMS)),
    comp_handler.on_entry(woken),
];

pub(super) static TARGETS: Targets = Targets::new();

pub(super) fn watch_device(device: &Device) {
    if followed().has(Counters) && TARGETS.add_device(device) {
        work::request_upkeep();
    }
}

pub(super) fn watch_cq(cq: &Cq) {
    if followed().has(Counters) && TARGETS.add_cq(cq) {
        work::request_upkeep();
    }
}

fn lane<'a>(call: &Call<'a>, key: usize) -> Option<&'a Lane> {
    Traffic::lane(crate::state()?.traffic.as_ref()?, call.recorder, key)
}

fn count(call: &Call<'_>, key: usize, metric: usize) -> Option<()> {
    lane(call, key)?.add(metric, 1);
    Some(())
}

fn sends(call: &Call<'_>, qp: &Qp, first: &SendWr, sign: i64) -> Option<()> {
    let (lane, device) = (lane(call, qp.key())?, qp.device()?);
    for (opcode, bytes) in first.chain().map(|it| it.cargo(device)) {
        lane.add(within(SEND_WRS, opcode), sign);
        lane.add(within(SEND_BYTES, opcode), sign.wrapping_mul(bytes as i64));
    }
    Some(())
}

fn receives(call: &Call<'_>, key: usize, device: &Device, first: &RecvWr, sign: i64) -> Option<()> {
    let lane = lane(call, key)?;
    for request in first.chain() {
        lane.add(RECV_WRS, sign);
        lane.add(RECV_BYTES, sign.wrapping_mul(request.bytes(device) as i64));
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

fn cm_event(call: &Call<'_>, (id, event): (&CmId, &CmEvent)) -> Option<()> {
    count(call, id.key(), within(CM_EVENT_COUNTS, event.number()))
}
