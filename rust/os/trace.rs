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
