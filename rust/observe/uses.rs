// SPDX-License-Identifier: GPL-2.0

//! Destroying what is still in use, and shares of pooled CQs.

use super::{
    Call,
    Hook, //
};
use crate::{
    engine::{
        event::UNKNOWN,
        symbols::is_core,
        Category::*, //
    },
    rdma::{
        self,
        functions::*,
        Destroyed,
        Verb, //
    }, //
};

const CHECKS: &str = "kernel-destroy-checks";

pub(super) const HOOKS: &[Hook] = &[
    // A refused destroy never gets as far as restrack.
    Hook::optional(
        &[Pd, Cq, Qp, Srq, Mr, Xrcd, Wq],
        "busy",
        destroy_hw_idr_uobject.on_return(tried),
    ),
    Hook::optional(
        &[Pd],
        CHECKS,
        ib_dealloc_pd_user.on_entry(|call, (it, user)| destroying(call, Verb::Pd(it), user)),
    ),
    Hook::optional(
        &[Cq],
        CHECKS,
        ib_destroy_cq_user.on_entry(|call, (it, user)| destroying(call, Verb::Cq(it), user)),
    ),
    Hook::optional(
        &[Qp],
        CHECKS,
        ib_destroy_qp_user.on_entry(|call, (it, user)| destroying(call, Verb::Qp(it), user)),
    ),
    Hook::optional(
        &[Srq],
        CHECKS,
        ib_destroy_srq_user.on_entry(|call, (it, user)| destroying(call, Verb::Srq(it), user)),
    )
    .only_if(rdma::Srq::is_listed),
    Hook::optional(&[Cq], CHECKS, ib_free_cq.on_entry(freeing)),
    Hook::required(&[Cq], ib_cq_pool_get.on_return(shared)),
    Hook::required(&[Cq], ib_cq_pool_put.on_entry(returned)),
];

fn tried(call: &Call<'_>, (handle, reason): (&Destroyed, u32), status: i32) -> Option<()> {
    let object = handle.refused(reason, status)?;
    let subject = call.subject(object.category(), object.key())?;
    call.recorder.checks().refused(
        subject,
        call.site(),
        object.usecnt().unwrap_or(UNKNOWN),
        true,
    );
    Some(())
}

/// `udata` is null when a kernel client is asking.
pub(super) fn destroying(call: &Call<'_>, object: Verb<'_>, udata: usize) -> Option<()> {
    if udata != 0 {
        return None;
    }
    let usecnt = object.usecnt()?;
    let subject = match usecnt {
        0 => object.handle(call),
        _ => call.subject(object.category(), object.key()),
    }?;
    // The core frees a kernel client's PD whatever its count, and refuses the rest.
    if usecnt != 0 && !matches!(object, Verb::Pd(_)) {
        call.recorder
            .checks()
            .refused(subject, call.site(), usecnt, false);
    }
    // The others' counts include things that we do not follow, such as multicast groups.
    let explicable = matches!(object, Verb::Pd(_) | Verb::Cq(_) | Verb::Srq(_));
    explicable.then(|| {
        call.notice_misses();
        call.recorder
            .checks()
            .check_uses(subject, call.site(), || object.usecnt().unwrap_or(usecnt))
    })?
}

fn freeing(call: &Call<'_>, (cq,): (&rdma::Cq,)) -> Option<()> {
    // When the core fails to free a pooled CQ, the device is going, and the leak check says more.
    let is_the_cores = is_core(cq.resource()?.module(&mut [0; 64]));
    (!is_the_cores).then(|| destroying(call, Verb::Cq(cq), 0))?
}

fn shared(call: &Call<'_>, (): (), cq: &rdma::Cq) -> Option<()> {
    call.recorder.set_pooled(cq.key());
    call.get(Cq, cq.key(), UNKNOWN)
}

fn returned(call: &Call<'_>, (cq,): (&rdma::Cq,)) -> Option<()> {
    call.put(Cq, cq.key(), UNKNOWN)
}
