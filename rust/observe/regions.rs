// SPDX-License-Identifier: GPL-2.0

//! The memory of processes' MRs, and of vendors' objects such as DEVX's. An MR does not say how it may be
//! accessed, or whether it pins its memory, so that is noted when its provider asks for the memory.
//!
//! Only pages of the host count as pinned. So a request counts once it has succeeded: EFA asks first,
//! and takes a GPU's memory when that fails.

use super::{
    notes::Note,
    resources,
    unwatched,
    verb::edge,
    Call,
    Hook,
    Observer, //
};
use crate::{
    engine::{
        details::Region,
        Category::{
            self,
            Mr,
            Vendor, //
        },
        Hold,
        Reason,
        Scope, //
    },
    rdma::{
        self,
        functions::*,
        has_paging_on_demand,
        has_peer_memory,
        pages_under,
        pins_in_get_va,
        Command,
        Device,
        Umem, //
    }, //
};

pub(super) const SIZES: &str = "pinned-bytes";

const OWNERS: &[Category] = &[Mr, Vendor, Category::Umem];

macro_rules! pinning {
    ($function:ident, $got:ident) => {
        Hook::detail(
            OWNERS,
            SIZES,
            $function.around(pinning, $got).or_else(unwatched::harmless),
        )
    };
}

pub(super) const HOOKS: &[Hook] = &[
    pinning!(__ib_umem_get_va, got).only_if(pins_in_get_va),
    pinning!(ib_umem_get, got).only_if(|| !pins_in_get_va()),
    pinning!(ib_umem_get_peer, got_of_peer).only_if(has_peer_memory),
    Hook::detail(&[Mr], SIZES, ib_umem_odp_get.on_entry(asked)).only_if(has_paging_on_demand),
    // It is for the whole of a process's memory.
    Hook::detail(
        &[Mr],
        SIZES,
        ib_umem_odp_alloc_implicit
            .on_entry(|call, (it, access)| asked(call, (it, 0, usize::MAX, access))),
    )
    .only_if(has_paging_on_demand),
    // The core has several functions that take a dma-buf, and all of them lead here.
    Hook::detail(
        OWNERS,
        "nothing",
        dma_buf_dynamic_attach.on_entry(|call: &Call<'_>, ()| call.notes.write(Note::DeviceMemory)),
    ),
];

/// Returns `None` if the memory is for something else, such as a QP's queues.
#[inline(always)]
fn asked(
    call: &Call<'_>,
    (_, address, length, access): (&Device, usize, usize, u32),
) -> Option<()> {
    call.notes.write(Note::Memory {
        address,
        length,
        access,
        is_pinned: false,
    })
}

#[inline(always)]
fn pinning(call: &Call<'_>, request: (&Device, usize, usize, u32)) -> Option<()> {
    asked(call, request);
    Some(())
}

#[inline(always)]
fn got(call: &Call<'_>, (): (), (): (), memory: &Umem) -> Option<()> {
    let is_pinned = !has_peer_memory() || !memory.is_peer();
    is_pinned.then(|| call.notes.mark_pinned());
    let pinned = if is_pinned { memory.bytes() } else { 0 };
    call.follows(Category::Umem)
        .then(|| resources::got_umem(call, memory, pinned))?
}

/// This function may have got the memory through the plain one, and the memory must not have two receipts.
fn got_of_peer(call: &Call<'_>, (): (), (): (), memory: &Umem) -> Option<()> {
    call.recorder.receipts.redeem(memory.key());
    got(call, (), (), memory)
}

#[inline(always)]
fn apply(note: Note, region: &mut Region) {
    match note {
        Note::Memory {
            address,
            length,
            access,
            is_pinned,
        } => {
            (region.address, region.length) = (address as u64, length as u64);
            region.access = Some(access);
            region.pinned = Some(if is_pinned {
                pages_under(address, length)
            } else {
                0
            });
        }
        Note::DeviceMemory => region.pinned = Some(0),
        _ => {}
    }
}

/// The memory of a vendor's object, if its provider asked for any as it made the object.
pub(super) fn noted(note: Note) -> Option<Region> {
    let mut region = Region::default();
    apply(note, &mut region);
    region.pinned.map(|_| region)
}

/// `is_new` says that the running thread has just registered it.
#[inline(always)]
pub(super) fn of(observer: &Observer, mr: &rdma::Mr, is_new: bool) -> Region {
    let ((address, length), (lkey, rkey)) = (mr.range(), mr.keys());
    let mut region = Region {
        address,
        length,
        lkey,
        rkey,
        ..Region::default()
    };
    if is_new {
        apply(observer.notes.read(), &mut region);
    }
    region
}

/// A provider is asked to register an MR again. The hook around the whole command does the rest.
pub(super) fn changing(call: &Call<'_>, (mr,): (&rdma::Mr,)) -> Option<()> {
    call.notes.swap_changed(Some(mr.key()));
    Some(())
}

/// The provider may have changed the MR at `key` in place, and moved it to another PD. If it has made a new one instead, that has
/// been born with its own details, and the old one has gone.
pub(super) fn reregistered(call: &Call<'_>, command: &Command, note: Note, key: Option<usize>) {
    let mr = key.filter(|key| call.recorder.category(*key) == Some(Mr));
    if let Some((key, pd)) = mr.zip(mr.and_then(rdma::Mr::pd_key_at)) {
        let pd = edge(Some(pd), Hold::Once);
        call.recorder.reparent(key, Category::Pd, &[pd]);
    }
    let Some((key, access)) = key.zip(command.new_access()) else {
        let drops = &call.recorder.coverage.drops;
        return drops.add(Scope::Tenant, Mr.into(), Reason::Details, 1);
    };
    call.recorder.change_region(key, |region| {
        apply(note, region);
        region.access = access.or(region.access);
        (region.lkey, region.rkey) = rdma::Mr::keys_at(key).unwrap_or((region.lkey, region.rkey));
    });
}
