// SPDX-License-Identifier: GPL-2.0

//! A flight recorder for references on RDMA objects.
//!
//! This is the crate's root where it is built against the `kernel` crate; freestanding.rs is the
//! other. Documentation/design.rst shows the layers, the way an event takes, and the lock order.

// A panic is `BUG()`, and we run in other people's interrupt handlers.
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unreachable,
    clippy::unwrap_used
)]

mod api;
mod engine;
#[cfg(CONFIG_KUNIT = "y")]
mod kunit;
mod module;
mod observe;
mod os;
mod rdma;
mod report;
mod shared;

use kernel::prelude::*;

module! {
    type: Reftrace,
    name: "rdma_reftrace",
    description: "Flight recorder for references on RDMA objects",
    license: "GPL",
}

struct Reftrace {
    _running: module::Running,
}

impl kernel::Module for Reftrace {
    fn init(_: &'static ThisModule) -> Result<Self> {
        // SAFETY: The kernel calls this once, and drops the result when the module exits.
        match unsafe { module::Running::start() } {
            Ok(running) => Ok(Self { _running: running }),
            Err(error) => Err(Error::from_errno(error.to_errno())),
        }
    }
}
