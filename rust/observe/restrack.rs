// SPDX-License-Identifier: GPL-2.0

//! The objects that the core lists: contexts, PDs, CQs, QPs, SRQs, MRs and bound CM ids.

use super::{
    destroys,
    events::{
        self,
        Modification, //
    },
    resources,
    stale,

    unwatched,
    verb::Maker,
    waits,
    Call,
    Hook,
    Observer, //
};
use crate::{
    engine::{
        object::Handle,
        Category::{
            self,
            *, //
        },
        Mask,
        Presence,
        WaitId, //
    },
    rdma::{
        self,
        events::{
            QpAttributes,
            QP_READY_TO_RECEIVE, //
        },
        functions::*,
        ClosingDevice,
        HeldDevice,
        NewDevice,
        Resource,
        ResourceList,
        Verb, //
    }, //
};

/// Parents come before their children.
const LISTS: [(Category, ResourceList); 7] = [
    (Context, ResourceList::Context),
    (Pd, ResourceList::Pd),
    (Cq, ResourceList::Cq),
    (Srq, ResourceList::Srq),
    (Qp, ResourceList::Qp),
    (Mr, ResourceList::Mr),
    (Cm, ResourceList::Cm),
];
const LISTED: &[Category] = &[Context, Pd, Cq, Srq, Qp, Mr, Cm];

/// The kinds that newer kernels take out of restrack in two steps. Older kernels lack those hooks, and
/// take one step.
const TWO_STEP: &[Category] = &[Pd, Cq, Srq, Qp];

pub(super) const HOOKS: &[Hook] = &[
    // On return, because an object has its id only then.
    Hook::required(LISTED, rdma_restrack_add.on_return(added)),
    // On return too: until then a catch-up could find the object in the core's list, and enter it
    // again.
    Hook::required(
        LISTED,
        rdma_restrack_del.around_or(deleting, waits::end_object, |call, it| {
            waits::end_early(call, deleting(call, it))
        }),
    ),
    Hook::optional(
        TWO_STEP,
        "nothing",
        rdma_restrack_begin_del
            .around(draining, waits::end)
            .or_else(unwatched::harmless),
    ),
    Hook::optional(
        TWO_STEP,
        "nothing",
        rdma_restrack_commit_del.on_entry(committed),
    ),
    Hook::optional(
        TWO_STEP,
        "nothing",
        rdma_restrack_abort_del.on_entry(aborted),
    ),
    // An MR leaves its list first, and holds its PD for as long as the provider then takes.
    Hook::required(
        &[Mr],
        ib_dereg_mr_user.around_or(
            |call, (mr,)| destroys::dying(call, Verb::Mr(mr)),
            destroys::ended,
            |call, (mr,)| destroys::dying_unwatched(call, Verb::Mr(mr)),
        ),
    ),
    Hook::required(&[], rdma_restrack_clean.on_entry(closing)).serving(Mask::VERBS),
    Hook::optional(
        &[Qp],
        "edges-to-gids",
        ib_modify_qp
            .around(
                |call, (qp,)| stale::entering(call, Qp, qp.key()),
                |call, (), it, status| modified(call, it, status, false),
            )
            .or_else(unwatched::gid_edge),
    ),
    Hook::optional(
        &[Qp],
        "edges-to-gids",
        ib_modify_qp_with_udata
            .on_return(modified_by_process)
            .or_else(unwatched::gid_edge),
    ),
];

#[inline(always)]
fn added(call: &Call<'_>, (resource,): (&Resource,), (): ()) -> Option<()> {
    let maker = Maker::Listed(resource);
    // The core leaves a QP out of its list if another QP has the same number. Such a QP works all the same.
    if let Some(qp) = resource.qp() {
        return Verb::Qp(qp).born(call, maker);
    }
    match resource.is_valid().then(|| resource.mr())? {
        Some(mr) => Verb::Mr(mr).born(call, maker),
        None => {
            let object = resource.object()?;
            object.enter(call, maker, Some(call))?;
            matches!(object, Verb::Context(_)).then(|| resources::context_born(call, object.key()))
        }
    }
}

pub(super) fn find_all(observer: &Observer, device: &HeldDevice) {
    for (_, list) in LISTS.into_iter().filter(|it| observer.follows(it.0)) {
        device.for_each_resource(list, |resource| {
            if let Some(object) = resource.object() {
                object.enter(observer, Maker::Listed(resource), None);
            }
        });
    }
}

