// SPDX-License-Identifier: GPL-2.0

//! The commands that processes give to uverbs.

use super::{
    device::is_device,
    layout::{
        layout,
        Field, //
    },
    Context,
    Device, //
};
use crate::os::{
    bindings as c,
    memory::peek_user,
    value::Check, //
};

views! {
    /// A `struct uverbs_attr_bundle`.
    Command: check_command;
}

/// It has a context only once it has reached an object.
fn check_command(address: usize) -> Check {
    match peek!(address, command_context) {
        None => Check::Fail,
        Some(0) => Check::Unsure,
        Some(context) => peek!(context, context_device).is_some_and(is_device).into(),
    }
}

/// Whether providers pin memory in `__ib_umem_get_va`. If not, they do in `ib_umem_get`.
pub(crate) fn pins_in_get_va() -> bool {
    layout().pins_in_get_va != 0
}

pub(crate) fn has_paging_on_demand() -> bool {
    layout().pages_on_demand != 0
}

/// The size of the pages that a range touches.
pub(crate) fn pages_under(address: usize, length: usize) -> u64 {
    let within = (layout().page_size as usize).saturating_sub(1);
    let bytes = (address & within).saturating_add(length);
    (bytes.saturating_add(within) & !within) as u64
}

impl Command {
    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, command_context => Context)?.device()
    }

    /// For a re-registration: the key of its MR if that can be looked up, and the new access flags
    /// if it changes those.
    pub(crate) fn reregistration(&self) -> Option<(Option<usize>, Option<u32>)> {
        let (fields, request) = (layout(), read!(self, command_request));
        let handle = peek_user(fields.rereg_handle.place(request))?;
        let flags = peek_user(fields.rereg_flags.place(request))?;
        let access = peek_user(fields.rereg_access.place(request))?;
        // SAFETY: This is a command that is under way, so its file is open.
        let mr = unsafe { c::rr_user_object(self.address(), handle) };
        let access = Some(access).filter(|_| flags & fields.rereg_changes_access != 0);
        Some(((mr != 0).then_some(mr), access))
    }
}
