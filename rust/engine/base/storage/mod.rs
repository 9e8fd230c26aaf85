// SPDX-License-Identifier: GPL-2.0

//! Memory that is allocated where sleeping is allowed, and used where it is not.
//!
//! Nothing here moves or is freed while the recorder lives.

mod blocks;
mod cache;
mod masked_array;
mod table;

pub(crate) use blocks::{
    Block,
    Blocks, //
};
pub(crate) use cache::Cache;
pub(crate) use masked_array::MaskedArray;
pub(crate) use table::{
    FreeList,
    Link,
    Shortcut,
    Table, //
};
