// SPDX-License-Identifier: GPL-2.0

//! Answers that are worked out from a capture, such as what holds an object and what has grown.

pub mod blind;
pub mod filter;
pub mod follow;
pub mod growth;
pub mod health;
pub mod pinned;
pub mod redact;
pub mod tree;
