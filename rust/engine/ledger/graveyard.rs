// SPDX-License-Identifier: GPL-2.0

//! The objects that died last.

use super::index::Slot;
use crate::engine::base::storage::Table;

/// The most dead objects that a graveyard keeps.
pub(super) const GRAVES: u32 = 1024;

/// How many types of object, or tenants, have a queue of their own.
const TYPES: usize = 16;

/// The slots of one type of drivers' objects, or of one tenant's objects, oldest first.
#[derive(Default)]
struct Queue {
    key: u32,
    oldest: u32,
    newest: u32,
    len: u32,
}

impl Queue {
    /// It is not empty.
    fn pop(&mut self, slots: &Table<Slot>) -> Option<u32> {
        self.len = self.len.wrapping_sub(1);
        let next = slots.get(self.oldest)?.next.get();
        Some(core::mem::replace(&mut self.oldest, next))
    }
}

/// A type that has half of the graves makes room itself, so a busy one cannot wipe out the others.
/// Below that, the other type with the most makes room, so that a type which has gone gives way.
pub(super) struct Graveyard {
    queues: [Queue; TYPES],
    len: u32,
    capacity: u32,
}

impl Graveyard {
    pub(super) fn new(capacity: u32) -> Self {
        Self {
            queues: Default::default(),
            len: 0,
            capacity,
        }
    }

    /// With too many types, a new one shares the shortest queue.
    fn queue(&mut self, key: u32) -> Option<&mut Queue> {
        let own = self.queues.iter().position(|it| it.key == key);
        let queue = match own {
            Some(index) => self.queues.get_mut(index),
            None => self.queues.iter_mut().min_by_key(|it| it.len),
        }?;
        queue.key = key;
        Some(queue)
    }

    /// Returns the grave that had to make room.
    pub(super) fn push(&mut self, slots: &Table<Slot>, index: u32, key: u32) -> Option<u32> {
        slots.get(index)?.next.set(0);
        let (is_full, half) = (self.len == self.capacity, self.capacity / 2);
        self.len = self.len.wrapping_add((!is_full).into());
        let mut queue = self.queue(key)?;
        match slots.get(queue.newest).filter(|_| queue.len != 0) {
            Some(newest) => newest.next.set(index),
            None => queue.oldest = index,
        }
        (queue.newest, queue.len) = (index, queue.len.wrapping_add(1));
        if !is_full {
            return None;
        }
        if queue.len <= half {
            // No type is cut down to less than a 32nd for another's sake.
            let can_give = |other: &Queue| other.key != key && other.len > half / 16;
            let queues = self.queues.iter_mut();
            queue = queues.max_by_key(|other| (can_give(other), other.len))?;
        }
        queue.pop(slots)
    }

    /// Takes out a grave that is the oldest of its type, and `wanted`. Also returns that type.
    pub(super) fn take(
        &mut self,
        slots: &Table<Slot>,
        wanted: impl Fn(&Slot) -> bool,
    ) -> Option<(u32, u32)> {
        let mut used = self.queues.iter_mut().filter(|it| it.len != 0);
        let queue = used.find(|it| slots.get(it.oldest).is_some_and(&wanted))?;
        self.len = self.len.wrapping_sub(1);
        Some((queue.pop(slots)?, queue.key))
    }
}
