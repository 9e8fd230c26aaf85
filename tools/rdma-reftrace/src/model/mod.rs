// SPDX-License-Identifier: GPL-2.0

//! The things that the module's lines describe, as types.

pub mod job;
pub mod ledger;
pub mod name;
pub mod ports;
