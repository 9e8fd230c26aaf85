// SPDX-License-Identifier: GPL-2.0

//! Multicast groups. A QP cannot be destroyed for as long as it is attached to one.

use super::{
    device,
    unwatched,
    Call,
    Hook, //
};
use crate::{
    engine::{
        object::{
            Identity,
            Owner, //
        },
        Birth,
        Category::Mcast,
        Hold,
        Parent, //
    },
    os::platform::Buffer,
    rdma::{
        functions::*,
        McastAddress,
        Qp, //
    }, //
};
use core::net::Ipv6Addr;

pub(super) const HOOKS: &[Hook] = &[
    Hook::required(
        &[Mcast],
        ib_attach_mcast
            .on_return(attached)
            .or_else(|call| unwatched::of_caller(call, Mcast)),
    ),
    Hook::required(
        &[Mcast],
        ib_detach_mcast.around_or(detaching, detached, |call, membership| {
            unwatched::harmless(call);
            detached(call, detaching(call, membership)?, (), 0)
        }),
    ),
];

type Membership<'a> = (&'a Qp, &'a McastAddress, u32);

/// A membership has no memory of its own, so its key is a hash. The nth of one QP in one group has
/// the nth key. None is the address of anything in the kernel.
fn keys(qp: &Qp, group: Ipv6Addr, lid: u32) -> impl Iterator<Item = usize> {
    let bits = group.to_bits();
    let words = [
        (bits >> 64) as usize,
        bits as usize,
        usize::from(lid as u16),
    ];
    let mix = |hash: usize, word: usize| {
        (hash ^ word)
            .wrapping_mul(0x61c8_8646_80b5_83eb)
            .rotate_left(29)
    };
    let first = words.into_iter().fold(mix(0, qp.key()), mix) >> 2 | 1;
    (first..).step_by(2).take(64)
}

fn attached(call: &Call<'_>, (qp, group, lid): Membership<'_>, status: i32) -> Option<()> {
    let group = group.get().filter(|_| status == 0 && call.follows(Mcast))?;
    let (is_users, mut name) = (qp.resource()?.is_user(), [0; 48]);
    let process = is_users.then(|| call.process(None, false));
    let name = Buffer::format(&mut name, format_args!("{group}"));
    let birth = Birth {
        // With no key left, it is counted as an object that there was no room for.
        key: keys(qp, group, lid)
            .find(|it| call.recorder.handle(*it).is_none())
            .unwrap_or(0),
        identity: Identity {
            dev: device::name(call, qp.device()?),
            name: call.recorder.transient_name(name.bytes()),
            ..Identity::of(Mcast)
        },
        owner: process
            .as_ref()
            .map_or_else(|| call.module(), Owner::Process),
        site: call.site(),
        stack: call.stack(),
        parents: &[Parent {
            key: qp.key(),
            hold: Hold::Once,
        }],
        ..Birth::default()
    };
    call.create(birth).map(drop)
}

/// Returns the key of the latest such membership.
fn detaching(call: &Call<'_>, (qp, group, lid): Membership<'_>) -> Option<usize> {
    let is_live = |key: &usize| call.recorder.handle(*key).is_some();
    keys(qp, group.get()?, lid).take_while(is_live).last()
}

fn detached(call: &Call<'_>, key: usize, (): (), status: i32) -> Option<()> {
    let handle = call.recorder.handle(key).filter(|_| status == 0)?;
    call.recorder.destroy(handle, Some(call.site()));
    Some(())
}
