// SPDX-License-Identifier: GPL-2.0

//! The memory of processes' MRs. An MR does not say how it may be accessed, or whether it pins its
//! memory, so that is noted when its provider asks for the memory.

use super::{
    notes::Note,
    Call,
    Hook,
    Observer, //
};
use crate::{
    engine::{
        details::Region,
        Category::Mr,
        Reason,
        Scope, //
    },
    rdma::{
        self,
        functions::*,
        has_paging_on_demand,
        pages_under,
        pins_in_get_va,
        Command,
        Device, //
    }, //
};

pub(super) const SIZES: &str = "pinned-bytes";

pub(super) const HOOKS: &[Hook] = &[
    Hook::detail(
        &[Mr],
        SIZES,
        __ib_umem_get_va.on_entry(|call, it| asked(call, it, true)),
    )
    .only_if(pins_in_get_va),
    Hook::detail(
        &[Mr],
        SIZES,
        ib_umem_get.on_entry(|call, it| asked(call, it, true)),
    )
    .only_if(|| !pins_in_get_va()),
    Hook::detail(
        &[Mr],
        SIZES,
        ib_umem_odp_get.on_entry(|call, it| asked(call, it, false)),
    )
    .only_if(has_paging_on_demand),
    // It is for the whole of a process's memory.
    Hook::detail(
        &[Mr],
        SIZES,
        ib_umem_odp_alloc_implicit
            .on_entry(|call, (it, access)| asked(call, (it, 0, usize::MAX, access), false)),
    )
    .only_if(has_paging_on_demand),
];

#[inline(always)]
fn asked(
    call: &Call<'_>,
    (_, address, length, access): (&Device, usize, usize, u32),
    is_pinned: bool,
) -> Option<()> {
    call.notes.write(Note::Memory {
        address,
        length,
        access,
        is_pinned,
    });
    Some(())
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

/// `is_new` says that the running thread has just registered it.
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

/// The provider may have changed the MR at `key` in place. If it has made a new one instead, that has
/// been born with its own details, and the old one has gone.
pub(super) fn reregistered(call: &Call<'_>, command: &Command, note: Note, key: Option<usize>) {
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
