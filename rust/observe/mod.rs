// SPDX-License-Identifier: GPL-2.0

//! Probes on the unmodified RDMA stack: which functions are hooked, and the event that each makes.

mod canary;
mod cm;
mod device;
mod gid;
pub(crate) mod hooks;
mod netdev;
mod restrack;
mod rxe;
pub(crate) mod sites;
pub(crate) mod traffic;
mod untracked;
mod uses;
mod verb;
mod waits;

use crate::{
    engine::{
        Category,
        Mask,
        Recorder, //
    },
    sys::{
        fprobe::Probe,
        verbs::for_each_device, //
    }, //
};
use core::sync::atomic::{
    AtomicU32,
    Ordering::Relaxed, //
};
use kernel::prelude::*;

pub(crate) use device::{
    take_renames,
    Stack, //
};

/// Every category that probes can see.
pub(crate) const PROBED: Mask = Mask::ALL.without(Mask::of(&[Category::Driver]));

/// A probe, and what it is for.
pub(crate) struct Hook {
    pub(crate) probe: Probe,
    /// It is attached while any of these is wanted.
    pub(crate) serves: Mask,
    /// What is lost on a kernel that lacks it. `None` if that is the categories themselves.
    pub(crate) adds: Option<&'static str>,
}

impl Hook {
    /// Without it, its categories would give wrong answers, so they are switched off.
    const fn required(serves: &[Category], probe: Probe) -> Self {
        Self {
            probe,
            serves: Mask::of(serves),
            adds: None,
        }
    }

    const fn optional(serves: &[Category], adds: &'static str, probe: Probe) -> Self {
        Self {
            probe,
            serves: Mask::of(serves),
            adds: Some(adds),
        }
    }

    const fn serving(self, serves: Mask) -> Self {
        Self { serves, ..self }
    }
}

static FAMILIES: [&[Hook]; 11] = [
    canary::HOOKS,
    device::HOOKS,
    netdev::HOOKS,
    gid::HOOKS,
    restrack::HOOKS,
    uses::HOOKS,
    untracked::HOOKS,
    cm::HOOKS,
    rxe::HOOKS,
    waits::HOOKS,
    traffic::HOOKS,
];

pub(crate) fn all_hooks() -> impl Iterator<Item = &'static Hook> + Clone {
    FAMILIES.iter().copied().flatten()
}

/// The categories whose objects probes put in the ledger. One hook can serve several.
static FOLLOWED: AtomicU32 = AtomicU32::new(0);

pub(crate) fn followed() -> Mask {
    Mask::from_bits(FOLLOWED.load(Relaxed))
}

/// Adds the objects that are there already. May sleep, and takes the core's device lock.
pub(crate) fn catch_up(recorder: &Recorder) -> Result {
    for_each_device(&mut |it| {
        device::find(recorder, it);
        it.for_each_gid(&mut |entry| gid::find(recorder, entry));
        restrack::find_all(recorder, it);
    })
}
