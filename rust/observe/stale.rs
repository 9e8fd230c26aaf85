// SPDX-License-Identifier: GPL-2.0

//! Verbs and CM calls that a kernel client makes on an object which has been destroyed.
//!
//! The check comes before the call reads the object, so the finding is in the log before the kernel can
//! crash. The hooks in other files make it too, for the calls that they are on.

use super::{
    Call,
    Glimpse,
    Hook, //
};
use crate::{
    engine::{
        cause::Cause,
        event::UNKNOWN,
        object::Owner,
        Category::{
            self,
            *, //
        }, //
    },
    rdma::{
        self,
        functions::*, //
    }, //
};

/// The hook on a function whose first argument is an object of this category, with this key.
macro_rules! using {
    ($category:ident, $key:path, $function:ident) => {
        Hook::detail(
            &[$category],
            "nothing",
            $function.on_entry_unless(
                |call: &Glimpse<'_>, (object,)| call.context.recorder.slot_of($key(object)) != 0,
                |call, (object,)| check(call, $category, $key(object)),
            ),
        )
    };
    ($function:ident) => {
        using!(Cm, core::convert::identity, $function)
    };
}

pub(super) const HOOKS: &[Hook] = &[
    using!(rdma_bind_addr),
    using!(rdma_resolve_addr),
    using!(rdma_resolve_route),
    using!(rdma_listen),
    using!(rdma_connect),
    using!(rdma_connect_locked),
    using!(rdma_reject),
    using!(rdma_notify),
    using!(rdma_disconnect),
    using!(rdma_join_multicast),
    using!(rdma_leave_multicast),
    using!(rdma_destroy_qp),
    using!(rdma_destroy_id),
    using!(Qp, rdma::Qp::key_at, ib_query_qp),
    using!(Pd, rdma::Pd::key_at, ib_alloc_mr),
    using!(Pd, rdma::Pd::key_at, ib_create_qp_kernel),
];

/// Reports the call, and returns `Some`, if the object at `key` has been destroyed.
#[inline(always)]
pub(super) fn check(call: &Call<'_>, category: Category, key: usize) -> Option<()> {
    (call.recorder.slot_of(key) == 0).then(|| check_unknown(call, category, key))?
}

/// The same for a key that the ledger is known to lack.
#[cold]
#[inline(never)]
pub(super) fn check_unknown(call: &Call<'_>, category: Category, key: usize) -> Option<()> {
    let (recorder, symbols) = (call.recorder, &call.recorder.symbols);
    let grave = recorder.grave_at(key, category)?;
    let Owner::Module(owner) = recorder.summary_of(grave)?.owner else {
        return None;
    };
    // A provider can make objects of its own that we never see, and one of those may have the address now.
    let client = symbols.outside_core(call.stacked_site());
    let module = symbols.site(client).module;
    (module == owner || recorder.users.has(module, owner)).then(|| {
        let site = recorder.with_stack(client, call.stack());
        recorder
            .checks()
            .wrong_count(grave, Cause::UseAfterDestroy, site, UNKNOWN)
    })
}

/// For a hook that needs nothing else at its function's entry.
#[inline(always)]
pub(super) fn entering(call: &Call<'_>, category: Category, key: usize) -> Option<()> {
    check(call, category, key).is_none().then_some(())
}
