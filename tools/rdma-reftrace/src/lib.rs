// SPDX-License-Identifier: GPL-2.0

//! Reads what the rdma_reftrace kernel module has recorded, live or from a snapshot.
//!
//! A [`format::snapshot::Capture`] holds the text of the debugfs files, wherever it came from, and
//! every command works on one. That is why a snapshot gives the same answers as the kernel did.

mod agent;
pub mod analysis;
mod commands;
pub mod format;
pub mod model;
mod render;
#[allow(dead_code, reason = "some of it serves only the module")]
#[path = "../../../rust/shared/mod.rs"]
mod shared;
mod source;
mod symbols;

pub use commands::main;
