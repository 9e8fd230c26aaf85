// SPDX-License-Identifier: GPL-2.0

//! Tracked references, messages and counters for RDMA drivers written in Rust.
//!
//! This crate is linked into the driver's own module by `include/reftrace.mk`, and reports to the
//! `rdma_reftrace` module. With `REFTRACE_DISABLE=1` the same API remains and reports nothing.
//!
//! Every reference is recorded with the file and line that took it. [`Drop`] cannot know its
//! caller, so a drop is recorded at the line of its get; [`Arc`], [`DeviceRef`], [`Gid`] and
//! [`InFlightGuard`] have a `release` that records its own line.

mod abi;
mod arc;
mod client;
mod counter;
mod device;
mod gid;
mod glue;
mod in_flight;
mod message;
mod object;
mod record;
mod resource;

pub use self::{
    arc::Arc,
    client::{
        Client,
        Registration, //
    },
    counter::{
        Counter,
        Group, //
    },
    device::{
        Device,
        DeviceRef, //
    },
    gid::Gid,
    in_flight::{
        InFlight,
        InFlightGuard, //
    },
    message::Category,
    object::{
        link,
        unlink,
        Key,
        Tracked, //
    },
    resource::{
        Cq,
        Pd,
        PollContext, //
    },
};

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::message::{
        emit,
        wanted,
        Level, //
    };
}

/// False with `REFTRACE_DISABLE=1`. Every use of [`abi`] is behind it.
const BUILT: bool = cfg!(not(reftrace_disable));
