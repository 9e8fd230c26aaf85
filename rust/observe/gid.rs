// SPDX-License-Identifier: GPL-2.0

//! GID entries. Each get and put is a function that can be probed, except the GID table's own
//! reference, which we leave out.

use super::{
    device,
    netdev,
    verb::edge,
    Call,
    Glimpse,
    Hook,
    Observer, //
};
use crate::{
    engine::{
        cause::Cause,
        object::{
            Count,
            Handle,
            Identity,
            Owner, //
        },
        shortcuts::{
            Get,
            Put, //
        },
        symbols::{
            SiteId,
            StackId, //
        },
        Birth,
        Category,
        Hold,
        Mask,
        Parent,
        Presence, //
    },
    os::{
        platform::Buffer,
        sync::Rcu, //
    },
    rdma::{
        functions::*,
        Gid,
        GidFacts,
        GidTemplate,
        GidWork,
        HeldDevice,
        LockedGidTable,
        ReleasedDevice, //
    }, //
};

const GID: &[Category] = &[Category::Gid];

// The helpers for AH attributes go through these, so hooking them too would count twice.
pub(super) const HOOKS: &[Hook] = &[
    Hook::optional(GID, "unused-entries", add_modify_gid.on_return(added)),
    Hook::required(GID, del_gid.around(deleting, deleted)),
    Hook::required(GID, free_gid_work.on_entry(freed)),
    Hook::required(GID, rdma_get_gid_attr.on_return(got)),
    Hook::required(GID, rdma_find_gid.on_return(got)),
    Hook::required(GID, rdma_find_gid_by_port.on_return(got)),
    Hook::required(GID, rdma_find_gid_by_filter.on_return(got)),
    Hook::required(GID, rdma_hold_gid_attr.on_entry_unless(is_usual_hold, held)),
    Hook::required(GID, rdma_put_gid_attr.on_entry_unless(is_usual_put, put)),
];

/// Enters a GID entry that is older than the recording. `refs` is its count before the present event.
/// Any reference beyond the table's own was taken before we looked.
#[cold]
fn enter(observer: &Observer, gid: &Gid, refs: i32, call: Option<&Call<'_>>) -> Option<()> {
    let rcu = Rcu::lock();
    let facts = GidFacts {
        refs,
        ..gid.facts(&rcu)?
    };
    enter_facts(observer, &facts, call)
}

fn enter_facts(observer: &Observer, gid: &GidFacts<'_>, call: Option<&Call<'_>>) -> Option<()> {
    let device = Some(gid.device).filter(|_| observer.follows(Category::Gid))?;
    let netdev = gid
        .netdev
        .and_then(|it| netdev::adopt(observer, it, device));
    let member = edge(Some(device.key()), Hold::Member);
    let parents = [member, netdev.unwrap_or(Parent::NONE)];

    // Another CPU may have used the entry already, and so have put it in the ledger.
    if observer.recorder.confirm(gid.key) {
        return parents
            .iter()
            .filter(|parent| parent.key != 0)
            .try_for_each(|parent| observer.recorder.link(gid.key, *parent));
    }
    let mut name = [0; 64];
    let name = Buffer::format(&mut name, format_args!("{}/{}", gid.port, gid.ip_address));
    let birth = Birth {
        key: gid.key,
        identity: Identity {
            dev: device::name(observer, device),
            id: Some(gid.index),
            name: observer.recorder.transient_name(name.bytes()),
            ..Identity::of(Category::Gid)
        },
        owner: Owner::Module(observer.recorder.name(b"ib_core")),
        count: Count::Probed,
        initial: gid.refs.saturating_sub(gid.is_in_table.into()).max(0) as u32,
        site: call.map_or(SiteId::NONE, Call::site),
        stack: call.map_or(StackId::NONE, Call::stack),
        parents: &parents,
        found: call.is_none(),
        ..Birth::default()
    };
    observer.create(birth).map(drop)
}

pub(super) fn find_all(observer: &Observer, device: &HeldDevice) {
    let recorder = observer.recorder;
    let forget = |key| {
        if let Some(handle) = recorder.handle(key) {
            recorder.destroy(handle, None);
        }
    };
    if observer.follows(Category::Gid) {
        device.for_each_gid(|gid| _ = enter_facts(observer, gid, None), forget);
    }
}

