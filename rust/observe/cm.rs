// SPDX-License-Identifier: GPL-2.0

//! CM ids. The core lists one only once it is bound; a listener's children are born then.

use super::{
    notes::Note,
    stale,
    unwatched,
    verb::{
        edge,
        Maker, //
    },
    waits,
    Call,
    Hook, //
};
use crate::{
    engine::{
        finding::EventKind,
        Category::*,
        Hold, //
    },
    rdma::{
        functions::*,
        library::UserId,
        CmId,
        Verb, //
    }, //
};

pub(super) const HOOKS: &[Hook] = &[
    Hook::optional(
        &[Cm],
        "unbound-ids",
        __rdma_create_kernel_id.on_return(created),
    ),
    Hook::optional(
        &[Cm],
        "unbound-ids",
        rdma_create_user_id
            .on_return(created)
            .or_else(|call| unwatched::of_caller(call, Cm)),
    ),
    Hook::optional(
        &[Cm],
        "edges-to-qps",
        rdma_create_qp.around(|call, (id,)| stale::entering(call, Cm, id.key()), given_qp),
    ),
    Hook::optional(
        &[Cm],
        waits::STUCK,
        _destroy_id.around_or(destroying, destroyed, |call, id| {
            waits::end_early(call, destroying(call, id).map(|(ending, _)| ending))
        }),
    ),
];

#[inline(never)]
fn created(call: &Call<'_>, (): (), id: &CmId) -> Option<()> {
    Verb::Cm(id).born(call, Maker::Listed(id.resource()?))
}

fn given_qp(call: &Call<'_>, (): (), (id,): (&CmId,), _: i32) -> Option<()> {
    call.recorder
        .reparent(id.key(), Qp, &[edge(id.qp_key(), Hold::Uncounted)])
}

type Destruction = (waits::Ending, Option<UserId>);

fn destroying(call: &Call<'_>, (id,): (&CmId,)) -> Option<Destruction> {
    let handle = Verb::Cm(id).begin_destroy(call);
    let is_users = id.resource().is_some_and(|resource| resource.is_user());
    let is_reclaimed = is_users && matches!(call.notes.read(), Note::Closing);
    if let Some(handle) = handle.filter(|_| is_reclaimed) {
        call.recorder.set_reclaiming(handle, true);
    }
    let user = (is_users && !is_reclaimed).then(|| id.user()).flatten();
    let (wait, is_clients) = (waits::on_object(call, Cm, handle), !is_users);
    Some((
        waits::Ending {
            handle,
            wait,
            is_clients,
        },
        user,
    ))
}

fn destroyed(call: &Call<'_>, (ending, user): Destruction, (): (), (): ()) -> Option<()> {
    waits::end_object(call, ending, (), ())?;
    call.awaits_events(ending.handle?, &user?.pending()?, EventKind::Cm);
    Some(())
}
