// SPDX-License-Identifier: GPL-2.0

//! What the module and the tool both have to know. Both compile these files.
//!
//! They use only `core`, and allocate nothing.

pub(crate) mod cgroup;
pub(crate) mod fields;
pub(crate) mod finding;
pub(crate) mod kinds;
pub(crate) mod mask;
pub(crate) mod named;
pub(crate) mod sentence;
