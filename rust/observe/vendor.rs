// SPDX-License-Identifier: GPL-2.0

//! Objects of a provider's own, such as mlx5's DEVX. Uverbs shows only their types and owners.

use super::{
    device,
    verb::Parents,
    Call,
    Hook, //
};
use crate::{
    engine::{
        object::{
            Identity,
            Owner, //
        },
        Birth,
        Category::Vendor,
        Hold, //
    },
    os::platform::Buffer,
    rdma::{
        functions::*,
        Destroyed,
        Uobject, //
    }, //
};

/// The hooks on a handle's birth, and on the death of one that is no file, serve other kinds too.
pub(super) const HOOKS: &[Hook] = &[Hook::required(
    &[Vendor],
    destroy_hw_fd_uobject.on_return(destroyed),
)];

pub(super) fn committed(call: &Call<'_>, handle: &Uobject) -> Option<()> {
    let kind = handle.vendors_kind().filter(|_| call.follows(Vendor))?;
    let context = handle.context()?;
    let (device, mut parents) = (context.device()?, Parents::new());
    parents.add(Some(device.key()), Hold::Member);
    parents.add(Some(context.key()), Hold::Uncounted);
    let (process, mut name) = (call.process(None, false), [0; 16]);
    let name = Buffer::format(&mut name, format_args!("{kind:#x}"));
    let birth = Birth {
        key: handle.key(),
        identity: Identity {
            dev: device::name(call, device),
            id: Some(handle.id()),
            name: call.recorder.name(name.bytes()),
            ..Identity::of(Vendor)
        },
        owner: Owner::Process(&process),
        site: call.site(),
        stack: call.stack(),
        parents: parents.all(),
        ..Birth::default()
    };
    call.create(birth).map(drop)
}

pub(super) fn destroyed(call: &Call<'_>, (handle,): (&Destroyed,), status: i32) -> Option<()> {
    let key = handle.vendors_key().filter(|_| status == 0)?;
    call.recorder
        .destroy(call.recorder.handle(key)?, Some(call.site()));
    Some(())
}
