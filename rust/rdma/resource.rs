// SPDX-License-Identifier: GPL-2.0

//! Restrack, the core's own list of objects, and whom it says they belong to.

use super::{
    device::{
        is_device,
        visiting, //
    },
    layout::{
        is_list_head,
        layout,
        Field,
        Private, //
    },
    ClosingDevice,
    CmId,
    Context,
    Cq,
    Device,
    HeldDevice,
    Mr,
    NewDevice,
    Pd,
    Qp,
    Srq,
    Verb, //
};
use crate::os::{
    bindings as c,
    hook::Call,
    memory::copy_name,
    platform::{
        Os,
        Platform, //
    },
    sync::Rcu,
    thread::{
        self,
        Thread, //
    },
    value::Check, //
};

views! {
    Resource = rdma_restrack_entry: check_resource;
}

/// The core deletes entries that it never set up, so one that is in no list cannot fail.
fn check_resource(address: usize) -> Check {
    let (Some(valid @ 0..=1), Some(kind)) = (
        peek!(address, resource_valid),
        peek!(address, resource_type),
    ) else {
        return Check::Fail;
    };
    let verdict = |fits: bool| match fits {
        false if valid == 0 => Check::Unsure,
        fits => fits.into(),
    };
    let device = match kind {
        it if it == layout().list_context => {
            peek!(container!(address, context_resource), context_device)
        }
        it if it == layout().list_pd => peek!(container!(address, pd_resource), pd_device),
        it if it == layout().list_cq => peek!(container!(address, cq_resource), cq_device),
        it if it == layout().list_qp => peek!(container!(address, qp_resource), qp_device),
        _ => return verdict(is_list_head(layout().resource_waiters.place(address))),
    };
    verdict(device.is_some_and(is_device))
}

/// Room for a module's name.
pub(crate) type ModuleName = [u8; 64];

impl Resource {
    #[inline(always)]
    pub(crate) fn object(&self) -> Option<Verb<'_>> {
        let lists = layout();
        match read!(self, resource_type) {
            it if it == lists.list_pd => outer!(self, pd_resource => Pd).map(Verb::Pd),
            it if it == lists.list_cq => outer!(self, cq_resource => Cq).map(Verb::Cq),
            it if it == lists.list_qp => outer!(self, qp_resource => Qp).map(Verb::Qp),
            it if it == lists.list_mr => outer!(self, mr_resource => Mr).map(Verb::Mr),
            it if it == lists.list_srq => outer!(self, srq_resource => Srq).map(Verb::Srq),
            it if it == lists.list_cm => CmId::of(self).map(Verb::Cm),
            it if it == lists.list_context => {
                outer!(self, context_resource => Context).map(Verb::Context)
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn mr(&self) -> Option<&Mr> {
        (read!(self, resource_type) == layout().list_mr).then(|| outer!(self, mr_resource => Mr))?
    }

    #[inline(always)]
    pub(crate) fn qp(&self) -> Option<&Qp> {
        (read!(self, resource_type) == layout().list_qp).then(|| outer!(self, qp_resource => Qp))?
    }

    /// Whether it has been added, and not deleted since.
    #[inline(always)]
    pub(crate) fn is_valid(&self) -> bool {
        is_set!(self, resource_valid)
    }

    /// Whether anybody holds it besides its object.
    #[inline(always)]
    pub(crate) fn is_shared(&self) -> bool {
        read!(self, resource_refs) > 1
    }

    /// `None` for one that its provider hides from `rdma resource`.
    #[inline(always)]
    pub(crate) fn id(&self) -> Option<u32> {
        (self.is_valid() && !self.is_hidden()).then(|| read!(self, resource_id))
    }

    #[inline(always)]
    pub(crate) fn is_hidden(&self) -> bool {
        // SAFETY: The object is alive.
        unsafe { c::rr_resource_is_hidden(self.address()) }
    }

    #[inline(always)]
    pub(crate) fn is_user(&self) -> bool {
        is_set!(self, resource_user)
    }

    /// A thread of the process that owns a user's object.
    pub(crate) fn thread<'a>(&'a self, rcu: &'a Rcu) -> Thread<'a> {
        let task = read!(self, resource_task);
        // SAFETY: The field is null, or holds its task for as long as the resource lives.
        unsafe { Thread::at(task, rcu) }
    }

    /// The pid and the hash of that process, as [`thread::mark`] gives them. `_call` shows that preemption
    /// is off.
    #[inline(always)]
    pub(crate) fn mark<X>(&self, _call: &Call<'_, X>) -> (u32, u64) {
        let task = read!(self, resource_task);
        // SAFETY: The field is as in `thread`, and a hook's handler runs with preemption off.
        unsafe { thread::mark(task) }
    }

    /// Where the name of [`Self::module`] lies. It is a constant of that module's.
    #[inline(always)]
    pub(crate) fn module_key(&self) -> usize {
        read!(self, resource_module)
    }

    /// The module that a kernel object was made for.
    pub(crate) fn module<'a>(&self, buffer: &'a mut ModuleName) -> &'a [u8] {
        copy_name(read!(self, resource_module), buffer)
    }
}

