// SPDX-License-Identifier: GPL-2.0

//! Destroying what is still in use, and shares of pooled CQs.

use super::{
    failures,
    unwatched,
    vendor,
    Call,
    Hook,
    Observer, //
};
use crate::{
    engine::{
        event::UNKNOWN,
        finding::EventKind,
        object::Handle,
        Category::*, //
    },
    rdma::{
        self,
        functions::*,
        Destroyed,
        Verb, //
    }, //
};

pub(super) const HOOKS: &[Hook] = &[
    // Restrack never sees a refused destroy. Nor does it tell a process's own destroy from the kernel's
    // clean-up.
    Hook::optional(
        &[Pd, Cq, Qp, Srq, Mr, Mw, Ah, Xrcd, Wq, Vendor],
        "busy",
        destroy_hw_idr_uobject.around_or(trying, tried, trying_unwatched),
    ),
    Hook::required(&[Cq], ib_cq_pool_get.on_return(shared)),
    Hook::required(&[Cq], ib_cq_pool_put.on_entry(returned)),
];

/// Looks the object up before the destroy, while it still lives, if the hook on the return will need
/// it.
#[inline(always)]
fn trying(call: &Call<'_>, (handle, reason): (&Destroyed, u32)) -> Option<Handle> {
    let is_wanted =
        Destroyed::is_cleanup(reason) || (Destroyed::is_asked_for(reason) && handle.has_events());
    Some(if is_wanted {
        look_up(call, handle, reason)
    } else {
        Handle::default()
    })
}

/// The default stands for none.
#[inline(never)]
fn look_up(observer: &Observer, handle: &Destroyed, reason: u32) -> Handle {
    let recorder = observer.recorder;
    let object = handle.object_key().and_then(|key| recorder.handle(key));
    if let Some(object) = object.filter(|_| Destroyed::is_cleanup(reason)) {
        let is_contexts_own = handle.vendors_key().is_some()
            && (recorder.summary_of(object))
                .is_some_and(|summary| vendor::is_contexts_own(observer, &summary.identity));
        recorder.set_reclaiming(object, !is_contexts_own);
    }
    object.unwrap_or_default()
}

/// Stands in if the kernel cannot hook this call's return. Other hooks see most objects die, so only a
/// refusal would be missed.
fn trying_unwatched(call: &Call<'_>, (handle, reason): (&Destroyed, u32)) -> Option<()> {
    trying(call, (handle, reason));
    match Destroyed::is_asked_for(reason) && handle.is_in_use() {
        true => unwatched::of_caller(call, call.recorder.category(handle.object_key()?)?),
        false => unwatched::harmless(call),
    }
    vendor::destroyed(call, (handle,), 0)
}

#[inline(always)]
fn tried(
    call: &Call<'_>,
    known: Handle,
    (handle, reason): (&Destroyed, u32),
    status: i32,
) -> Option<()> {
    if status != 0 {
        return not_destroyed(call, known, handle, reason, status);
    }
    vendor::destroyed(call, (handle,), status);
    (known.index != 0 && Destroyed::is_asked_for(reason))
        .then(|| check_events(call, known, handle))?
}

#[inline(never)]
fn check_events(observer: &Observer, dead: Handle, handle: &Destroyed) -> Option<()> {
    observer.awaits_events(dead, &handle.pending()?, EventKind::Async);
    Some(())
}

#[cold]
#[inline(never)]
fn not_destroyed(
    call: &Call<'_>,
    known: Handle,
    handle: &Destroyed,
    reason: u32,
    status: i32,
) -> Option<()> {
    call.recorder.set_reclaiming(known, false);
    failures::of_process(call, handle, reason, status)
}

/// `udata` is null when a kernel client is asking.
#[inline(never)]
pub(super) fn check_unused(call: &Call<'_>, object: Verb<'_>, udata: usize) -> Option<()> {
    if udata != 0 {
        return None;
    }
    let usecnt = object.usecnt()?;
    let subject = match usecnt {
        0 => object.handle(call),
        _ => call.subject(object.category(), object.key()),
    }?;
    let site = if usecnt == 0 {
        call.site()
    } else {
        call.stacked_site()
    };
    // The core frees a kernel client's PD whatever its count, and refuses the rest.
    if usecnt != 0 && !matches!(object, Verb::Pd(_)) {
        call.recorder.checks().refused(subject, site, usecnt, false);
    }
    // The counts of the other kinds include things that we do not follow, such as flows, so they cannot
    // be checked.
    let explicable = matches!(object, Verb::Pd(_) | Verb::Cq(_) | Verb::Srq(_));
    explicable.then(|| {
        call.notice_misses();
        call.recorder
            .checks()
            .check_uses(subject, site, || object.usecnt().unwrap_or(usecnt))
    })
}

fn shared(call: &Call<'_>, (): (), cq: &rdma::Cq) -> Option<()> {
    call.recorder.set_pooled(cq.key());
    call.get(Cq, cq.key(), UNKNOWN)
}

fn returned(call: &Call<'_>, (cq,): (&rdma::Cq,)) -> Option<()> {
    call.put(Cq, cq.key(), UNKNOWN)
}
