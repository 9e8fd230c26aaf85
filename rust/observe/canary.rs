// SPDX-License-Identifier: GPL-2.0

//! Notices when probes do not fire. A fault within ftrace silences them all, as
//! `sysctl kernel.ftrace_enabled=0` does before 7.3, and neither tells us.

use super::{
    Hook,
    PROBED, //
};
use crate::sys::{
    functions::ib_wc_status_msg,
    verbs, //
};
use core::sync::atomic::{
    AtomicBool,
    Ordering::Relaxed, //
};

static HEARD: AtomicBool = AtomicBool::new(false);

pub(super) const HOOKS: &[Hook] = &[Hook::required(
    &[],
    ib_wc_status_msg.on_entry(|_, ()| {
        HEARD.store(true, Relaxed);
        None
    }),
)
.serving(PROBED)];

/// Calls a harmless function of the core, and returns whether its probe fired.
pub(super) fn sings() -> bool {
    HEARD.store(false, Relaxed);
    verbs::describe_success();
    HEARD.load(Relaxed)
}
