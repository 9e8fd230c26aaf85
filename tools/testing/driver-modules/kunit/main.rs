// SPDX-License-Identifier: GPL-2.0

//! KUnit suites for the C and Rust driver APIs. They assert the text of the debugfs files.
//!
//! They need the default `debug_mask`, and an RDMA device on the interface `d0`.

use kernel::prelude::*;

mod c_core;
mod c_counts;
mod c_findings;
mod report;
mod rust_api;
mod subject;

module! {
    type: Suites,
    name: "reftrace_driver_kunit",
    description: "KUnit suites for the rdma_reftrace driver APIs",
    license: "GPL",
}

struct Suites;

impl kernel::Module for Suites {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}