/// The lists that restrack keeps and we follow.
#[derive(Clone, Copy)]
pub(crate) enum ResourceList {
    Context,
    Pd,
    Cq,
    Srq,
    Qp,
    Mr,
    Cm,
}

impl Device {
    /// The address of a list's `xarray`, if this kernel keeps that list.
    fn list(&self, list: ResourceList) -> Option<usize> {
        let (layout, first) = (layout(), read!(self, device_lists));
        let number = match list {
            ResourceList::Context => layout.list_context,
            ResourceList::Pd => layout.list_pd,
            ResourceList::Cq => layout.list_cq,
            ResourceList::Srq => layout.list_srq,
            ResourceList::Qp => layout.list_qp,
            ResourceList::Mr => layout.list_mr,
            ResourceList::Cm => layout.list_cm,
        };
        let at = |number: u32| first.wrapping_add(number.wrapping_mul(layout.list_size) as usize);
        // Each is made to give out ids. If their size is not as we think, most do not look so.
        let is_list = |it| {
            peek!(at(it), list_flags)
                .is_some_and(|it| it & layout.list_kind_mask == layout.list_kind)
        };
        Private::ResourceLists.confirm((0..layout.lists).all(is_list).then_some(()))?;
        (number < layout.lists).then(|| at(number))
    }
}

impl HeldDevice {
    /// `visit` runs under spinlocks. May sleep.
    pub(crate) fn for_each_resource(&self, list: ResourceList, mut visit: impl FnMut(&Resource)) {
        // SAFETY: The helper keeps each resource alive while it shows it.
        let mut visit = |it| unsafe { Resource::at(it) }.into_iter().for_each(&mut visit);
        let Some(Some(list)) = self.pinned(|device| device.list(list)) else {
            return;
        };
        let mut id = 0;
        let mut visit_next = |_: &_| {
            // SAFETY: It is a list of a device that is pinned. The helper uses the rest only meanwhile.
            visiting(&mut visit, |call, context| unsafe {
                c::rr_next_resource(list, &mut id, call, context)
            })
        };
        while self.pinned(&mut visit_next) == Some(true) {
            Os::relax();
        }
    }
}

impl NewDevice {
    /// The objects that its driver has made on it already.
    pub(crate) fn resources(&self, list: ResourceList) -> impl Iterator<Item = &Resource> {
        let (list, mut id) = (self.list(list), 0);
        core::iter::from_fn(move || {
            // SAFETY: It is a list of this device, whose objects only the running thread could destroy.
            let resource = unsafe { Resource::at(c::rr_resource_from(list?, &mut id)) };
            id = id.wrapping_add(1);
            resource
        })
    }
}

impl ClosingDevice {
    /// The object with this key, if it is still in its list.
    pub(crate) fn leftover(&self, list: ResourceList, id: u32, key: usize) -> Option<Verb<'_>> {
        // Each port has its own QPs 0 and 1, which are listed with the port above their number.
        let has_port = matches!(list, ResourceList::Qp) && id <= 1;
        let ports = self.ports().filter(|_| has_port);
        let (list, mut ids) = (self.list(list)?, ports.map(|it| it << 24 | id).chain([id]));
        ids.find_map(|id| {
            // SAFETY: The lists are still there. Nothing can be deleted from them any more without
            // a use after free in the stack itself, since they are about to be freed.
            let resource = unsafe { Resource::at(c::rr_resource(list, id)) }?;
            resource.object().filter(|it| it.key() == key)
        })
    }
}
