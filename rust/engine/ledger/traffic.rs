// SPDX-License-Identifier: GPL-2.0

//! Per-CPU counters for the data path. They take memory only once they have been asked for.

use super::{
    accounts::ACCOUNTS,
    Ledger, //
};
use crate::{
    engine::base::drops::Reason,
    os::platform::{
        Array,
        Boxed,
        NoMemory,
        Os,
        Platform, //
    }, //
};
use core::sync::atomic::{
    AtomicU16,
    AtomicU64,
    Ordering::Relaxed, //
};

/// How many accounts can have traffic.
const SETS: u16 = 128;

/// How many counters each has. What they mean is the observer's business.
pub(crate) const METRICS: usize = 128;

#[repr(align(64))]
pub(crate) struct CounterSet([AtomicU64; METRICS]);

impl CounterSet {
    pub(crate) fn add(&self, metric: usize, amount: i64) {
        if let Some(counter) = self.0.get(metric) {
            counter.fetch_add(amount as u64, Relaxed);
        }
    }
}

pub(crate) struct Traffic {
    /// By CPU, then by set.
    counters: Array<CounterSet>,
    /// For each account, one more than its set.
    sets: Array<AtomicU16>,
    used: AtomicU16,
}

impl Traffic {
    fn new(cpus: u32) -> Result<Self, NoMemory> {
        let set = || CounterSet([const { AtomicU64::new(0) }; METRICS]);
        Ok(Self {
            counters: Array::new((cpus as usize).saturating_mul(SETS.into()), set)?,
            sets: Array::new(ACCOUNTS + 1, AtomicU16::default)?,
            used: AtomicU16::new(0),
        })
    }

    fn set_number(&self, account: u16) -> Option<usize> {
        let place = self.sets.get(usize::from(account))?;
        if place.load(Relaxed) == 0 {
            let take = |used: u16| (used < SETS).then_some(used.wrapping_add(1));
            let set = take(self.used.fetch_update(Relaxed, Relaxed, take).ok()?)?;
            // Losing this race wastes a set, and nothing else.
            let _ = place.compare_exchange(0, set, Relaxed, Relaxed);
        }
        usize::from(place.load(Relaxed)).checked_sub(1)
    }

    pub(crate) fn sum(&self, account: u16, metric: usize) -> Option<u64> {
        let set = self.sets.get(usize::from(account))?.load(Relaxed);
        let set = usize::from(set).checked_sub(1)?;
        self.counters
            .chunks(SETS.into())
            .try_fold(0u64, |sum, cpu| {
                Some(sum.wrapping_add(cpu.get(set)?.0.get(metric)?.load(Relaxed)))
            })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.counters.bytes().saturating_add(self.sets.bytes())
    }
}

impl Ledger {
    /// May sleep.
    pub(crate) fn enable_traffic(&self) -> Result<(), NoMemory> {
        if self.traffic.get().is_none() {
            self.traffic
                .fill(Boxed::new(|| Traffic::new(self.config.cpus))?);
        }
        Ok(())
    }

    /// This CPU's counters for the account of the object at `key`. An object has none while it
    /// is being made or destroyed, or if it is on no device.
    pub(crate) fn traffic_of(&self, key: usize) -> Option<&CounterSet> {
        let traffic = self.traffic.get()?;
        let account = Some(self.lock(key)?.1.account).filter(|it| *it != 0)?;
        let Some(set) = traffic.set_number(account) else {
            self.coverage.drops.count(Reason::Accounts);
            return None;
        };
        let first = (Os::stamp().cpu as usize).wrapping_mul(SETS.into());
        traffic.counters.get(first.wrapping_add(set))
    }
}
