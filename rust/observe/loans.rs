// SPDX-License-Identifier: GPL-2.0

//! MRs on loan from a QP's pool.

use super::{
    Call,
    Hook, //
};
use crate::{
    engine::{
        symbols::SiteId,
        Category, //
    },
    rdma::{
        functions::*,
        Mr,
        Qp, //
    }, //
};

pub(super) const HOOKS: &[Hook] = &[
    Hook::required(&[Category::Mr], ib_mr_pool_get.on_return(lent)),
    Hook::required(&[Category::Mr], ib_mr_pool_put.on_entry(returned)),
];

#[inline(always)]
fn lent(call: &Call<'_>, (): (), mr: &Mr) -> Option<()> {
    let site = call.reference_site(Category::Mr)?;
    if !call.recorder.lend(mr.key(), site) {
        call.lose_event(Category::Mr);
    }
    Some(())
}

#[inline(always)]
fn returned(call: &Call<'_>, (_, (), mr): (&Qp, (), &Mr)) -> Option<()> {
    let (borrower, is_first) = call.recorder.end_loan(mr.key())?;
    is_first.then(|| note_balanced(call, borrower))
}

#[cold]
#[inline(never)]
fn note_balanced(call: &Call<'_>, borrower: SiteId) {
    let symbols = &call.recorder.symbols;
    let stack = symbols.site(borrower).stack;
    if !symbols.is_noted(stack) {
        symbols.note_balanced(borrower, stack, &symbols.path(call.site(), call.stack()));
    }
}
