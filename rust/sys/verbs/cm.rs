// SPDX-License-Identifier: GPL-2.0

//! Connection management.

use super::{
    Device,
    Qp,
    Resource, //
};
use crate::bindings as c;
use kernel::prelude::*;

// A client's `rdma_cm_id` and the core's `rdma_id_private` are one pointer.
static_assert!(core::mem::offset_of!(c::rdma_id_private, id) == 0);

views! {
    CmId(c::rdma_id_private);
    CmEvent(c::rdma_cm_event);
    IbCmId(c::ib_cm_id);
    MadAgent(c::ib_mad_agent);
}

impl CmId {
    pub(crate) fn key(&self) -> usize {
        self.0.get() as usize
    }

    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, id.device => Device)
    }

    /// Nothing says that the QP is still there, so this gives only its key.
    pub(crate) fn qp_key(&self) -> Option<usize> {
        let qp = read!(self, id.qp) as usize;
        (qp != 0).then(|| qp.wrapping_add(core::mem::offset_of!(c::ib_qp, usecnt)))
    }

    pub(crate) fn gid_key(&self) -> usize {
        read!(self, id.route.addr.dev_addr.sgid_attr) as usize
    }

    pub(crate) fn resource(&self) -> Option<&Resource> {
        let resource = place!(self, res);
        // SAFETY: It is part of the object.
        unsafe { Resource::from_ptr(resource) }
    }
}

impl CmEvent {
    pub(crate) fn number(&self) -> usize {
        read!(self, event) as usize
    }
}

impl IbCmId {
    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, device => Device)
    }
}

impl MadAgent {
    pub(crate) fn qp(&self) -> Option<&Qp> {
        follow!(self, qp => Qp)
    }
}
