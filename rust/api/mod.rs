// SPDX-License-Identifier: GPL-2.0

//! Turns drivers' calls into events. include/rdma/reftrace_abi.h says what each call is for.

pub(crate) mod counters;
pub(crate) mod counts;
pub(crate) mod messages;
