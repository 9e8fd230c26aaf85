// SPDX-License-Identifier: GPL-2.0

//! The space in which a finding is put together. It is allocated at load, since a finding can be
//! made where nothing can be allocated, or while a hang blocks reclaim.

use super::{
    blame::Worksheet,
    evidence::LEVELS,
    finding::Finding,
    groups::Groups, //
};
use crate::{
    engine::base::{
        lock::Lock,
        total, //
    },
    os::platform::{
        Array,
        Boxed,
        LockClass,
        NoMemory, //
    }, //
};

/// Each CPU can be making a finding in a probe. These are for interrupts and preempted tasks.
const EXTRA: usize = 4;

/// A draft is about 75 KiB, so a host with more CPUs than this gets no more of them.
const CPUS_MAX: u32 = 128;

pub(super) struct Draft {
    pub(super) finding: Finding,
    pub(super) worksheet: Worksheet,
    /// One for each depth of holder.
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
        total([
            size_of::<Self>(),
            self.finding.list_bytes(),
            self.worksheet.bytes(),
            self.groups.bytes(),
        ])
    }
}

pub(super) struct Drafts {
    free: Lock<Array<Option<Boxed<Draft>>>>,
    bytes: usize,
}

impl Drafts {
    pub(super) fn new(cpus: u32) -> Result<Self, NoMemory> {
        let len = EXTRA.saturating_add(cpus.min(CPUS_MAX) as usize);
        let free = Array::try_new(len, |_| Boxed::new(Draft::new).map(Some))?;
        Ok(Self {
            bytes: total(
                free.iter()
                    .flatten()
                    .map(|it| it.bytes())
                    .chain([free.bytes()]),
            ),
            free: Lock::new(LockClass::Leaf, free),
        })
    }

    /// Lends a draft to `f`, with no lock held. Returns `None` if all are in use.
    pub(super) fn lend<R>(&self, f: impl FnOnce(&mut Draft) -> R) -> Option<R> {
        let take = |(index, it): (usize, &mut Option<_>)| Some((index, it.take()?));
        let (index, mut draft) = self.free.lock().iter_mut().enumerate().find_map(take)?;
        let result = f(&mut draft);
        *self.free.lock().get_mut(index)? = Some(draft);
        Some(result)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}
