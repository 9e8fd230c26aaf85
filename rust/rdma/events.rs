// SPDX-License-Identifier: GPL-2.0

//! Asynchronous events and the states of QPs, and the names of those and of access flags.

use super::{
    layout::{
        layout,
        Field, //
    },
    metrics::CM_EVENTS,
    Device, //
};

/// In the order of `enum ib_event_type`, which is part of the user ABI.
const ASYNC_EVENTS: &str = "cq_err qp_fatal qp_req_err qp_access_err comm_est sq_drained path_mig \
    path_mig_err device_fatal port_active port_err lid_change pkey_change sm_change srq_err \
    srq_limit_reached qp_last_wqe_reached client_reregister gid_change wq_fatal \
    device_speed_change";
const DEVICE_FATAL: u8 = 8;
const GID_CHANGE: u8 = 18;

/// In the order of `enum ib_qp_state`, likewise.
const QP_STATES: &str = "reset init rtr rts sqd sqe err";
pub(crate) const QP_RESET: u8 = 0;
pub(crate) const QP_READY_TO_RECEIVE: u8 = 2;
pub(crate) const QP_ERROR: u8 = 6;

/// The bits of `enum ib_uverbs_access_flags`.
const ACCESS_FLAGS: &str = "local_write remote_write remote_read remote_atomic mw_bind zero_based \
    on_demand hugetlb flush_global flush_persistent";
const RELAXED_ORDERING: u32 = 20;

fn word(list: &'static str, number: u8) -> &'static str {
    list.split(' ').nth(number.into()).unwrap_or("other")
}

pub(crate) fn async_event_name(number: u8) -> &'static str {
    word(ASYNC_EVENTS, number)
}

pub(crate) fn cm_event_name(number: u8) -> &'static str {
    word(CM_EVENTS, number)
}

pub(crate) fn qp_state_name(number: u8) -> &'static str {
    word(QP_STATES, number)
}

pub(crate) fn access_names(flags: u32) -> impl Iterator<Item = &'static str> {
    let bits = (0..u32::BITS).filter(move |bit| flags.wrapping_shr(*bit) & 1 != 0);
    bits.map(|bit| match bit {
        RELAXED_ORDERING => "relaxed_ordering",
        _ => word(ACCESS_FLAGS, bit as u8),
    })
}

/// What a command that failed was for. A modification to a state of a QP has that state's number.
pub(crate) mod attempt {
    pub(crate) const CREATE: u8 = 100;
    pub(crate) const MODIFY: u8 = 101;
    pub(crate) const DESTROY: u8 = 102;
}

views! {
    AsyncEvent = ib_event: has_device!(event_device);
    QpAttributes = ib_qp_attr: super::view::is_readable;
}

impl AsyncEvent {
    pub(crate) fn number(&self) -> u8 {
        read!(self, event_type) as u8
    }

    pub(crate) fn is_gid_change(&self) -> bool {
        self.number() == GID_CHANGE
    }

    /// Whether it is a fatal, request or access error, each of which leaves its QP in error.
    pub(crate) fn breaks_qp(&self) -> bool {
        (1..=3).contains(&self.number())
    }

    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, event_device => Device)
    }

    /// For an event of a device: its port, or zero if it is about them all.
    pub(crate) fn port(&self) -> u32 {
        match self.number() {
            DEVICE_FATAL => 0,
            _ => read!(self, event_port),
        }
    }

    /// Each of these is for an event of that kind of object.
    pub(crate) fn cq_key(&self) -> usize {
        layout().cq_usecnt.place(read!(self, event_object))
    }

    pub(crate) fn qp_key(&self) -> usize {
        qp_key_at(read!(self, event_object))
    }

    pub(crate) fn srq_key(&self) -> usize {
        layout().srq_usecnt.place(read!(self, event_object))
    }

    pub(crate) fn wq_key(&self) -> usize {
        layout().wq_usecnt.place(read!(self, event_object))
    }
}

/// The key that a QP has, if there is one at `address`.
pub(crate) fn qp_key_at(address: usize) -> usize {
    layout().qp_usecnt.place(address)
}

impl QpAttributes {
    /// The state that a modification with this `mask` asks for.
    #[inline(always)]
    pub(crate) fn state(&self, mask: u32) -> Option<u8> {
        let state = (mask & layout().modify_state != 0).then(|| read!(self, attributes_state))?;
        u8::try_from(state).ok().filter(|it| *it <= QP_ERROR)
    }

    /// Whether a modification with this `mask` sets a path, and so can change the QP's GID entries.
    #[inline(always)]
    pub(crate) fn has_path(mask: u32) -> bool {
        mask & layout().modify_paths != 0
    }
}
