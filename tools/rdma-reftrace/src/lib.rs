// SPDX-License-Identifier: GPL-2.0

//! Reads what the rdma_reftrace kernel module has recorded, live or from a snapshot.
//!
//! A [`format::snapshot::Capture`] holds the text of the debugfs files, wherever it came from, and
//! every command works on one. That is why a snapshot gives the same answers as the kernel did.

mod agent;
mod args;
pub mod blind;
mod commands;
mod debuginfo;
mod evidence;
mod filter;
pub mod follow;
pub mod format;
pub mod growth;
pub mod ledger;
pub mod name;
mod output;
pub mod pinned;
pub mod ports;
mod redact;
mod source;
pub mod tree;

pub use commands::main;
