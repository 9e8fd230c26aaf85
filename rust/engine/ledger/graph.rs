// SPDX-License-Identifier: GPL-2.0

//! What the graph lock guards: which slots are in use, the graveyards, and the parent edges.

use super::{
    index::Slot,
    owners::Owners, //
};
use crate::engine::base::storage::{
    FreeList,
    Link,
    Table, //
};

const SPARE_OBJECTS: u32 = 8192;
const SPARE_EDGES: u32 = 32768;

/// How many dead objects each of the two graveyards keeps.
pub(super) const GRAVES: u32 = 1024;

/// How a child holds its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    /// It belongs to this device, and must go before it does.
    Member,
    /// It uses the parent, which does not count it.
    Uncounted,
    /// It holds one of the parent's count.
    Once,
    /// It holds two, as a QP does of a CQ that serves both its queues.
    Twice,
}

impl Hold {
    pub(crate) fn references(self) -> i64 {
        match self {
            Self::Member | Self::Uncounted => 0,
            Self::Once => 1,
            Self::Twice => 2,
        }
    }
}

#[derive(Default)]
pub(crate) struct Edge {
    pub(crate) parent: Link,
    /// The child's index above the [`Hold`].
    child: Link,
    /// Its neighbours among the edges to the same parent.
    newer: Link,
    pub(crate) older: Link,
    /// The child's next edge, or the next free one.
    next: Link,
}

impl Edge {
    pub(crate) fn child(&self) -> u32 {
        self.child.get() >> 2
    }

    pub(crate) fn hold(&self) -> Hold {
        match self.child.get() & 3 {
            0 => Hold::Member,
            1 => Hold::Uncounted,
            2 => Hold::Once,
            _ => Hold::Twice,
        }
    }
}

/// A queue of slots, oldest first.
#[derive(Default)]
pub(super) struct Graveyard {
    oldest: u32,
    newest: u32,
    len: u32,
}

impl Graveyard {
    /// Returns the grave that had to make room.
    pub(super) fn push(&mut self, slots: &Table<Slot>, index: u32) -> Option<u32> {
        slots.get(index)?.next.set(0);
        match slots.get(self.newest) {
            Some(newest) => newest.next.set(index),
            None => self.oldest = index,
        }
        self.newest = index;
        if self.len < GRAVES {
            self.len = self.len.wrapping_add(1);
            return None;
        }
        let next = slots.get(self.oldest)?.next.get();
        Some(core::mem::replace(&mut self.oldest, next))
    }
}

pub(crate) struct Graph {
    pub(crate) slots: FreeList<Slot>,
    pub(crate) edges: FreeList<Edge>,
    pub(super) owners: Owners,
    /// The RDMA stack's dead, and drivers'. Churn in one must not erase the other's stories.
    pub(super) graveyards: [Graveyard; 2],
    pub(crate) live: u32,
    pub(crate) serial: u64,
}

impl Graph {
    pub(crate) fn new(serial: u64) -> Self {
        Self {
            slots: FreeList::new(SPARE_OBJECTS, |slot| &slot.next),
            edges: FreeList::new(SPARE_EDGES, |edge| &edge.next),
            owners: Owners::new(),
            graveyards: Default::default(),
            live: 0,
            serial,
        }
    }
}

pub(crate) struct Edges(pub(crate) Table<Edge>);

impl Edges {
    fn list<'a>(
        &'a self,
        first: &Link,
        link: fn(&Edge) -> &Link,
    ) -> impl Iterator<Item = &'a Edge> + Clone + 'a {
        core::iter::successors(self.0.get(first.get()), move |edge| {
            self.0.get(link(edge).get())
        })
    }

    /// Newest first.
    pub(crate) fn children<'a>(
        &'a self,
        _graph: &'a Graph,
        slot: &Slot,
    ) -> impl Iterator<Item = &'a Edge> + Clone + 'a {
        self.list(&slot.children, |edge| &edge.older)
    }

    pub(crate) fn parents<'a>(
        &'a self,
        _graph: &'a Graph,
        slot: &Slot,
    ) -> impl Iterator<Item = &'a Edge> + 'a {
        self.list(&slot.parents, |edge| &edge.next)
    }

    pub(super) fn link(
        &self,
        graph: &mut Graph,
        (child_index, child): (u32, &Slot),
        (parent_index, parent): (u32, &Slot),
        hold: Hold,
    ) -> Option<()> {
        let (index, edge) = graph.edges.take(&self.0)?;
        edge.parent.set(parent_index);
        edge.child.set(child_index << 2 | hold as u32);
        edge.newer.set(0);
        edge.older.set(parent.children.get());
        if let Some(older) = self.0.get(parent.children.get()) {
            older.newer.set(index);
        }
        parent.children.set(index);
        edge.next.set(child.parents.get());
        child.parents.set(index);
        Some(())
    }

    /// Removes the first of a child's edges that is `unwanted`, and returns its parent.
    pub(super) fn unlink(
        &self,
        graph: &mut Graph,
        slots: &Table<Slot>,
        child: &Slot,
        mut unwanted: impl FnMut(&Edge) -> bool,
    ) -> Option<u32> {
        let mut link = &child.parents;
        let edge = loop {
            let edge = self.0.get(link.get())?;
            if unwanted(edge) {
                break edge;
            }
            link = &edge.next;
        };
        let index = link.get();
        link.set(edge.next.get());
        match self.0.get(edge.newer.get()) {
            Some(newer) => newer.older.set(edge.older.get()),
            None => slots.get(edge.parent.get())?.children.set(edge.older.get()),
        }
        if let Some(older) = self.0.get(edge.older.get()) {
            older.newer.set(edge.newer.get());
        }
        let parent = edge.parent.get();
        edge.parent.set(0);
        graph.edges.give(index, edge);
        Some(parent)
    }
}
