// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of helpers/trace.h.

use super::buffer::Buffer;
use crate::{
    bindings,
    engine::Category, //
};
use core::fmt;
use kernel::{
    bindings::tracepoint,
    jump_label::static_branch_unlikely,
    prelude::*, //
};

/// It is on the stack, perhaps an interrupt's.
const TEXT_MAX: usize = 512;

#[allow(
    improper_ctypes,
    reason = "without lockdep, a lock class key is an empty structure"
)]
extern "C" {
    static __tracepoint_reftrace_event: tracepoint;
    static __tracepoint_reftrace_message: tracepoint;
}

#[inline(always)]
pub(crate) fn events_wanted() -> bool {
    // SAFETY: A tracepoint's `key` is a static key.
    unsafe { static_branch_unlikely!(__tracepoint_reftrace_event, tracepoint, key) }
}

#[inline(always)]
pub(crate) fn messages_wanted() -> bool {
    // SAFETY: A tracepoint's `key` is a static key.
    unsafe { static_branch_unlikely!(__tracepoint_reftrace_message, tracepoint, key) }
}

pub(crate) enum Point {
    Event,
    Message,
    Finding,
}

/// `kind` is the event, the level or the type.
pub(crate) fn emit(point: Point, category: Category, kind: &str, n: u64, text: fmt::Arguments<'_>) {
    let (mut a, mut b, mut c) = ([0; 16], [0; 24], [0; TEXT_MAX]);
    let category = Buffer::format(&mut a, format_args!("{}", category.name()));
    let kind = Buffer::format(&mut b, format_args!("{kind}"));
    let text = Buffer::format(&mut c, text);
    let [category, kind, text] = [&category, &kind, &text].map(|it| it.c_str().as_char_ptr());
    let trace = match point {
        Point::Event => bindings::rr_trace_event,
        Point::Message => bindings::rr_trace_message,
        Point::Finding => bindings::rr_trace_finding,
    };
    // SAFETY: All three are C strings that outlive the call.
    unsafe { trace(category, kind, n, text) };
}
