// SPDX-License-Identifier: GPL-2.0

//! Management datagrams: agents, and the buffers that they send.

use super::{
    Device,
    Qp, //
};

views! {
    MadAgent = ib_mad_agent: has_device!(mad_agent_device);
    MadSend = ib_mad_send_buf: |it| peek!(it, mad_send_agent).is_some_and(has_device!(mad_agent_device));
}

impl MadAgent {
    pub(crate) fn key(&self) -> usize {
        self.address()
    }

    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, mad_agent_device => Device)
    }

    pub(crate) fn qp(&self) -> Option<&Qp> {
        follow!(self, mad_agent_qp => Qp)
    }
}

impl MadSend {
    pub(crate) fn key(&self) -> usize {
        self.address()
    }

    pub(crate) fn agent(&self) -> Option<&MadAgent> {
        follow!(self, mad_send_agent => MadAgent)
    }
}
