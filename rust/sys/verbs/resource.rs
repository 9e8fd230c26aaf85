// SPDX-License-Identifier: GPL-2.0

//! Restrack, the core's own list of objects, and whom it says they belong to.

use super::*;
use crate::{
    bindings as c,
    engine::{
        event::Comm,
        object::Process, //
    }, //
};
use kernel::prelude::*;

views! {
    Resource(c::rdma_restrack_entry);
}

/// Room for a module's name.
pub(crate) type ModuleName = [u8; 64];

fn describe(task: *mut c::task_struct, process: &mut Process) {
    let mut facts = c::rr_process {
        pid: 0,
        netns: 0,
        comm: [0; 16],
    };
    let cgroup = &mut process.cgroup;
    // SAFETY: `task` is null or held by a live resource, and the buffers are as large as stated.
    unsafe { c::rr_process(task, &mut facts, cgroup.as_mut_ptr(), cgroup.len()) };
    (process.pid, process.netns, process.comm) = (facts.pid, facts.netns, Comm(facts.comm));
}

/// Fills in the running process.
pub(crate) fn current_process(process: &mut Process) {
    describe(core::ptr::null_mut(), process);
}

impl Resource {
    pub(crate) fn object(&self) -> Option<Verb<'_>> {
        match read!(self, type_) {
            c::RDMA_RESTRACK_CTX => outer!(self, c::ib_ucontext, res => Context).map(Verb::Context),
            c::RDMA_RESTRACK_PD => outer!(self, c::ib_pd, res => Pd).map(Verb::Pd),
            c::RDMA_RESTRACK_CQ => outer!(self, c::ib_cq, res => Cq).map(Verb::Cq),
            c::RDMA_RESTRACK_QP => outer!(self, c::ib_qp, res => Qp).map(Verb::Qp),
            c::RDMA_RESTRACK_SRQ => outer!(self, c::ib_srq, res => Srq).map(Verb::Srq),
            c::RDMA_RESTRACK_MR => outer!(self, c::ib_mr, res => Mr).map(Verb::Mr),
            c::RDMA_RESTRACK_CM_ID => outer!(self, c::rdma_id_private, res => CmId).map(Verb::Cm),
            _ => None,
        }
    }

    /// Whether it has been added, and not deleted since.
    pub(crate) fn is_valid(&self) -> bool {
        read!(self, valid)
    }

    /// `None` for one that its provider hides from `rdma resource`.
    pub(crate) fn id(&self) -> Option<u32> {
        // SAFETY: The object is alive.
        let hidden = unsafe { c::rdma_restrack_entry::no_track_raw(self.0.get()) } != 0;
        (self.is_valid() && !hidden).then(|| read!(self, id))
    }

    pub(crate) fn is_user(&self) -> bool {
        read!(self, user)
    }

    /// Fills in the process that owns a user's object.
    pub(crate) fn process(&self, process: &mut Process) {
        describe(read!(self, task), process);
    }

    /// The module that a kernel object was made for.
    pub(crate) fn module<'a>(&self, buffer: &'a mut ModuleName) -> &'a [u8] {
        let name = read!(self, kern_name);
        // SAFETY: The buffer is as large as stated, and the helper survives a bad source.
        let len = unsafe { c::rr_copy_name(buffer.as_mut_ptr(), name, buffer.len()) };
        buffer.get(..len).unwrap_or(&[])
    }
}

/// The lists that restrack keeps and we follow, parents before children.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum ResourceList {
    Context = c::RDMA_RESTRACK_CTX,
    Pd = c::RDMA_RESTRACK_PD,
    Cq = c::RDMA_RESTRACK_CQ,
    Srq = c::RDMA_RESTRACK_SRQ,
    Qp = c::RDMA_RESTRACK_QP,
    Mr = c::RDMA_RESTRACK_MR,
    Cm = c::RDMA_RESTRACK_CM_ID,
}

impl RegisteredDevice {
    /// `visit` runs under a spinlock. May sleep.
    pub(crate) fn for_each_resource(
        &self,
        list: ResourceList,
        mut visit: &mut dyn FnMut(&Resource),
    ) {
        /// # Safety
        ///
        /// Only the helper calls it.
        unsafe extern "C" fn call(resource: *mut c::rdma_restrack_entry, visit: *mut c_void) {
            // SAFETY: The helper keeps the resource alive, and passes on the pointer below.
            unsafe {
                if let Some(resource) = Resource::from_ptr(resource) {
                    (*visit.cast::<&mut dyn FnMut(&Resource)>())(resource);
                }
            }
        }
        let (device, visit) = (self.0.get(), (&raw mut visit).cast());
        // SAFETY: A registered device has its lists, and `visit` is what `call` expects.
        unsafe { c::rr_device_resources(device, list as u32, Some(call), visit) };
    }
}

impl ClosingDevice {
    /// An object that is still in its list.
    pub(crate) fn leftover(&self, list: ResourceList, id: u32) -> Option<&Resource> {
        // SAFETY: The lists are still there. Nothing can be deleted from them any more without a
        // use after free in the stack itself, since they are about to be freed.
        unsafe { Resource::from_ptr(c::rr_device_resource(self.0.get(), list as u32, id)) }
    }
}
