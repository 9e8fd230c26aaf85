// SPDX-License-Identifier: GPL-2.0

//! Read-only views of the RDMA stack's objects, and the signatures of the functions that we hook.
//!
//! A reference to a view means that the object is alive. Others may be changing it, so fields are
//! read one at a time, as `READ_ONCE` does. A `key` is the address by which the ledger knows an
//! object: that of its count, if it has one that drivers can reach.

#[macro_use]
mod view;

mod cm;
mod command;
pub(crate) mod data_path;
mod device;
pub(crate) mod events;
pub(crate) mod functions;
mod gid;
mod layout;
pub(crate) mod library;
mod mad;
pub(crate) mod metrics;
mod objects;
pub(crate) mod open_files;
mod providers;
mod resource;
mod rxe;
mod vendor;
mod work_request;

pub(crate) use self::{
    cm::*,
    command::*,
    device::*,
    gid::*,
    layout::{
        prototype_differs,
        Private, //
    },
    mad::*,
    objects::*,
    providers::*,
    resource::*,
    rxe::*,
    vendor::*,
    work_request::*, //
};
