// SPDX-License-Identifier: GPL-2.0

//! Notices when probes do not fire. A fault within ftrace silences them all, as
//! `sysctl kernel.ftrace_enabled=0` does before 7.3, and so does disarming kprobes. None tells us.

use super::{
    Call,
    Hook,
    Observer,
    PROBED, //
};
use crate::rdma::{
    self,
    functions::{
        ib_event_msg,
        ib_wc_status_msg,
        mult_to_ib_rate, //
    }, //
};
use core::sync::atomic::Ordering::Relaxed;

const ENTRY: u8 = 1;
const RETURN: u8 = 2;
const HOT_RETURN: u8 = 4;

/// Each is hooked by another means.
pub(super) const HOOKS: &[Hook] = &[
    Hook::required(&[], ib_wc_status_msg.on_entry(|call, ()| note(call, ENTRY))).serving(PROBED),
    Hook::required(
        &[],
        ib_event_msg.on_return(|call, (), ()| note(call, RETURN)),
    )
    .serving(PROBED),
    Hook::required(
        &[],
        mult_to_ib_rate.on_return(|call, (), ()| note(call, HOT_RETURN)),
    )
    .serving(PROBED),
];

fn note(call: &Call<'_>, probe: u8) -> Option<()> {
    call.fired.fetch_or(probe, Relaxed);
    Some(())
}

/// Calls harmless functions of the core, and returns whether their probes fired.
pub(super) fn probes_fire(observer: &Observer) -> bool {
    observer.fired.store(0, Relaxed);
    rdma::call_harmless_functions();
    observer.fired.load(Relaxed) == ENTRY | RETURN | HOT_RETURN
}
