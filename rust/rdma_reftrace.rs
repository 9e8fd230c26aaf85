// SPDX-License-Identifier: GPL-2.0

//! A flight recorder for references on RDMA objects.

use kernel::prelude::*;

module! {
    type: Reftrace,
    name: "rdma_reftrace",
    description: "Flight recorder for references on RDMA objects",
    license: "GPL",
}

struct Reftrace;

impl kernel::Module for Reftrace {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}
