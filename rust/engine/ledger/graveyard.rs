// SPDX-License-Identifier: GPL-2.0

//! The objects that died last.

use super::index::Slot;
use crate::engine::base::{
    storage::Table,
    symbols::Name, //
};

/// The most dead objects that a graveyard keeps.
pub(super) const GRAVES: u32 = 1024;

const TYPES: usize = 16;

/// The slots of one type of object, oldest first.
#[derive(Default)]
struct Queue {
    name: Name,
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

/// The type that has the most graves makes room, so that a busy one cannot wipe out the others.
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
    fn queue(&mut self, name: Name) -> Option<&mut Queue> {
        let own = self.queues.iter().position(|it| it.name == name);
        let queue = match own {
            Some(index) => self.queues.get_mut(index),
            None => self.queues.iter_mut().min_by_key(|it| it.len),
        }?;
        queue.name = name;
        Some(queue)
    }

    /// Returns the grave that had to make room.
    pub(super) fn push(&mut self, slots: &Table<Slot>, index: u32, name: Name) -> Option<u32> {
        slots.get(index)?.next.set(0);
        let (is_full, half) = (self.len == self.capacity, self.capacity / 2);
        self.len = self.len.wrapping_add((!is_full).into());
        let mut queue = self.queue(name)?;
        match slots.get(queue.newest).filter(|_| queue.len != 0) {
            Some(newest) => newest.next.set(index),
            None => queue.oldest = index,
        }
        (queue.newest, queue.len) = (index, queue.len.wrapping_add(1));
        if !is_full {
            return None;
        }
        if queue.len <= half {
            queue = self.queues.iter_mut().max_by_key(|it| it.len)?;
        }
        queue.pop(slots)
    }

    /// Takes out a grave that is the oldest of its type, and `wanted`. Also returns that type.
    pub(super) fn take(
        &mut self,
        slots: &Table<Slot>,
        wanted: impl Fn(&Slot) -> bool,
    ) -> Option<(u32, Name)> {
        let mut used = self.queues.iter_mut().filter(|it| it.len != 0);
        let queue = used.find(|it| slots.get(it.oldest).is_some_and(&wanted))?;
        self.len = self.len.wrapping_sub(1);
        Some((queue.pop(slots)?, queue.name))
    }
}
