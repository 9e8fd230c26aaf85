// SPDX-License-Identifier: GPL-2.0

//! Calls whose return we cannot wait for, because too many others are asleep in the same function.
//!
//! That happens to a kretprobe when a job of 300 ranks ends on a slow adapter. We still see each call
//! begin, so the damage stays with that call. A hook does at the entry what it can, and says here what
//! was lost with the return.

use super::Call;
use crate::engine::{
    runs::Total,
    Category,
    Mask,
    Reason,
    Scope, //
};

fn count(call: &Call<'_>, mask: Mask) {
    let drops = &call.recorder.coverage.drops;
    drops.add(Scope::Tenant, mask, Reason::MissedCall, 1);
}

/// Only a wait or a detail is lost. The calls ahead of this one are watched, and would show a hang.
pub(super) fn harmless(call: &Call<'_>) {
    count(call, Mask::NONE);
}

/// A birth, a refusal or a reclaim of the calling process's may be lost.
pub(super) fn of_caller(call: &Call<'_>, category: Category) {
    count(call, category.into());
    if let Some(runs) = call.callers_runs() {
        call.recorder.runs.count(runs, Total::Missed);
    }
}

/// An edge to a GID entry is lost, so the core may seem to hold that entry for no reason.
pub(super) fn gid_edge(call: &Call<'_>) {
    let coverage = &call.recorder.coverage;
    coverage.missed(Scope::Kernel, Category::Gid.into(), Reason::MissedCall, 1);
}
