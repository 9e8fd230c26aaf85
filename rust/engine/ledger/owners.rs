// SPDX-License-Identifier: GPL-2.0

//! The processes that own objects. Each is dropped with its last object.

use super::{
    object::{
        Mark,
        Object,
        Owner,
        Process, //
    },
    runs::RunSet,
    Ledger, //
};
use crate::{
    engine::base::{
        lock::Lock,
        shares::Tenant,
        storage::{
            FreeList,
            Link,
            Table, //
        },
        symbols::Name, //
    },
    os::platform::{
        LockClass,
        Os,
        Platform, //
    }, //
};
use core::sync::atomic::{
    AtomicU64,
    Ordering::Relaxed, //
};

const SPARE: u32 = 1024;
const RECENT: usize = 256;

pub(crate) struct Entry {
    /// How many objects it owns, or the next free entry.
    users: Link,
    /// How many of its objects are live.
    pub(super) live: Link,
    /// Copies that can be read without the lock.
    pub(super) pid: Link,
    tenant: Link,
    hash: AtomicU64,
    process: Lock<Process>,
    /// The sums of its live MRs, as in [`Pinned`]. They change under the graph lock.
    bytes: AtomicU64,
    unknown: Link,
}

/// What the live MRs of a process pin. One process can have several of these.
pub(crate) struct Pinned {
    pub(crate) process: Process,
    pub(crate) bytes: u64,
    /// How many MRs are left out, since what they pin is not known.
    pub(crate) unknown: u32,
}

impl Default for Entry {
    fn default() -> Self {
        Self {
            users: Link::default(),
            live: Link::default(),
            pid: Link::default(),
            tenant: Link::default(),
            hash: AtomicU64::new(0),
            process: Lock::new(LockClass::Leaf, Process::default()),
            bytes: AtomicU64::new(0),
            unknown: Link::default(),
        }
    }
}

impl Entry {
    pub(super) fn process(&self) -> Process {
        *self.process.lock()
    }

    /// The caller holds the graph lock, or the lock of an object that this owns.
    #[inline(always)]
    pub(super) fn has(&self, mark: Mark) -> bool {
        self.hash.load(Relaxed) == mark.hash && self.pid.get() == mark.pid
    }

    /// The caller holds the graph lock.
    pub(super) fn add_user(&self) {
        self.users.add(1);
    }

    pub(super) fn tenant(&self) -> Tenant {
        Tenant::from_bits(self.tenant.get())
    }

    pub(super) fn count_pinned(&self, bytes: Option<u64>, sign: i32) {
        let Some(bytes) = bytes else {
            return self.unknown.add(sign);
        };
        let change = bytes.wrapping_mul(i64::from(sign) as u64);
        self.bytes
            .store(self.bytes.load(Relaxed).wrapping_add(change), Relaxed);
    }
}

impl Ledger {
    /// Counts a process's object in to its tenant's share, or with a `sign` of -1 out of it. The
    /// caller holds the graph lock.
    pub(super) fn count_in_share(&self, object: &Object, sign: i32) {
        let Owner::Process(index) = object.owner() else {
            return;
        };
        if let Some(entry) = self.owners.get(index) {
            self.shares.add(entry.tenant(), sign);
            entry.live.add(sign);
            if entry.live.get() == 0 {
                self.symbols.process_has_gone(entry.tenant());
            }
        }
    }

    /// The next entry after `index` that pins anything, with its own index. May sleep.
    pub(crate) fn pinned_after(&self, index: u32) -> Option<(u32, Pinned)> {
        self.settle_all();
        (index.checked_add(1)?..=self.owners.len()).find_map(|index| {
            Os::relax();
            let entry = self.owners.get(index)?;
            let sums = || (entry.bytes.load(Relaxed), entry.unknown.get());
            let _graph = (sums() != (0, 0)).then(|| self.graph.lock())?;
            let ((bytes, unknown), process) = (sums(), entry.process());
            let pinned = Pinned {
                process,
                bytes,
                unknown,
            };
            Some((index, pinned))
        })
    }
}

pub(super) struct Owners {
    pub(super) free: FreeList<Entry>,
    /// Entries in use, by pid. A collision only costs a second entry for one process.
    recent: [u32; RECENT],
}

impl Owners {
    pub(crate) fn new() -> Self {
        Self {
            free: FreeList::new(SPARE, |entry| &entry.users),
            recent: [0; RECENT],
        }
    }

    /// The entry of a process that has made an object lately, and has not changed since.
    pub(super) fn find<'a>(&self, table: &'a Table<Entry>, mark: Mark) -> Option<(u32, &'a Entry)> {
        let index = *self.recent.get(mark.pid as usize % RECENT)?;
        let entry = table.get(index).filter(|entry| entry.has(mark))?;
        Some((index, entry))
    }

    pub(crate) fn get(&mut self, table: &Table<Entry>, process: &Process) -> Option<u32> {
        let recent = self.recent.get_mut(process.pid as usize % RECENT)?;
        match table.get(*recent) {
            Some(entry) if *entry.process.lock() == *process => entry.add_user(),
            _ => {
                let (index, entry) = self.free.take(table)?;
                *entry.process.lock() = *process;
                entry.pid.set(process.pid);
                entry.tenant.set(process.tenant.bits());
                // No mark stands for a process as a run sees it, or for one whose cgroup has no name yet.
                let is_plain = process.runs == RunSet::NONE && process.cgroup != Name::NONE;
                entry
                    .hash
                    .store(if is_plain { process.hash } else { 0 }, Relaxed);
                entry.users.set(1);
                *recent = index;
            }
        }
        Some(*recent)
    }

    pub(crate) fn put(&mut self, table: &Table<Entry>, index: u32) {
        let Some(entry) = table.get(index) else {
            return;
        };
        entry.users.set(entry.users.get().wrapping_sub(1));
        if entry.users.get() == 0 {
            let pid = entry.pid.get() as usize;
            if let Some(recent) = self.recent.get_mut(pid % RECENT).filter(|it| **it == index) {
                *recent = 0;
            }
            self.free.give(index, entry);
        }
    }
}
