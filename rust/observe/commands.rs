// SPDX-License-Identifier: GPL-2.0

//! The commands of processes that fail. Only the return of a command's handler has its error.

use super::{
    device,
    notes::Note,
    regions,
    Call,
    Hook, //
};
use crate::{
    engine::{
        event::{
            Notice,
            Op, //
        },
        symbols::Name,
        Category::{
            self,
            *, //
        }, //
    },
    rdma::{
        events::attempt,
        functions::*,
        Command, //
    }, //
};

const FAILURES: &str = "failures";

macro_rules! creating {
    ($category:ident, $function:ident) => {
        Hook::detail(
            &[$category],
            FAILURES,
            $function.on_return(|call, (it,), status| {
                failed(call, $category, attempt::CREATE, it, status)
            }),
        )
    };
}

macro_rules! registering {
    ($adds:expr, $note:ident, $function:ident) => {
        Hook::detail(
            &[Mr],
            $adds,
            $function.around(|call, ()| begin(call, Note::$note), registered),
        )
    };
}

pub(super) const HOOKS: &[Hook] = &[
    creating!(Pd, ib_uverbs_alloc_pd),
    creating!(Mw, ib_uverbs_alloc_mw),
    creating!(Ah, ib_uverbs_create_ah),
    creating!(Xrcd, ib_uverbs_open_xrcd),
    creating!(Cq, ib_uverbs_create_cq),
    creating!(Cq, ib_uverbs_ex_create_cq),
    creating!(Cq, ib_uverbs_handler_UVERBS_METHOD_CQ_CREATE),
    creating!(Qp, ib_uverbs_create_qp),
    creating!(Qp, ib_uverbs_ex_create_qp),
    creating!(Qp, ib_uverbs_handler_UVERBS_METHOD_QP_CREATE),
    creating!(Srq, ib_uverbs_create_srq),
    creating!(Srq, ib_uverbs_create_xsrq),
    creating!(Srq, ib_uverbs_handler_UVERBS_METHOD_SRQ_CREATE),
    creating!(Wq, ib_uverbs_ex_create_wq),
    creating!(Wq, ib_uverbs_handler_UVERBS_METHOD_WQ_CREATE),
    registering!(regions::SIZES, Blank, ib_uverbs_reg_mr),
    registering!(
        FAILURES,
        DeviceMemory,
        ib_uverbs_handler_UVERBS_METHOD_DM_MR_REG
    ),
    // A kernel that lacks one of these two has no such command.
    registering!("nothing", Blank, ib_uverbs_handler_UVERBS_METHOD_REG_MR),
    registering!(
        "nothing",
        DeviceMemory,
        ib_uverbs_handler_UVERBS_METHOD_REG_DMABUF_MR
    ),
    Hook::detail(
        &[Mr],
        regions::SIZES,
        ib_uverbs_rereg_mr.around(reregistering, reregistered),
    ),
    Hook::detail(&[Qp], FAILURES, ib_uverbs_modify_qp.on_return(modified)),
    Hook::detail(&[Qp], FAILURES, ib_uverbs_ex_modify_qp.on_return(modified)),
    Hook::detail(
        &[Srq],
        FAILURES,
        ib_uverbs_modify_srq
            .on_return(|call, (it,), status| failed(call, Srq, attempt::MODIFY, it, status)),
    ),
];

#[inline(always)]
fn begin(call: &Call<'_>, note: Note) -> Option<()> {
    call.open_note(note);
    Some(())
}

pub(super) fn failure(kind: u8, status: i32) -> Notice {
    let number = status.wrapping_neg();
    Notice { kind, number }
}

#[inline(always)]
fn failed(
    call: &Call<'_>,
    category: Category,
    kind: u8,
    command: &Command,
    status: i32,
) -> Option<()> {
    (status < 0).then(|| record(call, category, failure(kind, status), command))
}

#[cold]
#[inline(never)]
fn record(call: &Call<'_>, category: Category, failure: Notice, command: &Command) {
    let dev = command
        .device()
        .map_or(Name::NONE, |it| device::name(call, it));
    call.recorder
        .fail(category, dev, call.callers_tenant(), failure, call.site());
}

#[inline(always)]
fn registered(call: &Call<'_>, (): (), (command,): (&Command,), status: i32) -> Option<()> {
    call.notes.close();
    failed(call, Mr, attempt::CREATE, command, status)
}

fn reregistering(call: &Call<'_>, (): ()) -> Option<()> {
    call.open_note(Note::Blank);
    call.notes.swap_changed(None);
    Some(())
}

fn reregistered(call: &Call<'_>, (): (), (command,): (&Command,), status: i32) -> Option<()> {
    let seen = call.notes.swap_changed(None);
    let note = call.notes.close();
    if status == 0 {
        regions::reregistered(call, command, note, seen);
    }
    failed(call, Mr, attempt::MODIFY, command, status)
}

/// Uverbs refuses some modifications by itself. Of the rest, the note says which QP they were for.
#[inline(always)]
fn modified(call: &Call<'_>, (command,): (&Command,), status: i32) -> Option<()> {
    (status < 0).then(|| not_modified(call, command, status))?
}

#[cold]
#[inline(never)]
fn not_modified(call: &Call<'_>, command: &Command, status: i32) -> Option<()> {
    match call.notes.close() {
        Note::Refused { key, attempt }
            if call
                .recorder
                .notify(key, Op::Fail, failure(attempt, status), call.site()) =>
        {
            Some(())
        }
        _ => failed(call, Qp, attempt::MODIFY, command, status),
    }
}
