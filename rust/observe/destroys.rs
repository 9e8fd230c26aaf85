// SPDX-License-Identifier: GPL-2.0

//! Calls into the provider that end an object, or drain a QP. On a real adapter they wait for
//! firmware, and can hang or fail.

use super::{
    failures,
    unwatched,
    uses::check_unused,
    waits,
    Call,
    Hook, //
};
use crate::{
    engine::{
        cause::Blocker,
        object::{
            Handle,
            Identity, //
        },
        symbols::{
            is_core,
            SiteId, //
        },
        Category::*,
        Wait,
        WaitId, //
    },
    rdma::{
        self,
        functions::*,
        Verb, //
    }, //
};

const CHECKS: &str = "kernel-destroy-checks";

/// The probe on the destroy of an object that restrack lists.
macro_rules! destroying {
    ($function:ident, $kind:ident) => {
        $function.around_or(
            |call, (object, udata)| listed(call, Verb::$kind(object), udata),
            ended,
            |call, (object, udata)| {
                unwatched::harmless(call);
                check_unused(call, Verb::$kind(object), udata)
            },
        )
    };
}

pub(super) const HOOKS: &[Hook] = &[
    Hook::optional(&[Pd], CHECKS, destroying!(ib_dealloc_pd_user, Pd)),
    Hook::optional(&[Cq], CHECKS, destroying!(ib_destroy_cq_user, Cq)),
    Hook::optional(
        &[Cq],
        CHECKS,
        ib_free_cq
            .around(freeing, |call, it, (), ()| ended(call, it, (), 0))
            .or_else(unwatched::harmless),
    ),
    Hook::optional(&[Qp], CHECKS, destroying!(ib_destroy_qp_user, Qp)),
    Hook::optional(&[Srq], CHECKS, destroying!(ib_destroy_srq_user, Srq))
        .only_if(rdma::Srq::is_listed),
    Hook::optional(
        &[Qp],
        waits::STUCK,
        ib_drain_qp
            .around(|call, (it,)| draining(call, it, true), waits::end)
            .or_else(unwatched::harmless),
    ),
    Hook::optional(
        &[Qp],
        waits::STUCK,
        ib_drain_sq
            .around(|call, (it,)| draining(call, it, true), waits::end)
            .or_else(unwatched::harmless),
    ),
    Hook::optional(
        &[Qp],
        waits::STUCK,
        ib_drain_rq
            .around(|call, (it,)| draining(call, it, false), waits::end)
            .or_else(unwatched::harmless),
    ),
];

/// A destruction that is under way.
#[derive(Clone, Copy)]
pub(super) struct Destroy {
    key: usize,
    handle: Option<Handle>,
    wait: Option<WaitId>,
    /// The provider's function.
    function: SiteId,
    /// The object dies when the call returns. Otherwise restrack says when.
    is_last: bool,
}

fn in_provider(
    call: &Call<'_>,
    object: Verb<'_>,
    handle: Option<Handle>,
    function: SiteId,
) -> Option<WaitId> {
    call.recorder.watchdog().begin_wait(Wait {
        blocker: Blocker::Provider(function),
        ..waits::wait(call, Identity::of(object.category()), handle)
    })
}

fn begin(call: &Call<'_>, object: Verb<'_>, handle: Option<Handle>, is_last: bool) -> Destroy {
    let function = call.recorder.site_at(object.destructor());
    let wait = in_provider(call, object, handle, function);
    Destroy {
        key: object.key(),
        handle,
        wait,
        function,
        is_last,
    }
}

/// For an object whose death restrack tells of. `udata` is null when a kernel client is asking.
fn listed(call: &Call<'_>, object: Verb<'_>, udata: usize) -> Option<Destroy> {
    check_unused(call, object, udata);
    Some(begin(call, object, object.handle(call), false))
}

/// For one that dies when the call returns.
pub(super) fn dying(call: &Call<'_>, object: Verb<'_>) -> Option<Destroy> {
    Some(begin(call, object, object.begin_destroy(call), true))
}

/// The same for a call whose return we will not see. Unless it is in use, the object dies now.
pub(super) fn dying_unwatched(call: &Call<'_>, object: Verb<'_>) -> Option<()> {
    unwatched::harmless(call);
    let handle = object
        .handle(call)
        .filter(|_| object.usecnt().unwrap_or(0) == 0)?;
    call.recorder.destroy(handle, Some(call.site()));
    Some(())
}

fn freeing(call: &Call<'_>, (cq,): (&rdma::Cq,)) -> Option<Destroy> {
    // When the core fails to free a pooled CQ, the device is going, and the leak check says more.
    let is_the_cores = is_core(cq.resource()?.module(&mut [0; 64]));
    listed(call, Verb::Cq(cq), is_the_cores.into())
}

pub(super) fn ended(call: &Call<'_>, destroy: Destroy, (): (), status: i32) -> Option<()> {
    let recorder = call.recorder;
    destroy.wait.inspect(|it| recorder.watchdog().end_wait(*it));
    let handle = destroy.handle?;
    match status {
        _ if !destroy.is_last => {}
        0 => recorder.destroy(handle, Some(call.site())),
        _ => drop(recorder.set_dying(handle, false)),
    }
    (status != 0).then(|| failures::of_client(call, destroy.key, destroy.function, status))?
}

fn draining(call: &Call<'_>, qp: &rdma::Qp, is_send: bool) -> Option<WaitId> {
    let (object, function) = (Verb::Qp(qp), call.recorder.site_at(qp.drainer(is_send)));
    in_provider(call, object, object.handle(call), function)
}
