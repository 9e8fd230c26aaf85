// SPDX-License-Identifier: GPL-2.0

//! What is counted on the data path: each metric's number, and its name.

use super::work_request::OPCODES;
use crate::shared::fields::Field;

/// In the order of `enum ib_wc_status`, which is part of the user ABI.
const STATUSES: &str =
    "success loc_len_err loc_qp_op_err loc_eec_op_err loc_prot_err wr_flush_err \
    mw_bind_err bad_resp_err loc_access_err rem_inv_req_err rem_access_err rem_op_err \
    retry_exc_err rnr_retry_exc_err loc_rdd_viol_err rem_inv_rd_req_err rem_abort_err \
    inv_eecn_err inv_eec_state_err fatal_err resp_timeout_err general_err";

/// In the order of `enum rdma_cm_event_type`, likewise.
pub(super) const CM_EVENTS: &str =
    "addr_resolved addr_error route_resolved route_error connect_request \
    connect_response connect_error unreachable rejected established disconnected device_removal \
    multicast_join multicast_error addr_change timewait_exit addrinfo_resolved addrinfo_error \
    user internal";

const SINGLES: &str = "recv_wrs recv_bytes polls_with_work polls_empty cq_arms cq_wakeups";
pub(crate) const RECV_WRS: usize = 0;
pub(crate) const RECV_BYTES: usize = 1;
pub(crate) const POLLS_WITH_WORK: usize = 2;
pub(crate) const POLLS_EMPTY: usize = 3;
pub(crate) const CQ_ARMS: usize = 4;
pub(crate) const CQ_WAKEUPS: usize = 5;

/// The other metrics come in ranges of this many, whose last stands for any that is higher.
const RANGE: usize = 24;
pub(crate) const SEND_WRS: usize = RANGE;
pub(crate) const SEND_BYTES: usize = 2 * RANGE;
pub(crate) const COMPLETION_ERRORS: usize = 3 * RANGE;
pub(crate) const CM_EVENT_COUNTS: usize = 4 * RANGE;

/// How many metrics there are.
pub(crate) const COUNT: usize = 5 * RANGE;

const _: () = assert!(OPCODES.len() < RANGE);

pub(crate) fn within(range: usize, index: usize) -> usize {
    range.saturating_add(index.min(RANGE - 1))
}

/// A metric's name, and the field that tells it from the others of its range.
pub(crate) fn describe(metric: usize) -> Option<(&'static str, Option<(Field, &'static str)>)> {
    let index = metric % RANGE;
    let word = |list: &'static str| list.split(' ').nth(index);
    let named = |name, key, value: Option<_>| Some((name, Some((key, value.unwrap_or("other")))));
    match metric.saturating_sub(index) {
        SEND_WRS => named("send_wrs", Field::Opcode, OPCODES.get(index).copied()),
        SEND_BYTES => named("send_bytes", Field::Opcode, OPCODES.get(index).copied()),
        COMPLETION_ERRORS => named("completion_errors", Field::Status, word(STATUSES)),
        CM_EVENT_COUNTS => named("cm_events", Field::Event, word(CM_EVENTS)),
        0 => Some((word(SINGLES)?, None)),
        _ => None,
    }
}
