// SPDX-License-Identifier: GPL-2.0

//! Counters for the stock stack, by device and owning module.

use super::graph::Graph;
use crate::{
    engine::base::{
        kinds::Category,
        mask::Mask,
        symbols::Name, //
    },
    os::platform::{
        Array,
        NoMemory, //
    }, //
};
use core::sync::atomic::{
    AtomicU32,
    AtomicU64,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    }, //
};

pub(crate) const ACCOUNTS: usize = 1024;

/// They change under the graph lock.
#[derive(Default)]
pub(crate) struct ObjectCounts {
    created: AtomicU64,
    destroyed: AtomicU64,
    live: AtomicU32,
    peak: AtomicU32,
}

impl ObjectCounts {
    pub(crate) fn values(&self) -> [(&'static str, u64); 4] {
        [
            ("created", self.created.load(Relaxed)),
            ("destroyed", self.destroyed.load(Relaxed)),
            ("live", self.live.load(Relaxed).into()),
            ("peak", self.peak.load(Relaxed).into()),
        ]
    }

    pub(super) fn arrive(&self, _graph: &mut Graph, created: bool) {
        self.created.fetch_add(created.into(), Relaxed);
        let live = self.live.fetch_add(1, Relaxed).wrapping_add(1);
        self.peak.fetch_max(live, Relaxed);
    }

    pub(super) fn leave(&self, _graph: &mut Graph, destroyed: bool) {
        self.destroyed.fetch_add(destroyed.into(), Relaxed);
        self.live.fetch_sub(1, Relaxed);
    }

    pub(crate) fn is_used(&self) -> bool {
        self.peak.load(Relaxed) != 0
    }
}

#[derive(Default)]
pub(crate) struct Account {
    dev: AtomicU32,
    owner: AtomicU32,
    by_kind: [ObjectCounts; Mask::VERBS.bits().count_ones() as usize],
}

impl Account {
    pub(crate) fn dev(&self) -> Name {
        Name(self.dev.load(Relaxed))
    }

    /// [`Name::NONE`] stands for all processes.
    pub(crate) fn owner(&self) -> Name {
        Name(self.owner.load(Relaxed))
    }

    pub(crate) fn counts(&self, category: Category) -> Option<&ObjectCounts> {
        let below = 1u32.wrapping_shl(category as u32).wrapping_sub(1);
        let index = (Mask::VERBS.bits() & below).count_ones();
        self.by_kind
            .get(index as usize)
            .filter(|_| Mask::VERBS.has(category))
    }
}

/// Accounts are numbered from 1, and never closed.
pub(crate) struct Accounts {
    accounts: Array<Account>,
    used: AtomicU32,
}

impl Accounts {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            accounts: Array::new(ACCOUNTS, Account::default)?,
            used: AtomicU32::new(0),
        })
    }

    fn used(&self) -> &[Account] {
        let used = self.used.load(Acquire) as usize;
        self.accounts.get(..used).unwrap_or(&[])
    }

    pub(crate) fn get(&self, number: u16) -> Option<&Account> {
        self.used().get(usize::from(number).checked_sub(1)?)
    }

    pub(crate) fn open(&self, _graph: &mut Graph, dev: Name, owner: Name) -> Option<u16> {
        let used = self.used();
        let known = used
            .iter()
            .position(|it| (it.dev(), it.owner()) == (dev, owner));
        let index = known.or_else(|| {
            let account = self.accounts.get(used.len())?;
            account.dev.store(dev.0, Relaxed);
            account.owner.store(owner.0, Relaxed);
            self.used.fetch_add(1, Release);
            Some(used.len())
        })?;
        u16::try_from(index).ok()?.checked_add(1)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.accounts.bytes()
    }
}
