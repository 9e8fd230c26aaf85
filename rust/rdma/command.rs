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
    bindings,
    memory::peek_user,
    value::Check, //
};

views! {
    /// A `struct uverbs_attr_bundle`.
    Command = uverbs_attr_bundle: check_command;
    /// Memory that a provider has got for a process's object.
    Umem = ib_umem: has_device!(umem_device);
}

impl Umem {
    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        self.address()
    }

    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, umem_device => Device)
    }

    /// The size of the pages that it is in.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> u64 {
        pages_under(read!(self, umem_address), read!(self, umem_length))
    }

    /// Whether a GPU's driver has supplied it.
    pub(crate) fn is_peer(&self) -> bool {
        // SAFETY: It is alive.
        unsafe { bindings::rr_umem_is_peer(self.0.get().cast()) }
    }
}

/// It has a context only once it has reached an object, and nothing else of it is read before that.
fn check_command(address: usize) -> Check {
    match peek!(address, command_context) {
        None => Check::Fail,
        Some(0) => Check::Again,
        Some(context) => peek!(context, context_device).is_some_and(is_device).into(),
    }
}

/// Whether providers pin memory in `__ib_umem_get_va`. If not, they do in `ib_umem_get`.
pub(crate) fn pins_in_get_va() -> bool {
    layout().pins_in_get_va != 0
}

/// Whether the stack has `ib_umem_get_peer`, as vendors' stacks and Ubuntu's have.
pub(crate) fn has_peer_memory() -> bool {
    layout().has_peer_memory != 0
}

pub(crate) fn has_paging_on_demand() -> bool {
    layout().pages_on_demand != 0
}

/// The size of the pages that a range touches, if that range could be pinned.
#[inline(always)]
pub(crate) fn pages_under(address: usize, length: usize) -> u64 {
    let within = (layout().page_size as usize).wrapping_sub(1);
    let bytes = (address & within).wrapping_add(length);
    (bytes.wrapping_add(within) & !within) as u64
}

impl Command {
    /// The key of the context of what may be a command.
    #[inline(always)]
    pub(crate) fn context_key_at(address: usize) -> Option<usize> {
        peek!(address, command_context)
    }

    pub(crate) fn device(&self) -> Option<&Device> {
        follow!(self, command_context => Context)?.device()
    }

    /// For a re-registration that has worked: the new access flags, or `Some(None)` if it keeps them.
    pub(crate) fn new_access(&self) -> Option<Option<u32>> {
        let (fields, request) = (layout(), peek!(self.address(), command_request)?);
        let flags = peek_user(fields.rereg_flags.place(request))?;
        let access = peek_user(fields.rereg_access.place(request))?;
        Some(Some(access).filter(|_| flags & fields.rereg_changes_access != 0))
    }
}
