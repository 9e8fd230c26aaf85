// SPDX-License-Identifier: GPL-2.0

//! Keeps one tenant from filling a table that all tenants use.
//!
//! A tenant is a user, or a job with all the cgroups below it. Every table has the same rule: a
//! tenant gets another entry only while what it holds is less than some multiple of what is still
//! free. With a multiple of 1 and 128 entries, the first tenant to flood the table stops at 64, the
//! next at 32, and so on, and a newcomer finds room. Nothing is set aside, so the room of a tenant
//! that has gone is free for all.

use crate::os::platform::{
    Array,
    NoMemory, //
};
use core::sync::atomic::{
    AtomicU32,
    Ordering::Relaxed, //
};

/// The user and the job of a process, as 16-bit hashes. Zero is root, or no job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tenant {
    user: u16,
    job: u16,
}

/// Only zero hashes to zero.
fn short_hash(id: u32) -> u16 {
    ((id ^ id >> 16) as u16).max((id != 0).into())
}

impl Tenant {
    /// `job` is the id of the job's cgroup, or zero.
    pub(crate) fn new(uid: u32, job: u32) -> Self {
        Self {
            user: short_hash(uid),
            job: short_hash(job),
        }
    }

    pub(crate) fn bits(self) -> u32 {
        u32::from(self.user) << 16 | u32::from(self.job)
    }

    pub(crate) fn from_bits(bits: u32) -> Self {
        Self {
            user: (bits >> 16) as u16,
            job: bits as u16,
        }
    }

    /// One number for all of a user's jobs, for tables that have a few queues in place of counts.
    /// Root's jobs each have their own.
    pub(crate) fn queue(self) -> u32 {
        match self.user {
            0 => self.job.into(),
            user => u32::from(user) << 16,
        }
    }

    fn has_user_of(self, other: Self) -> bool {
        self.user != 0 && self.user == other.user
    }

    fn has_job_of(self, other: Self) -> bool {
        self.job != 0 && self.job == other.job
    }

    /// Whether the two have their user or their job in common.
    pub(crate) fn is_kin(self, other: Self) -> bool {
        self == other || self.has_user_of(other) || self.has_job_of(other)
    }
}

/// How many entries of one table a tenant holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// Those of this user in this job.
    own: u32,
    /// Those of the user in all jobs, or of the job under all users, whichever are more.
    wider: u32,
}

impl Usage {
    /// For a small table. `holders` has the tenant of each entry in use.
    fn among(tenant: Tenant, holders: impl Iterator<Item = Tenant>) -> Self {
        let (mut own, mut user, mut job) = (0u32, 0u32, 0u32);
        for holder in holders {
            own = own.saturating_add((holder == tenant).into());
            user = user.saturating_add(tenant.has_user_of(holder).into());
            job = job.saturating_add(tenant.has_job_of(holder).into());
        }
        let wider = own.max(user).max(job);
        Self { own, wider }
    }

    pub(crate) fn total(self) -> u32 {
        self.wider
    }

    /// Whether the tenant may have one more entry. All the jobs of a user together may have
    /// somewhat more than one job, so that one job does not shut out that user's other jobs.
    pub(crate) fn allows_more(self, free: u32, multiple: u32) -> bool {
        let wider_multiple = multiple.saturating_mul(2).saturating_add(1);
        self.own < free.saturating_mul(multiple) && self.wider < free.saturating_mul(wider_multiple)
    }
}

/// Whether `tenant` may have one more entry of a small table that has `capacity` entries. `holders` has the
/// tenant of each entry in use. The kernel is no tenant, and may have any entry that is free.
pub(crate) fn has_share(
    tenant: Option<Tenant>,
    capacity: usize,
    holders: impl Iterator<Item = Option<Tenant>> + Clone,
) -> bool {
    let free = capacity.saturating_sub(holders.clone().count()) as u32;
    let usage = tenant.map(|tenant| Usage::among(tenant, holders.flatten()));
    usage.unwrap_or_default().allows_more(free, 1)
}

const COUNTER_BITS: u32 = 11;

/// The usage of every tenant, for a table that is too large to be searched.
///
/// The counters are found by hash, so there is nothing to allocate or to free for a tenant. One
/// pair of tenants in 2,048 has the same counter, and then has one share between the two.
pub(crate) struct Shares(Array<[AtomicU32; 3]>);

impl Shares {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Array::new(1 << COUNTER_BITS, Default::default).map(Self)
    }

    /// The counters for the user in the job, for the user, and for the job.
    #[inline(always)]
    fn counters(&self, tenant: Tenant) -> [Option<&AtomicU32>; 3] {
        let row = |key: u32| {
            let index = key.wrapping_mul(0x9e37_79b9) >> (u32::BITS - COUNTER_BITS);
            self.0.get(index as usize)
        };
        let named_row = |key: u16| row(key.into()).filter(|_| key != 0);
        [
            row(tenant.bits()).map(|[own, ..]| own),
            named_row(tenant.user).map(|[_, user, _]| user),
            named_row(tenant.job).map(|[.., job]| job),
        ]
    }

    #[inline]
    pub(crate) fn add(&self, tenant: Tenant, change: i32) {
        for counter in self.counters(tenant).into_iter().flatten() {
            counter.fetch_add(change as u32, Relaxed);
        }
    }

    pub(crate) fn usage(&self, tenant: Tenant) -> Usage {
        let read = |counter: Option<&AtomicU32>| counter.map_or(0, |count| count.load(Relaxed));
        let [own, user, job] = self.counters(tenant).map(read);
        let wider = own.max(user).max(job);
        Usage { own, wider }
    }

    /// Halves every count, for a table of recent events.
    pub(crate) fn fade(&self) {
        for counter in self.0.iter().flatten() {
            counter.store(counter.load(Relaxed) / 2, Relaxed);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
