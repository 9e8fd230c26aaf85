// SPDX-License-Identifier: GPL-2.0

//! Memory that is allocated where sleeping is allowed, and used where it is not.
//!
//! Nothing here moves or is freed while the recorder lives.

mod arena;
mod array;
mod blocks;
mod boxed;
mod table;
mod wheel;

pub(super) use arena::Arena;
pub(crate) use array::Array;
pub(super) use blocks::{
    Block,
    Blocks, //
};
pub(crate) use boxed::Boxed;
pub(super) use table::{
    Link,
    Stock,
    Table, //
};
pub(super) use wheel::Wheel;

/// The platform's allocator refused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoMemory;
