// SPDX-License-Identifier: GPL-2.0

//! The processes that own objects. Each is dropped with its last object.

use super::object::Process;
use crate::{
    engine::base::{
        lock::Lock,
        storage::{
            FreeList,
            Link,
            Table, //
        }, //
    },
    os::platform::LockClass, //
};

const SPARE: u32 = 1024;
const RECENT: usize = 64;

pub(crate) struct Entry {
    /// How many objects it owns, or the next free entry.
    users: Link,
    /// A copy that can be read without the lock.
    pub(super) pid: Link,
    process: Lock<Process>,
}

impl Default for Entry {
    fn default() -> Self {
        Self {
            users: Link::default(),
            pid: Link::default(),
            process: Lock::new(LockClass::Leaf, Process::default()),
        }
    }
}

impl Entry {
    pub(super) fn process(&self) -> Process {
        *self.process.lock()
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

    pub(crate) fn get(&mut self, table: &Table<Entry>, process: &Process) -> Option<u32> {
        let recent = self.recent.get_mut(process.pid as usize % RECENT)?;
        match table.get(*recent) {
            Some(entry) if *entry.process.lock() == *process => {
                entry.users.set(entry.users.get().wrapping_add(1));
            }
            _ => {
                let (index, entry) = self.free.take(table)?;
                *entry.process.lock() = *process;
                entry.pid.set(process.pid);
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