/// Gives a device the objects that its driver made before registering it, as mlx5 did up to Linux 6.10.
pub(super) fn adopt_all(observer: &Observer, device: &NewDevice) {
    for resource in LISTS
        .into_iter()
        .flat_map(|(_, list)| device.resources(list))
    {
        if let Some(object) = resource.object() {
            object.enter(observer, Maker::Listed(resource), None);
        }
    }
}

#[inline(always)]
fn deleting(call: &Call<'_>, (resource,): (&Resource,)) -> Option<waits::Ending> {
    // The hook around an MR's whole deregistration records its death.
    (resource.mr().is_none() || resource.is_shared()).then(|| begin_deleting(call, resource))?
}

#[inline(never)]
fn begin_deleting(call: &Call<'_>, resource: &Resource) -> Option<waits::Ending> {
    let object = resource.object().filter(|it| call.follows(it.category()))?;
    let dying = call.recorder.begin_destroy(object.key());
    let wait = (resource.is_valid() && resource.is_shared())
        .then(|| await_holders(call, object.category(), dying.map(|(handle, _)| handle)));
    // If the object was dying already, the hook that marked it so will also record its death.
    let handle = dying.and_then(|(handle, is_news)| is_news.then_some(handle));
    let (wait, is_clients) = (wait.flatten(), !resource.is_user());
    (handle.is_some() || wait.is_some()).then_some(waits::Ending {
        handle,
        wait,
        is_clients,
    })
}

#[inline(always)]
fn draining(call: &Call<'_>, (resource,): (&Resource,)) -> Option<WaitId> {
    let object = resource.object()?;
    let handle = object.begin_destroy(call)?;
    resource
        .is_shared()
        .then(|| await_holders(call, object.category(), Some(handle)))?
}

/// The core waits only if somebody else holds the object's restrack entry, which is rare.
#[cold]
#[inline(never)]
fn await_holders(call: &Call<'_>, category: Category, handle: Option<Handle>) -> Option<WaitId> {
    waits::on_object(call, category, handle)
}

#[inline(always)]
fn committed(call: &Call<'_>, (resource,): (&Resource,)) -> Option<()> {
    let object = resource.object().filter(|it| call.follows(it.category()))?;
    call.recorder
        .destroy_at_key(object.key(), call.death_site(!resource.is_user()));
    Some(())
}

fn aborted(call: &Call<'_>, (resource,): (&Resource,)) -> Option<()> {
    let handle = resource.object()?.handle(call)?;
    call.recorder.set_dying(handle, false).then_some(())
}

#[inline(always)]
fn modified(
    call: &Call<'_>,
    change: Modification<'_>,
    status: i32,
    by_process: bool,
) -> Option<()> {
    let (qp, _, mask) = change;
    // No catch-up finds a QP that its provider hides.
    if let Some(resource) = qp.resource().filter(|it| it.is_hidden() && it.is_valid()) {
        Verb::Qp(qp).enter(call, Maker::Listed(resource), None);
    }
    events::modified(call, change, status, by_process);
    (QpAttributes::has_path(mask) && call.follows(Gid))
        .then(|| call.recorder.set_fixtures(qp.key(), Gid, qp.gid_keys()))
}

#[inline(always)]
fn modified_by_process(
    call: &Call<'_>,
    (qp, attributes, mask, udata): (&rdma::Qp, &QpAttributes, u32, usize),
    status: i32,
) -> Option<()> {
    modified(call, (qp, attributes, mask), status, true);
    let is_ready = status == 0 && attributes.state(mask) == Some(QP_READY_TO_RECEIVE);
    let number = is_ready.then(|| qp.dct_number(udata))??;
    // The core's list has no QP of this number.
    call.recorder.set_unlisted(Verb::Qp(qp).handle(call)?);
    call.recorder.relabel(qp.key(), |dct| dct.id = Some(number))
}

/// All clients have been told to let go, and have said that they did.
fn closing(call: &Call<'_>, (device,): (&ClosingDevice,)) -> Option<()> {
    call.notice_misses();
    call.recorder.checks().check_removal(
        device.key(),
        Mask::CLIENT_MADE,
        call.site(),
        |identity, key| {
            let list = LISTS.iter().find(|it| it.0 == identity.category);
            let Some(((_, list), id)) = list.zip(identity.id) else {
                return Presence::Unlisted;
            };
            // Where the core has its own list, we report nothing that the list does not confirm.
            let object = device.leftover(*list, id, key);
            object.map_or(Presence::Gone, |it| Presence::Listed(it.usecnt()))
        },
    );
    Some(())
}
