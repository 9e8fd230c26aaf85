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
    os::{
        clock,
        platform::Ticks, //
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

/// Where the ledger had an object before its destroy, and when. The slot is zero if that is not needed.
#[derive(Clone, Copy, Default)]
struct Before {
    slot: u32,
    time: Ticks,
}

impl Before {
    fn handle(self, observer: &Observer) -> Option<Handle> {
        observer.recorder.handle_at(self.slot, self.time)
    }
}

/// Looks the object up before the destroy, while it still lives, if the hook on the return may need it.
#[inline(always)]
fn trying(call: &Call<'_>, (handle, reason): (&Destroyed, u32)) -> Option<Before> {
    let is_wanted = match Destroyed::is_asked_for(reason) {
        true => handle.has_events(),
        false => Destroyed::is_cleanup(reason) && reclaiming(call, handle).is_some(),
    };
    let key = is_wanted.then(|| handle.object_key()).flatten();
    Some(key.map_or(Before::default(), |key| Before {
        slot: call.recorder.slot_of(key),
        time: clock::now(),
    }))
}

#[inline(never)]
fn reclaiming(observer: &Observer, handle: &Destroyed) -> Option<()> {
    let recorder = observer.recorder;
    let object = recorder.handle(handle.object_key()?)?;
    let is_contexts_own = handle.vendors_key().is_some()
        && (recorder.summary_of(object))
            .is_some_and(|summary| vendor::is_contexts_own(observer, &summary.identity));
    recorder.set_reclaiming(object, !is_contexts_own);
    Some(())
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
    before: Before,
    (handle, reason): (&Destroyed, u32),
    status: i32,
) -> Option<()> {
    if status != 0 {
        return not_destroyed(call, before, handle, reason, status);
    }
    vendor::destroyed(call, (handle,), status);
    let may_wait = before.slot != 0 && Destroyed::is_asked_for(reason) && !handle.is_quiet_qp();
    may_wait.then(|| check_events(call, before, handle))?
}

#[inline(never)]
fn check_events(observer: &Observer, before: Before, handle: &Destroyed) -> Option<()> {
    let pending = handle.pending()?;
    observer.awaits_events(before.handle(observer)?, &pending, EventKind::Async);
    Some(())
}

#[cold]
#[inline(never)]
fn not_destroyed(
    call: &Call<'_>,
    before: Before,
    handle: &Destroyed,
    reason: u32,
    status: i32,
) -> Option<()> {
    if let Some(object) = before.handle(call) {
        call.recorder.set_reclaiming(object, false);
    }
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
