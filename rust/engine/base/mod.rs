// SPDX-License-Identifier: GPL-2.0

//! What the rest of the engine is made of: storage, locks, symbols, categories and events.

pub(crate) mod cgroup;
pub(crate) mod coverage;
pub(super) mod drops;
pub(crate) mod event;
pub(super) mod level;
pub(super) mod lock;
pub(crate) mod scan;
pub(super) mod shares;
pub(super) mod storage;
pub(crate) mod symbols;
pub(crate) mod text;
pub(crate) mod unwind;

pub(super) use crate::shared::{
    kinds,
    mask,
    named, //
};

pub(super) fn total(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(0, usize::saturating_add)
}
