// SPDX-License-Identifier: GPL-2.0

//! What each CPU remembers of its recent gets and puts.

use super::Config;
use crate::os::platform::NoMemory;

pub(super) struct Memos;

impl Memos {
    pub(super) fn new(_: &Config) -> Result<Self, NoMemory> {
        Ok(Self)
    }

    pub(super) fn bytes(&self) -> usize {
        0
    }
}
