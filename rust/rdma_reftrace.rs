// SPDX-License-Identifier: GPL-2.0

//! A flight recorder for references on RDMA objects.
//!
//! Documentation/design.rst shows the layout, the way an event takes, and the lock order.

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
mod bindings;
mod control;
mod engine;
#[cfg(CONFIG_KUNIT = "y")]
mod kunit;
mod observe;
mod report;
mod settings;
mod state;
mod sys;

use kernel::prelude::*;
use state::state;
use sys::os::Os;

module! {
    type: Reftrace,
    name: "rdma_reftrace",
    description: "Flight recorder for references on RDMA objects",
    license: "GPL",
}

/// Fields are dropped from the first to the last, and each needs those below it.
struct Reftrace {
    _files: report::Files,
    _recording: control::Recording,
    _modules: sys::module::Watch,
    _workers: sys::work::Workers,
    _state: state::Installed,
}

impl kernel::Module for Reftrace {
    fn init(module: &'static ThisModule) -> Result<Self> {
        // SAFETY: This runs once. The order of the fields, and of these variables on failure, stops
        // every callback before the state goes; drivers that call us pin the module.
        let state = unsafe { state::install(sys::params::locked(settings::config)?) }?;
        let workers = sys::work::Workers::start();
        let modules = sys::module::Watch::start()?;
        let recording = control::Recording::start()?;
        Ok(Self {
            _files: report::Files::create(module)?,
            _recording: recording,
            _modules: modules,
            _workers: workers,
            _state: state,
        })
    }
}
