// SPDX-License-Identifier: GPL-2.0

//! The space in which a finding is put together.
//!
//! Drafts are allocated at load. A finding can be made in a hook, which cannot allocate, or while a
//! hung device keeps the kernel from reclaiming memory.

use super::{
    evidence::LEVELS,
    groups::Groups,
    prelude::*, //
};

/// There is one draft for each CPU, and this many more for interrupts and preempted tasks.
const EXTRA: usize = 4;

/// A draft is tens of KiB, so CPUs beyond this number add no drafts.
const CPUS_MAX: u32 = 128;

pub(super) struct Draft {
    pub(super) finding: Finding,
    pub(super) worksheet: Worksheet,
    /// The children that are being listed, at each depth of the tree of holders.
    pub(super) groups: Array<Groups>,
}

impl Draft {
    fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            finding: Finding::new()?,
            worksheet: Worksheet::new()?,
            groups: Array::new(LEVELS, Groups::default)?,
        })
    }

    fn bytes(&self) -> usize {
        let (lists, worksheet) = (self.finding.list_bytes(), self.worksheet.bytes());
        total([size_of::<Self>(), lists, worksheet, self.groups.bytes()])
    }
}

pub(super) struct Drafts {
    free: Lock<Array<Option<Boxed<Draft>>>>,
    pub(super) bytes: usize,
}

impl Drafts {
    pub(super) fn new(cpus: u32) -> Result<Self, NoMemory> {
        let len = EXTRA.saturating_add(cpus.min(CPUS_MAX) as usize);
        let free = Array::try_new(len, |_| Boxed::new(Draft::new).map(Some))?;
        let drafts = free.iter().flatten().map(|draft| draft.bytes());
        Ok(Self {
            bytes: total(drafts.chain([free.bytes()])),
            free: Lock::new(LockClass::Leaf, free),
        })
    }

    /// Lends a draft to `work`, with no lock held. Returns `None` if all drafts are in use.
    pub(super) fn lend<R>(&self, work: impl FnOnce(&mut Draft) -> R) -> Option<R> {
        let take = |(index, place): (usize, &mut Option<_>)| Some((index, place.take()?));
        let (index, mut draft) = self.free.lock().iter_mut().enumerate().find_map(take)?;
        let result = work(&mut draft);
        *self.free.lock().get_mut(index)? = Some(draft);
        Some(result)
    }
}
