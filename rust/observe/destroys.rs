// SPDX-License-Identifier: GPL-2.0

//! Calls into the provider that end an object, or drain a QP. On a real adapter they wait for
//! firmware, and can hang or fail.

use super::{
    failures,
    stale,
    unwatched,
    uses::check_unused,
    waits,
    Call,
    Hook, //
};
use crate::{
    engine::{
        brief::Brief,
        object::Handle,
        symbols::{
            is_core,
            SiteId, //
        },
        Category::*,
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
    /// The object, if it dies when the call returns. Otherwise restrack says when, and this is the default.
    dying: Handle,
    wait: Option<WaitId>,
    site: SiteId,
    /// The address of the provider's function.
    function: usize,
}

#[inline(always)]
fn in_provider(
    call: &Call<'_>,
    site: SiteId,
    object: Verb<'_>,
    slot: u32,
    function: usize,
) -> Option<WaitId> {
    call.recorder.watchdog().begin_brief(|| Brief {
        provider: Some(function),
        ..waits::brief(call, site, object.category(), slot)
    })
}

#[inline(always)]
fn begin(call: &Call<'_>, object: Verb<'_>, slot: u32, dying: Handle) -> Destroy {
    let (site, function) = (call.site(), object.destructor());
    Destroy {
        key: object.key(),
        dying,
        wait: in_provider(call, site, object, slot, function),
        site,
        function,
    }
}

/// Where the ledger has the object, or zero. `None` if it has been destroyed already, and must not be read.
#[inline(always)]
fn slot_unless_dead(call: &Call<'_>, object: Verb<'_>) -> Option<u32> {
    let slot = call.recorder.slot_of(object.key());
    (slot != 0 || stale::check_unknown(call, object.category(), object.key()).is_none())
        .then_some(slot)
}

/// For an object whose death restrack tells of. `udata` is null when a kernel client is asking.
#[inline(always)]
fn listed(call: &Call<'_>, object: Verb<'_>, udata: usize) -> Option<Destroy> {
    let slot = slot_unless_dead(call, object)?;
    if udata == 0 {
        check_unused(call, object, udata);
    }
    Some(begin(call, object, slot, Handle::default()))
}

/// For one that dies when the call returns.
#[inline(always)]
pub(super) fn dying(call: &Call<'_>, object: Verb<'_>) -> Option<Destroy> {
    let dying = match object.begin_destroy(call) {
        Some(dying) => dying,
        None => slot_unless_dead(call, object).map(|_| Handle::default())?,
    };
    Some(begin(call, object, dying.index, dying))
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
    slot_unless_dead(call, Verb::Cq(cq))?;
    // When the core fails to free a pooled CQ, the device is going, and the leak check says more.
    let is_the_cores = is_core(cq.resource()?.module(&mut [0; 64]));
    listed(call, Verb::Cq(cq), is_the_cores.into())
}

#[inline(always)]
pub(super) fn ended(call: &Call<'_>, destroy: Destroy, (): (), status: i32) -> Option<()> {
    let recorder = call.recorder;
    destroy
        .wait
        .inspect(|wait| recorder.watchdog().end_wait(*wait));
    if status != 0 {
        return failed(call, destroy.dying, destroy.key, destroy.function, status);
    }
    (destroy.dying.index != 0).then(|| recorder.destroy(destroy.dying, Some(destroy.site)))
}

#[cold]
#[inline(never)]
fn failed(call: &Call<'_>, dying: Handle, key: usize, function: usize, status: i32) -> Option<()> {
    call.recorder.set_dying(dying, false);
    failures::of_client(call, key, call.recorder.site_at(function), status)
}

fn draining(call: &Call<'_>, qp: &rdma::Qp, is_send: bool) -> Option<WaitId> {
    let (site, slot) = (call.site(), slot_unless_dead(call, Verb::Qp(qp))?);
    in_provider(call, site, Verb::Qp(qp), slot, qp.drainer(is_send))
}
