// SPDX-License-Identifier: GPL-2.0

//! CM ids. The core lists one only once it is bound; a listener's children are born then.

use super::{
    verb::{
        Maker,
        Parents, //
    },
    waits,
    Call,
    Hook, //
};
use crate::{
    engine::{
        Category::*,
        Hold, //
    },
    rdma::{
        functions::*,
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
    Hook::optional(&[Cm], "unbound-ids", rdma_create_user_id.on_return(created)),
    Hook::optional(&[Cm], "edges-to-qps", rdma_create_qp.on_return(given_qp)),
    Hook::optional(
        &[Cm],
        waits::STUCK,
        _destroy_id.around(destroying, waits::end_object),
    ),
];

fn created(call: &Call<'_>, (): (), id: &CmId) -> Option<()> {
    Verb::Cm(id).enter(call, Maker::Listed(id.resource()?), Some(call))
}

fn given_qp(call: &Call<'_>, (id,): (&CmId,), _: i32) -> Option<()> {
    let mut parents = Parents::new();
    parents.add(id.qp_key(), Hold::Uncounted);
    call.recorder.reparent(id.key(), Qp, parents.all())
}

fn destroying(call: &Call<'_>, (id,): (&CmId,)) -> Option<waits::Ending> {
    let handle = Verb::Cm(id).begin_destroy(call);
    Some((handle, waits::on_object(call, Cm, handle)))
}
