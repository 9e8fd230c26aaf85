// SPDX-License-Identifier: GPL-2.0

//! Objects of a provider's own, such as mlx5's DEVX. Uverbs shows only their types and owners.

use super::{
    device,
    notes::Note,
    regions,
    verb::edge,
    Call,
    Glimpse,
    Hook,
    Observer, //
};
use crate::{
    engine::{
        details::Details,
        object::{
            Identity,
            Owner, //
        },
        symbols::Name,
        Birth,
        Category::{
            Umem,
            Vendor, //
        },
        Hold, //
    },
    os::platform::Buffer,
    rdma::{
        functions::*,
        Destroyed,
        Device,
        HandleType,
        Uobject, //
    }, //
};

/// The types whose objects last as long as their context, whatever the program does. libmlx5 keeps
/// each page of doorbells for reuse, and libbnxt_re never frees the pages that it asks its driver for.
const CONTEXTS_OWN: [&[u8]; 3] = [b"uar", b"alloc_page", b"get_toggle_mem"];

/// The hooks on a handle's birth, and on the death of one that is no file, serve other kinds too.
pub(super) const HOOKS: &[Hook] = &[
    Hook::required(&[Vendor], destroy_hw_fd_uobject.on_return(destroyed)),
    Hook::detail(
        &[Vendor, Umem],
        regions::SIZES,
        alloc_begin_idr_uobject.on_entry_unless(is_plain, beginning),
    ),
    Hook::detail(
        &[Vendor, Umem],
        regions::SIZES,
        rdma_alloc_abort_uobject.on_entry(aborted),
    ),
];

/// Whether a vendor's object is one that no program is able to destroy.
pub(super) fn is_contexts_own(observer: &Observer, object: &Identity) -> bool {
    let symbols = &observer.recorder.symbols;
    symbols.is(object.name, |name| CONTEXTS_OWN.contains(&name))
}

/// The name of a type, such as `devx_umem` for `MLX5_IB_OBJECT_DEVX_UMEM`. A kernel without
/// `CONFIG_KALLSYMS_ALL` has no names for variables, and there it is the type's number.
fn type_name(call: &Call<'_>, device: &Device, id: u32) -> Name {
    const BEFORE_NAME: &[u8] = b"object_";
    let (recorder, buffer) = (call.recorder, &mut [0; 128]);
    let variable = device
        .declaration_of(id)
        .map(|address| recorder.site_at(address));
    let variable = variable.map(|site| recorder.symbols.site(site));
    let variable = variable.filter(|site| site.place == 0).unwrap_or_default();
    let len = recorder.symbols.text(variable.stem, buffer).len();
    buffer.make_ascii_lowercase();
    let text = buffer.get(..len).unwrap_or(&[]);
    let mark = text
        .windows(BEFORE_NAME.len())
        .rposition(|word| word == BEFORE_NAME);
    match mark.and_then(|start| text.get(start..)?.strip_prefix(BEFORE_NAME)) {
        Some(name) => recorder.name(name),
        // Every program on mlx5 leaves some, so the gate must know them on any kernel.
        None if device.is_uar_type(id) => recorder.name(b"uar"),
        None => recorder.name(Buffer::format(&mut [0; 16], format_args!("{id:#x}")).bytes()),
    }
}

#[inline(always)]
fn is_plain(call: &Glimpse<'_>, (kind, command): (&HandleType, usize)) -> bool {
    call.context.commands.set(command);
    !kind.is_vendors()
}

/// The provider is about to make the object, and may pin memory for it.
fn beginning(call: &Call<'_>, (kind, command): (&HandleType, usize)) -> Option<()> {
    call.commands.set(command);
    kind.is_vendors().then(|| call.open_note(Note::Blank))
}

fn aborted(call: &Call<'_>, (handle,): (&Uobject,)) -> Option<()> {
    call.commands.set(0);
    handle.is_vendors().then(|| _ = call.notes.close())
}

#[inline(never)]
pub(super) fn committed(call: &Call<'_>, handle: &Uobject) -> Option<()> {
    let note = call.notes.close();
    let kind = handle.kind_of_object().filter(|_| call.follows(Vendor))?;
    let context = handle.context()?;
    let device = context.device()?;
    let parents = [
        edge(Some(device.key()), Hold::Member),
        edge(Some(context.key()), Hold::Uncounted),
    ];
    let process = call.process(None, false);
    let birth = Birth {
        key: handle.key(),
        identity: Identity {
            dev: device::known_name(call, device),
            id: Some(handle.id()),
            name: type_name(call, device, kind),
            ..Identity::of(Vendor)
        },
        owner: Owner::Process(&process),
        site: call.site(),
        stack: call.stack(),
        parents: &parents,
        details: regions::noted(note).map_or(Details::None, Details::Region),
        ..Birth::default()
    };
    call.create(birth).map(drop)
}

#[inline(always)]
pub(super) fn destroyed(call: &Call<'_>, (handle,): (&Destroyed,), status: i32) -> Option<()> {
    let key = handle.vendors_key().filter(|_| status == 0)?;
    call.recorder.destroy_at_key(key, call.site());
    Some(())
}
