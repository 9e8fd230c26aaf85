// SPDX-License-Identifier: GPL-2.0

//! The made-up stack that a test's thread is running on, and the unwinder that knows it.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
};

/// Made-up stacks end at a multiple of this. It is small, so that many paths cross one.
pub const UNIT: usize = 256;

#[derive(Default)]
pub struct Running {
    pub bounds: std::ops::Range<usize>,
    /// The true return addresses that a tracer has replaced, by the stack pointer above each.
    pub replaced: BTreeMap<usize, usize>,
    /// What the unwinder would find.
    pub addresses: Vec<usize>,
}

thread_local! {
    pub static RUNNING: RefCell<Running> = RefCell::default();
    /// How many times the unwinder has been asked about one frame, and about a whole stack.
    pub static STEPS: Cell<usize> = const { Cell::new(0) };
    pub static UNWINDS: Cell<usize> = const { Cell::new(0) };
}
