// SPDX-License-Identifier: GPL-2.0

//! Per-CPU counters for the data path. They take memory only once they have been asked for.

use super::{
    accounts::ACCOUNTS,
    platform::{
        Os,
        Platform, //
    },
    storage::{
        Array,
        NoMemory, //
    },
    Reason,
    Recorder, //
};
use core::sync::atomic::{
    AtomicU16,
    AtomicU64,
    Ordering::Relaxed, //
};

/// How many accounts can have traffic.
const LANES: u16 = 128;

/// How many counters each has. What they mean is the observer's business.
pub(crate) const METRICS: usize = 128;

#[repr(align(64))]
pub(crate) struct Lane([AtomicU64; METRICS]);

impl Lane {
    pub(crate) fn add(&self, metric: usize, amount: i64) {
        if let Some(counter) = self.0.get(metric) {
            counter.fetch_add(amount as u64, Relaxed);
        }
    }
}

pub(crate) struct Traffic {
    /// By CPU, then by lane.
    counters: Array<Lane>,
    /// For each account, one more than its lane.
    lanes: Array<AtomicU16>,
    used: AtomicU16,
}

impl Traffic {
    pub(crate) fn new(cpus: u32) -> Result<Self, NoMemory> {
        let lane = || Lane([const { AtomicU64::new(0) }; METRICS]);
        Ok(Self {
            counters: Array::new((cpus as usize).saturating_mul(LANES.into()), lane)?,
            lanes: Array::new(ACCOUNTS + 1, AtomicU16::default)?,
            used: AtomicU16::new(0),
        })
    }

    fn lane_number(&self, account: u16) -> Option<usize> {
        let place = self.lanes.get(usize::from(account))?;
        if place.load(Relaxed) == 0 {
            let take = |used: u16| (used < LANES).then_some(used.wrapping_add(1));
            let lane = take(self.used.fetch_update(Relaxed, Relaxed, take).ok()?)?;
            // Losing this race wastes a lane, and nothing else.
            let _ = place.compare_exchange(0, lane, Relaxed, Relaxed);
        }
        usize::from(place.load(Relaxed)).checked_sub(1)
    }

    /// This CPU's counters for the account of the object at `key`.
    pub(crate) fn lane(&self, recorder: &Recorder, key: usize) -> Option<&Lane> {
        let account = recorder.lock(key)?.1.account;
        if account == 0 {
            return None;
        }
        let Some(lane) = self.lane_number(account) else {
            recorder.drops.count(Reason::Accounts);
            return None;
        };
        let first = (Os::stamp().cpu as usize).wrapping_mul(LANES.into());
        self.counters.get(first.wrapping_add(lane))
    }

    pub(crate) fn sum(&self, account: u16, metric: usize) -> Option<u64> {
        let lane = self.lanes.get(usize::from(account))?.load(Relaxed);
        let lane = usize::from(lane).checked_sub(1)?;
        self.counters
            .chunks(LANES.into())
            .try_fold(0u64, |sum, cpu| {
                Some(sum.wrapping_add(cpu.get(lane)?.0.get(metric)?.load(Relaxed)))
            })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.counters.bytes().saturating_add(self.lanes.bytes())
    }
}
