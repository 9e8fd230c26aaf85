// SPDX-License-Identifier: GPL-2.0

//! Moves hot functions between their thunks and the kernel's probes, so that each call is seen once.
//!
//! A live patch needs the same claim on a function as a thunk does, and nothing tells us beforehand
//! which functions it will patch. So all thunks step aside while it loads, and afterwards take back
//! the functions that are still free. Either move has three steps:
//!
//! 1. The new means is put in place beside the old one, switched off.
//! 2. One is switched on and the other off, while all CPUs are stopped. Ftrace runs a function's tracers
//!    with preemption off, so no call can be between the two.
//! 3. The old means stays until the calls that it saw begin have returned, as their handlers must run.

use super::{
    attachment::{
        Attachment,
        Way, //
    },
    means::{
        with_cpus_stopped,
        Thunk,
        Thunks, //
    }, //
};
use crate::os::cpu;

/// Attachments that can be gone through several times.
pub(crate) trait Attachments<X: 'static>: Send {
    fn each(&mut self) -> impl Iterator<Item = &mut Attachment<X>>;
}

/// Gives their thunks to the hot functions that can be claimed. Call [`Attachment::settle`] afterwards.
pub(crate) fn take_functions<X: Sync + 'static>(
    thunks: &mut Thunks,
    all: &mut impl Attachments<X>,
) {
    for attachment in all.each() {
        attachment.reserve_thunk(thunks);
    }
    let wanted = all.each().filter_map(|attachment| attachment.idle_thunk());
    thunks.claim(wanted);
    let mut any_has_probe = false;
    for attachment in all.each() {
        if attachment.idle_thunk().is_some_and(Thunk::has_claim) {
            attachment.next = Way::Thunk;
            any_has_probe |= attachment.way == Way::Probe;
        }
    }
    switch(all, any_has_probe);
}

/// Leaves every function free for a live patch. Call [`Attachment::settle`] afterwards.
pub(crate) fn yield_functions<X: Sync + 'static>(
    thunks: &mut Thunks,
    all: &mut impl Attachments<X>,
) {
    let mut any = false;
    for attachment in all.each().filter(|attachment| attachment.way == Way::Thunk) {
        attachment.next = match attachment.attach_probe(true) {
            Ok(()) => Way::Probe,
            Err(error) => Way::Lost(error),
        };
        any = true;
    }
    switch(all, any);
    thunks.unclaim();
}

fn switch<X: Sync + 'static>(all: &mut impl Attachments<X>, is_handover: bool) {
    let mut work = || all.each().for_each(Attachment::switch);
    if is_handover {
        // A task may have been preempted in ftrace while the function had only one tracer.
        cpu::wait_for_tasks();
        with_cpus_stopped(&mut work);
    } else {
        work();
    }
}
