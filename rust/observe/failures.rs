// SPDX-License-Identifier: GPL-2.0

//! Destroys that fail in the provider, and whose fault that is.
//!
//! The core refuses with `EBUSY` to destroy an object that it knows to be in use. Any other error is the
//! provider's answer. But firmware also answers `EINVAL` for an object that is in use in a way which the
//! core does not know of, such as a PD under a memory key that the process has made through DEVX. So
//! for `EINVAL` the provider is blamed only if the owner has nothing that could be using the object.

use super::{
    commands::failure,
    vendor,
    Call, //
};
use crate::{
    engine::{
        event::{
            Op,
            UNKNOWN, //
        },
        object::{
            Failure,
            Handle, //
        },
        symbols::SiteId,
        Category, //
    },
    os::error::{
        EBUSY,
        EINVAL, //
    },
    rdma::{
        events::attempt,
        Destroyed,
        Uobject,
        Verb, //
    }, //
};

/// Puts the failure in the history of the object at `key`.
fn announce(call: &Call<'_>, key: usize, status: i32) {
    let notice = failure(attempt::DESTROY, status);
    call.recorder.notify(key, Op::Fail, notice, call.site());
}

/// Has the object keep the errno, and the provider's function if that is to blame.
fn mark(call: &Call<'_>, object: Handle, status: i32, culprit: SiteId) {
    let failure = Failure {
        errno: status.unsigned_abs(),
        call: culprit,
    };
    call.recorder.set_failed(object, failure);
}

fn has_children(call: &Call<'_>, object: Handle) -> bool {
    call.recorder.may_have_child(object, |_| true)
}

/// One of the core's destroy functions has failed for the object at `key`, after calling `function` of
/// the provider. A process's object is left to [`of_process`], which knows the context and the reason.
#[cold]
pub(super) fn of_client(call: &Call<'_>, key: usize, function: SiteId, status: i32) -> Option<()> {
    let object = call.recorder.handle(key)?;
    if status == EBUSY.to_errno() || call.recorder.tenant_of(object).is_some() {
        return None;
    }
    let is_in_use = status == EINVAL.to_errno() && has_children(call, object);
    announce(call, key, status);
    mark(
        call,
        object,
        status,
        if is_in_use { SiteId::NONE } else { function },
    );
    Some(())
}

/// Whether the process has anything that could hold the object without the core's knowledge.
fn may_be_in_use(call: &Call<'_>, handle: &Uobject, context: Option<Handle>) -> bool {
    // A memory window can be bound to an MR.
    matches!(handle.object(), Some(Verb::Mr(_)))
        || context.is_none_or(|context| {
            call.recorder.may_have_child(context, |child| {
                child.category == Category::Vendor && !vendor::is_contexts_own(call, child)
            })
        })
}

/// Uverbs has failed to destroy a process's object.
#[cold]
pub(super) fn of_process(
    call: &Call<'_>,
    destroyed: &Destroyed,
    reason: u32,
    status: i32,
) -> Option<()> {
    let (recorder, handle) = (call.recorder, destroyed.survivor(status)?);
    let (key, context_key) = (destroyed.object_key(), handle.context()?.key());
    let (object, context) = (
        key.and_then(|key| recorder.handle(key)),
        recorder.handle(context_key),
    );
    let is_asked_for = Destroyed::is_asked_for(reason);
    // What the provider has failed to destroy earlier keeps its parents in use.
    let earlier = context.and_then(|context| recorder.failure_of(context));

    if status != EBUSY.to_errno() {
        // When a context closes, uverbs tries again until nothing is left that could use the object.
        let has_cause = status == EINVAL.to_errno()
            && is_asked_for
            && earlier.is_none()
            && may_be_in_use(call, handle, context);
        let culprit = match has_cause {
            true => SiteId::NONE,
            false => recorder.site_at(handle.destructor()),
        };
        // The ledger has no flows or device memory, so their context stands in for them.
        announce(
            call,
            key.filter(|_| object.is_some()).unwrap_or(context_key),
            status,
        );
        for marked in object.into_iter().chain(context.filter(|_| !has_cause)) {
            mark(call, marked, status, culprit);
        }
    } else if let Some((object, earlier)) = object.zip(earlier) {
        if !has_children(call, object) {
            mark(call, object, status, earlier.call);
        }
    }

    // Uverbs meets `EBUSY` as a matter of course when a process exits.
    if !is_asked_for {
        return None;
    }
    let (subject, refs) = match handle.object() {
        Some(verb) => (call.subject(verb.category(), verb.key())?, verb.usecnt()),
        None => (object?, None),
    };
    let checks = recorder.checks();
    checks.refused(subject, call.site(), refs.unwrap_or(UNKNOWN), true);
    Some(())
}
