// SPDX-License-Identifier: GPL-2.0

//! Connection management.
//!
//! A client's `rdma_cm_id` starts the core's private structure, which has the id's restrack entry
//! somewhere after it. That place changes with nearly every kernel, so we find it in a live id.

use super::{
    device::is_device,
    layout::{
        cm_resource_offset,
        is_list_head,
        layout,
        Field,
        Private, //
    },
    Device,
    Resource, //
};
use core::sync::atomic::Ordering::Relaxed;

views! {
    CmId = rdma_cm_id: is_id;
    CmEvent = rdma_cm_event: is_event;
    IbCmId = ib_cm_id: has_device!(ib_cm_device);
}

/// No kernel's private structure comes near to this size.
const PRIVATE_MAX: u32 = 4096;

/// `enum rdma_ucm_port_space`, which is part of the user ABI.
const PORT_SPACES: [u32; 4] = [0x0002, 0x0106, 0x0111, 0x013f];

/// An id has a port space, and a device once it is bound.
fn is_id(address: usize) -> bool {
    peek!(address, cm_port_space).is_some_and(|it| PORT_SPACES.contains(&it))
        && peek!(address, cm_device).is_some_and(|it| it == 0 || is_device(it))
}

/// No kernel has anywhere near 64 types of event.
fn is_event(address: usize) -> bool {
    peek!(address, cm_event_number).is_some_and(|number| number < 64)
        && peek!(address, cm_event_status).is_some()
}

fn is_bound_id(address: usize) -> bool {
    is_id(address) && peek!(address, cm_device) != Some(0)
}

fn is_entry_of_id(address: usize) -> bool {
    is_list_head(layout().resource_waiters.place(address))
        && peek!(address, resource_type) == Some(layout().list_cm)
        && peek!(address, resource_valid).is_some_and(|it| it <= 1)
}

/// How far the entry lies from its id. If that is not known yet, it is the nearest that `fits`.
fn entry_offset(fits: impl Fn(usize) -> bool) -> Option<usize> {
    let known = cm_resource_offset();
    if known.load(Relaxed) == 0 && !Private::CmIds.is_refuted() {
        let mut offsets = (layout().cm_id_size..PRIVATE_MAX).step_by(align_of::<usize>());
        known.store(
            Private::CmIds.confirm(offsets.find(|it| fits(*it as usize)))?,
            Relaxed,
        );
    }
    Some(known.load(Relaxed) as usize).filter(|it| *it != 0)
}

impl CmId {
    /// The id of an entry that is of that type.
    pub(super) fn of(resource: &Resource) -> Option<&Self> {
        // Only an id that is listed has a device to be recognised by. Until one has been seen, the
        // ledger has no id that this could be.
        if !resource.is_valid() && cm_resource_offset().load(Relaxed) == 0 {
            return None;
        }
        let id = |offset| resource.address().wrapping_sub(offset);
        // SAFETY: The entry is part of an id, which starts this far before it.
        unsafe { Self::at(id(entry_offset(|it| is_bound_id(id(it)))?)) }
    }

    pub(crate) fn resource(&self) -> Option<&Resource> {
        let entry = |offset| self.address().wrapping_add(offset);
        // SAFETY: It is part of the object.
        unsafe { Resource::at(entry(entry_offset(|it| is_entry_of_id(entry(it)))?)) }
    }

    pub(crate) fn key(&self) -> usize {
        self.address()
    }

    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, cm_device => Device)
    }

    /// Nothing says that the QP is still there, so this gives only its key.
    pub(crate) fn qp_key(&self) -> Option<usize> {
        let qp = read!(self, cm_qp);
        (qp != 0).then(|| layout().qp_usecnt.place(qp))
    }

    pub(crate) fn gid_key(&self) -> usize {
        read!(self, cm_gid)
    }
}

impl CmEvent {
    pub(crate) fn number(&self) -> usize {
        read!(self, cm_event_number) as usize
    }

    /// An error, or for a rejection its reason.
    pub(crate) fn status(&self) -> i32 {
        read!(self, cm_event_status) as i32
    }
}

impl IbCmId {
    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, ib_cm_device => Device)
    }
}