fn added(call: &Call<'_>, ((), template): ((), &GidTemplate), status: i32) -> Option<()> {
    let gid = template
        .entry()
        .filter(|it| status == 0 && it.is_in_table())?;
    enter(call, gid, 1, Some(call))
}

type Slot<'a> = (&'a LockedGidTable, u32, (), u32);

/// An entry's handle, its key, and whether losing its slot will mean that it has been freed.
type Deletion = (Handle, usize, bool);

fn deleting(call: &Call<'_>, (table, port, (), index): Slot<'_>) -> Option<Deletion> {
    let gid = table.entry(port, index)?;
    call.recorder.reparent(gid.key(), Category::Netdev, &[])?;
    Some((
        call.recorder.handle(gid.key())?,
        gid.key(),
        gid.refs() == 1 || gid.is_roce(),
    ))
}

/// A RoCE entry keeps its slot until it is freed. Others give it up at once, held or not.
fn deleted(
    call: &Call<'_>,
    deletion: Deletion,
    (table, port, (), index): Slot<'_>,
    (): (),
) -> Option<()> {
    let (handle, key, goes_with_slot) = deletion;
    let stays = table.entry(port, index).is_some_and(|it| it.key() == key);
    (!stays).then(|| match goes_with_slot {
        true => call.recorder.destroy(handle, Some(call.site())),
        false => call.recorder.set_unlisted(handle),
    })
}

fn freed(call: &Call<'_>, (work,): (&GidWork,)) -> Option<()> {
    let handle = call.recorder.handle(work.entry()?.key())?;
    call.recorder.destroy(handle, Some(call.site()));
    Some(())
}

#[inline(always)]
fn got(call: &Call<'_>, (): (), gid: &Gid) -> Option<()> {
    let before = gid.refs().wrapping_sub(1);
    (!call.record_usual::<Get>(Category::Gid, (gid.key(), before)))
        .then(|| get(call, gid, before))?
}

#[inline(always)]
fn is_usual_hold(call: &Glimpse<'_>, (gid,): (&Gid,)) -> bool {
    call.record_usual::<Get>(Category::Gid, (gid.key(), gid.refs()))
}

fn held(call: &Call<'_>, (gid,): (&Gid,)) -> Option<()> {
    get(call, gid, gid.refs())
}

#[inline(never)]
fn get(call: &Call<'_>, gid: &Gid, before: i32) -> Option<()> {
    let site = call.reference_site(Category::Gid)?;
    if !call.recorder.get(gid.key(), site, before, None) {
        enter(call, gid, before, None)?;
        if !call.recorder.get(gid.key(), site, before, None) {
            call.lose_event(Category::Gid);
        }
    }
    Some(())
}

#[inline(always)]
fn is_usual_put(call: &Glimpse<'_>, (gid,): (&Gid,)) -> bool {
    let before = gid.refs();
    before > 1 && call.record_usual::<Put>(Category::Gid, (gid.key(), before))
}

fn put(call: &Call<'_>, (gid,): (&Gid,)) -> Option<()> {
    let (site, before) = (call.reference_site(Category::Gid)?, gid.refs());
    call.recorder.put(gid.key(), site, before, None);
    // This put is about to drop the GID table's own reference, so it is one too many.
    if before == 1 && gid.is_in_table() {
        let handle = call.recorder.handle(gid.key())?;
        call.recorder
            .checks()
            .wrong_count(handle, Cause::OverPut, site, before);
    }
    Some(())
}

/// The tables are about to be freed, so an entry that is still held is leaked for good.
pub(super) fn check_release(call: &Call<'_>, device: &ReleasedDevice) {
    call.recorder.checks().check_removal(
        device.key(),
        Mask::FIXTURES,
        call.site(),
        |identity, key| {
            let gid = identity.id.and_then(|id| device.leftover_gid(key, id));
            let refs = gid.map(Gid::refs).filter(|refs| *refs > 0);
            refs.map_or(Presence::Gone, |refs| Presence::Listed(Some(refs)))
        },
    );
}
