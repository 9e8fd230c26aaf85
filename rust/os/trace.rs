// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of helpers/trace.h.

use super::{
    bindings,
    platform::Buffer, //
};
use core::{
    fmt,
    sync::atomic::{
        AtomicBool,
        Ordering::Relaxed, //
    }, //
};

/// It is on the stack, perhaps an interrupt's.
const TEXT_MAX: usize = 512;

#[inline(always)]
pub(crate) fn events_wanted() -> bool {
    // SAFETY: It is a static byte, which C writes only with `WRITE_ONCE`.
    unsafe { AtomicBool::from_ptr(&raw mut bindings::rr_tracing_events) }.load(Relaxed)
}

pub(crate) fn messages_wanted() -> bool {
    // SAFETY: It only tests a static key.
    unsafe { bindings::rr_tracing_messages() }
}

pub(crate) enum Point {
    Event,
    Message,
    Finding,
}

/// `kind` is the event, the level or the type.
pub(crate) fn emit(point: Point, category: &str, kind: &str, n: u64, text: fmt::Arguments<'_>) {
    let (mut a, mut b, mut c) = ([0; 16], [0; 24], [0; TEXT_MAX]);
    let category = Buffer::format(&mut a, format_args!("{category}"));
    let kind = Buffer::format(&mut b, format_args!("{kind}"));
    let text = Buffer::format(&mut c, text);
    let [category, kind, text] = [&category, &kind, &text].map(Buffer::as_c_str);
    let trace = match point {
        Point::Event => bindings::rr_trace_event,
        Point::Message => bindings::rr_trace_message,
        Point::Finding => bindings::rr_trace_finding,
    };
    // SAFETY: All three are C strings that outlive the call.
    unsafe { trace(category, kind, n, text) };
}

#[inline(always)]
pub(crate) fn births_wanted() -> bool {
    // SAFETY: It only tests a static key.
    unsafe { bindings::rr_tracing_births() }
}

/// The fields of the tracepoint `reftrace_birth`, but for the category.
pub(crate) struct Birth {
    pub(crate) serial: u64,
    /// The object's place in the ledger.
    pub(crate) slot: u32,
    pub(crate) pid: u32,
    pub(crate) pinned: u64,
    pub(crate) tenant: u32,
    pub(crate) runs: u64,
    pub(crate) is_burst: bool,
}

pub(crate) fn birth(category: &str, birth: &Birth) {
    let mut fields = bindings::rr_birth {
        serial: birth.serial,
        pinned: birth.pinned,
        runs: birth.runs,
        slot: birth.slot,
        pid: birth.pid,
        tenant: birth.tenant,
        is_burst: birth.is_burst,
        category: [0; 12],
    };
    let [room @ .., _nul] = &mut fields.category;
    room.iter_mut()
        .zip(category.bytes())
        .for_each(|(to, from)| *to = from);
    // SAFETY: It only copies the fields.
    unsafe { bindings::rr_trace_birth(&fields) };
}

pub(crate) fn reclaims_wanted() -> bool {
    // SAFETY: It only tests a static key.
    unsafe { bindings::rr_tracing_reclaims() }
}

pub(crate) fn reclaim(serial: u64, text: fmt::Arguments<'_>) {
    let mut bytes = [0; TEXT_MAX];
    let text = Buffer::format(&mut bytes, text);
    // SAFETY: It is a C string that outlives the call.
    unsafe { bindings::rr_trace_reclaim(serial, text.as_c_str()) };
}

/// The name and the id of each tracepoint that the tool listens to, if this kernel has them, and
/// where our fields start in its records.
pub(crate) fn agent_points() -> impl Iterator<Item = (&'static str, u32, u32)> {
    let mut it = bindings::rr_agent_points {
        birth: 0,
        reclaim: 0,
        offset: 0,
    };
    // SAFETY: It only fills that in.
    unsafe { bindings::rr_agent_points(&mut it) };
    let points = [
        ("reftrace_birth", it.birth, it.offset),
        ("reftrace_reclaim", it.reclaim, it.offset),
    ];
    points.into_iter().filter(|it| it.1 != 0)
}
