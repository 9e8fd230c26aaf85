// SPDX-License-Identifier: GPL-2.0

//! The data path's functions, which are reached through pointers and so are probed by address.

use super::{
    fprobe::{
        Attachment,
        Probe, //
    },
    module::Module,
    verbs::{
        Cq,
        Device, //
    }, //
};
use crate::{
    bindings,
    engine::Recorder, //
};
use core::sync::atomic::{
    AtomicUsize,
    Ordering::Relaxed, //
};
use kernel::prelude::*;

/// The names that [`super::functions`] gives them.
const OPERATIONS: [&str; 6] = [
    "post_send",
    "post_recv",
    "post_srq_recv",
    "poll_cq",
    "req_notify_cq",
    "comp_handler",
];

/// How many providers, or handlers, can be probed at once.
const EACH: usize = 32;

/// The functions that have been seen in use.
///
/// # Invariants
///
/// An address in row `n` is zero, or starts a function of the type of `OPERATIONS[n]`.
pub(crate) struct Targets([[AtomicUsize; EACH]; OPERATIONS.len()]);

/// One of [`Targets`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Target {
    operation: &'static str,
    address: usize,
}

impl Targets {
    pub(crate) const fn new() -> Self {
        Self([const { [const { AtomicUsize::new(0) }; EACH] }; OPERATIONS.len()])
    }

    /// Returns whether it is new.
    fn add(row: &[AtomicUsize; EACH], address: usize) -> bool {
        address != 0
            && row.iter().all(|it| it.load(Relaxed) != address)
            && row
                .iter()
                .any(|it| it.compare_exchange(0, address, Relaxed, Relaxed).is_ok())
    }

    /// Returns whether any is new.
    pub(crate) fn add_device(&self, device: &Device) -> bool {
        let mut path = core::mem::MaybeUninit::uninit();
        // SAFETY: The device is alive, and the helper fills in all of `path`.
        let path = unsafe {
            bindings::rr_device_data_path(device.as_ptr(), path.as_mut_ptr());
            path.assume_init()
        };
        // INVARIANT: This is the order of `OPERATIONS`.
        let addresses = [
            path.post_send,
            path.post_recv,
            path.post_srq_recv,
            path.poll_cq,
            path.req_notify_cq,
        ];
        let rows = self.0.iter().zip(addresses);
        rows.fold(false, |any, (row, address)| Self::add(row, address) | any)
    }

    /// Returns whether its handler is new.
    pub(crate) fn add_cq(&self, cq: &Cq) -> bool {
        let [.., handlers] = &self.0;
        cq.own_handler().is_some_and(|it| Self::add(handlers, it))
    }

    /// Forgets those in a module that is leaving, or with `None` all of them.
    pub(crate) fn forget(&self, module: Option<&Module>) {
        for place in self.0.iter().flatten() {
            if module.is_none_or(|module| module.contains(place.load(Relaxed))) {
                place.store(0, Relaxed);
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Target> + '_ {
        OPERATIONS
            .into_iter()
            .zip(&self.0)
            .flat_map(|(operation, row)| {
                let addresses = row.iter().map(|it| it.load(Relaxed)).filter(|it| *it != 0);
                addresses.map(move |address| Target { operation, address })
            })
    }
}

impl Target {
    pub(crate) fn operation(&self) -> &'static str {
        self.operation
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    /// Attaches whichever of `probes` is for this operation.
    pub(crate) fn attach(
        &self,
        probes: &[Probe],
        recorder: &'static Recorder,
    ) -> Result<Attachment> {
        let probe = probes
            .iter()
            .find(|it| it.name == self.operation)
            .ok_or(ENOENT)?;
        // SAFETY: By the invariant of `Targets`, the function has the type of that name.
        unsafe { Attachment::by_address(probe, recorder, self.address) }
    }
}
