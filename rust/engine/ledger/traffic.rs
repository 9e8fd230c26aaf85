// SPDX-License-Identifier: GPL-2.0

//! Per-CPU counters for the data path. They take memory only once they have been asked for.

use super::{
    accounts::ACCOUNTS,
    Ledger, //
};
use crate::{
    engine::base::{
        drops::Reason,
        kinds::Category, //
    },
    os::platform::{
        Array,
        Boxed,
        NoMemory,
        Os,
        Platform, //
    }, //
};
use core::sync::atomic::{
    AtomicBool,
    AtomicU16,
    AtomicU64,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    }, //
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
    taken: Array<AtomicBool>,
    /// Its account has been closed. Zeroing it on every CPU is too slow to do at once.
    released: Array<AtomicBool>,
}

impl Traffic {
    fn new(cpus: u32) -> Result<Self, NoMemory> {
        let set = || CounterSet([const { AtomicU64::new(0) }; METRICS]);
        Ok(Self {
            counters: Array::new((cpus as usize).saturating_mul(SETS.into()), set)?,
            sets: Array::new(ACCOUNTS.saturating_add(1) as usize, AtomicU16::default)?,
            taken: Array::new(SETS.into(), AtomicBool::default)?,
            released: Array::new(SETS.into(), AtomicBool::default)?,
        })
    }

    fn set_number(&self, account: u16) -> Option<usize> {
        let place = self.sets.get(usize::from(account))?;
        if place.load(Relaxed) == 0 {
            let is_free = |it: &AtomicBool| !it.load(Relaxed) && !it.swap(true, Acquire);
            let (set, taken) = (1..=SETS).zip(&*self.taken).find(|it| is_free(it.1))?;
            if place.compare_exchange(0, set, Relaxed, Relaxed).is_err() {
                taken.store(false, Relaxed);
            }
        }
        usize::from(place.load(Relaxed)).checked_sub(1)
    }

    pub(super) fn release(&self, account: u16) {
        let set = self.sets.get(usize::from(account));
        let set = set.and_then(|it| usize::from(it.swap(0, Relaxed)).checked_sub(1));
        if let Some(released) = set.and_then(|it| self.released.get(it)) {
            released.store(true, Relaxed);
            Os::request_refill();
        }
    }

    /// Makes the sets of closed accounts ready for others. May sleep.
    pub(super) fn refill(&self) {
        for (set, (taken, released)) in self.taken.iter().zip(&*self.released).enumerate() {
            if released.swap(false, Relaxed) {
                let copies = self
                    .counters
                    .chunks(SETS.into())
                    .filter_map(|it| it.get(set));
                copies
                    .flat_map(|it| &it.0)
                    .for_each(|it| it.store(0, Relaxed));
                taken.store(false, Release);
            }
        }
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
            self.coverage
                .drops
                .count(Category::Counters, Reason::Accounts);
            return None;
        };
        let first = (Os::stamp().cpu as usize).wrapping_mul(SETS.into());
        traffic.counters.get(first.wrapping_add(set))
    }
}
