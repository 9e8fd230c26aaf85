// SPDX-License-Identifier: GPL-2.0

//! The objects that the core keeps no list of: MWs, AHs, XRCDs and WQs, and on older kernels SRQs.

use super::{
    destroys::{
        self,
        ended,
        Destroy, //
    },
    unwatched,
    uses::check_unused,
    vendor,
    verb::Maker,
    Call,
    Glimpse,
    Hook, //
};
use crate::{
    engine::Category::*,
    rdma::{
        self,
        functions::*,
        Uobject,
        Verb, //
    }, //
};

pub(super) const HOOKS: &[Hook] = &[
    Hook::required(
        &[Mw, Wq, Vendor, Umem],
        rdma_alloc_commit_uobject.on_entry_unless(is_listed, committed),
    ),
    Hook::required(
        &[Mw],
        uverbs_dealloc_mw.around_or(
            |call, (it,)| destroys::dying(call, Verb::Mw(it)),
            ended,
            |call, (it,)| destroys::dying_unwatched(call, Verb::Mw(it)),
        ),
    ),
    Hook::required(
        &[Ah],
        rdma_create_ah.on_return(|call, (), it| ah_born(call, it, Maker::Kernel)),
    ),
    Hook::required(
        &[Ah],
        // ib_umad calls this too, with no `udata`, for each MAD that a subnet manager sends.
        rdma_create_user_ah
            .on_return(|call, ((), (), udata), it| ah_born(call, it, Maker::of(udata)))
            .or_else(|call| unwatched::of_caller(call, Ah)),
    ),
    Hook::required(
        &[Ah],
        rdma_destroy_ah_user.around_or(
            |call, (it,)| destroys::dying(call, Verb::Ah(it)),
            ended,
            |call, (it,)| destroys::dying_unwatched(call, Verb::Ah(it)),
        ),
    ),
    Hook::optional(&[Ah], "edges-to-gids", rdma_modify_ah.on_return(modified)),
    Hook::required(
        &[Xrcd],
        ib_alloc_xrcd_user
            .on_return(|call, ((), (), udata), it| born(call, Verb::Xrcd(it), Maker::of(udata))),
    ),
    Hook::required(
        &[Xrcd],
        ib_dealloc_xrcd_user.around_or(
            |call, (it, user)| dying(call, Verb::Xrcd(it), user),
            ended,
            |call, (it, _)| destroys::dying_unwatched(call, Verb::Xrcd(it)),
        ),
    ),
    Hook::required(
        &[Wq],
        ib_create_wq.on_return(|call, (), it| born(call, Verb::Wq(it), Maker::Kernel)),
    ),
    Hook::required(
        &[Wq],
        ib_destroy_wq_user.around_or(
            |call, (it, user)| dying(call, Verb::Wq(it), user),
            ended,
            |call, (it, _)| destroys::dying_unwatched(call, Verb::Wq(it)),
        ),
    ),
    Hook::required(
        &[Srq],
        ib_create_srq_user
            .on_return(|call, ((), (), (), udata), it| born(call, Verb::Srq(it), Maker::of(udata))),
    )
    .only_if(srqs_are_unlisted),
    Hook::required(
        &[Srq],
        ib_destroy_srq_user.around_or(
            |call, (it, user)| dying(call, Verb::Srq(it), user),
            ended,
            |call, (it, _)| destroys::dying_unwatched(call, Verb::Srq(it)),
        ),
    )
    .only_if(srqs_are_unlisted),
];

fn srqs_are_unlisted() -> bool {
    !rdma::Srq::is_listed()
}

/// The kinds that are seldom born share one copy of the code.
fn born(call: &Call<'_>, object: Verb<'_>, maker: Maker<'_>) -> Option<()> {
    object.enter(call, maker, Some(call))
}

#[inline(never)]
fn ah_born(call: &Call<'_>, ah: &rdma::Ah, maker: Maker<'_>) -> Option<()> {
    Verb::Ah(ah).born(call, maker)
}

#[inline(always)]
fn is_listed(call: &Glimpse<'_>, (handle,): (&Uobject,)) -> bool {
    call.context.commands.set(0);
    !handle.is_unlisted()
}

fn committed(call: &Call<'_>, (handle,): (&Uobject,)) -> Option<()> {
    call.commands.set(0);
    match handle.is_unlisted().then(|| handle.is_vendors())? {
        true => vendor::committed(call, handle),
        false => born(call, handle.object()?, Maker::RunningProcess),
    }
}

fn dying(call: &Call<'_>, object: Verb<'_>, udata: usize) -> Option<Destroy> {
    check_unused(call, object, udata);
    destroys::dying(call, object)
}

fn modified(call: &Call<'_>, (ah,): (&rdma::Ah,), _: i32) -> Option<()> {
    call.recorder
        .set_fixtures(ah.key(), Gid, Verb::Ah(ah).gids());
    Some(())
}
