// SPDX-License-Identifier: GPL-2.0

//! The objects that died last.

use super::index::Slot;
use crate::engine::base::{
    storage::Table,
    symbols::Name, //
};

/// How many dead objects a graveyard keeps.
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

/// The type that has the most graves makes room, so that a busy one cannot wipe out the others.
#[derive(Default)]
pub(super) struct Graveyard {
    queues: [Queue; TYPES],
    len: u32,
}

impl Graveyard {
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
        let is_full = self.len == GRAVES;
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
        if queue.len <= GRAVES / 2 {
            queue = self.queues.iter_mut().max_by_key(|it| it.len)?;
        }
        queue.len = queue.len.wrapping_sub(1);
        let next = slots.get(queue.oldest)?.next.get();
        Some(core::mem::replace(&mut queue.oldest, next))
    }
}
