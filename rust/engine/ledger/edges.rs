// SPDX-License-Identifier: GPL-2.0

//! The edges from children to their parents, and the sums that each parent keeps of them.
//!
//! The graph lock guards all of it.

use super::{
    graph::Graph,
    index::Slot,
    object::Object, //
};
use crate::{
    engine::base::{
        kinds::Trait,
        storage::{
            Link,
            Table, //
        },
        total, //
    },
    os::platform::NoMemory, //
};

/// A QP can name a device, a PD, two CQs, an SRQ and two GID entries.
const EDGES_PER_OBJECT: u32 = 7;

/// So many edges are left to bookmarks, since a finding is most needed when memory is short.
const BOOKMARKS: u32 = 256;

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
    /// From the low two bits.
    pub(super) fn from_bits(bits: u32) -> Self {
        match bits & 3 {
            0 => Self::Member,
            1 => Self::Uncounted,
            2 => Self::Once,
            _ => Self::Twice,
        }
    }

    fn references(self) -> i32 {
        match self {
            Self::Member | Self::Uncounted => 0,
            Self::Once => 1,
            Self::Twice => 2,
        }
    }
}

/// A child, and what its parents' sums depend on.
#[derive(Clone, Copy)]
pub(super) struct Child<'a> {
    pub(super) index: u32,
    pub(super) slot: &'a Slot,
    pub(super) is_dying: bool,
    pub(super) is_cm_id: bool,
}

impl<'a> Child<'a> {
    pub(super) fn of(index: u32, slot: &'a Slot, object: &Object) -> Self {
        Self {
            index,
            slot,
            is_dying: object.is(Object::DYING),
            is_cm_id: object.category.is(Trait::Connection),
        }
    }
}

#[derive(Default)]
pub(crate) struct Edge {
    pub(crate) parent: Link,
    /// The child's index, above the flags below and the [`Hold`]. It is zero in a bookmark.
    child: Link,
    /// Its neighbours among the edges to the same parent.
    newer: Link,
    older: Link,
    /// The child's next edge, or the next free one.
    pub(super) next: Link,
}

impl Edge {
    const DYING: u32 = 1 << 2;
    const CM_ID: u32 = 1 << 3;
    /// The child has outlived its device, and a worker has yet to make the finding.
    const UNREPORTED: u32 = 1 << 4;
    const INDEX_SHIFT: u32 = 5;

    pub(crate) fn child(&self) -> u32 {
        self.child.get() >> Self::INDEX_SHIFT
    }

    pub(crate) fn hold(&self) -> Hold {
        Hold::from_bits(self.child.get())
    }

    pub(crate) fn is_dying(&self) -> bool {
        self.child.get() & Self::DYING != 0
    }

    pub(crate) fn mark_unreported(&self) {
        self.child.set(self.child.get() | Self::UNREPORTED);
    }

    /// Removes that mark, and returns whether it was there.
    pub(crate) fn take_unreported(&self) -> bool {
        let before = self.child.get();
        self.child.set(before & !Self::UNREPORTED);
        before & Self::UNREPORTED != 0
    }
}

/// What an object's children hold of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Children {
    pub(crate) count: u32,
    pub(crate) references: i64,
    /// Those of dying children, which the count may or may not still include.
    pub(crate) fading: i64,
    pub(crate) has_cm_id: bool,
}

/// The children of one object. Only an object that has any has one of these.
#[derive(Default)]
pub(crate) struct Family {
    /// Its newest edge, or the next free family.
    pub(super) newest: Link,
    count: Link,
    references: Link,
    fading: Link,
    cm_ids: Link,
    /// The finding about its last refused destroy, the child that was blamed, and at least how
    /// many children of that kind are left.
    refusal: Link,
    culprit: Link,
    culprits: Link,
}

impl Family {
    /// `sign` is 1 for an edge that comes, and -1 for one that goes.
    fn count(&self, edge: &Edge, sign: i32) {
        let sum = match edge.is_dying() {
            true => &self.fading,
            false => &self.references,
        };
        sum.add(edge.hold().references().wrapping_mul(sign));
        self.count.add(sign);
        if edge.child.get() & Edge::CM_ID != 0 {
            self.cm_ids.add(sign);
        }
    }

    /// A refusal has been blamed on the child at `index`, and on `count` like it in all.
    pub(crate) fn note_refusal(&self, finding: u32, index: u32, count: u32) {
        self.refusal.set(finding);
        self.culprit.set(index);
        self.culprits.set(count);
    }

    /// The finding that another refusal would repeat, if its culprit is surely still there.
    pub(crate) fn standing_refusal(&self) -> Option<u32> {
        (self.culprit.get() != 0 || self.culprits.get() != 0).then(|| self.refusal.get())
    }
}

pub(crate) struct Edges {
    edges: Table<Edge>,
    families: Table<Family>,
}

impl Edges {
    pub(super) fn new(slots: u32) -> Result<Self, NoMemory> {
        Ok(Self {
            edges: Table::new(slots.saturating_mul(EDGES_PER_OBJECT))?,
            families: Table::new(slots)?,
        })
    }

    /// May sleep.
    pub(super) fn grow_to(&self, edges: u32, families: u32) -> Result<(), NoMemory> {
        self.edges.grow_to(edges)?;
        self.families.grow_to(families)
    }

    pub(super) fn bytes(&self) -> usize {
        total([self.edges.bytes(), self.families.bytes()])
    }

    pub(crate) fn family(&self, _graph: &Graph, slot: &Slot) -> Option<&Family> {
        self.families.get(slot.family.get())
    }

    pub(crate) fn children(&self, graph: &Graph, slot: &Slot) -> Children {
        let sums = self.family(graph, slot).map(|it| Children {
            count: it.count.get(),
            references: it.references.get().into(),
            fading: it.fading.get().into(),
            has_cm_id: it.cm_ids.get() != 0,
        });
        sums.unwrap_or_default()
    }

    pub(crate) fn parents<'a>(
        &'a self,
        _graph: &'a Graph,
        slot: &Slot,
    ) -> impl Iterator<Item = &'a Edge> + 'a {
        let first = self.edges.get(slot.parents.get());
        core::iter::successors(first, |edge| self.edges.get(edge.next.get()))
    }

    /// Puts an edge among a family's, on the older side of `newer`, or first if that is zero.
    fn insert(&self, family: &Family, (index, edge): (u32, &Edge), newer: u32) {
        let link = self.edges.get(newer).map_or(&family.newest, |it| &it.older);
        edge.newer.set(newer);
        edge.older.set(link.get());
        if let Some(older) = self.edges.get(link.get()) {
            older.newer.set(index);
        }
        link.set(index);
    }

    fn take_out(&self, family: &Family, edge: &Edge) {
        let newer = self.edges.get(edge.newer.get());
        let link = newer.map_or(&family.newest, |it| &it.older);
        link.set(edge.older.get());
        if let Some(older) = self.edges.get(edge.older.get()) {
            older.newer.set(edge.newer.get());
        }
    }

    /// Frees an edge, and its family if that has no other.
    fn remove(&self, graph: &mut Graph, parent: &Slot, (index, edge): (u32, &Edge)) {
        if let Some(family) = self.family(graph, parent) {
            self.take_out(family, edge);
            if family.newest.get() == 0 {
                family.note_refusal(0, 0, 0);
                graph.families.give(parent.family.get(), family);
                parent.family.set(0);
            }
        }
        graph.edges.give(index, edge);
    }

    /// Returns `None` if there is no room.
    pub(super) fn link(
        &self,
        graph: &mut Graph,
        child: Child<'_>,
        (parent_index, parent): (u32, &Slot),
        hold: Hold,
    ) -> Option<()> {
        if graph.edges.spare(&self.edges) <= BOOKMARKS {
            return None;
        }
        let family = self.family(graph, parent).or_else(|| {
            let (index, family) = graph.families.take(&self.families)?;
            family.newest.set(0);
            parent.family.set(index);
            Some(family)
        })?;
        let (index, edge) = graph.edges.take(&self.edges)?;
        let flag = |flag, on| if on { flag } else { 0 };
        let flags = flag(Edge::DYING, child.is_dying) | flag(Edge::CM_ID, child.is_cm_id);
        edge.parent.set(parent_index);
        edge.child
            .set(child.index << Edge::INDEX_SHIFT | flags | hold as u32);
        self.insert(family, (index, edge), 0);
        family.count(edge, 1);
        edge.next.set(child.slot.parents.get());
        child.slot.parents.set(index);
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
            let edge = self.edges.get(link.get())?;
            if unwanted(edge) {
                break edge;
            }
            link = &edge.next;
        };
        let (index, parent) = (link.get(), slots.get(edge.parent.get())?);
        link.set(edge.next.get());
        let family = self.family(graph, parent)?;
        family.count(edge, -1);
        family.culprits.set(family.culprits.get().saturating_sub(1));
        if family.culprit.get() == edge.child() {
            family.culprit.set(0);
        }
        self.remove(graph, parent, (index, edge));
        Some(edge.parent.get())
    }

    /// Tells a child's parents that it has begun to die, or has stopped.
    pub(super) fn toggle_dying(&self, graph: &Graph, slots: &Table<Slot>, child: &Slot) {
        for edge in self.parents(graph, child) {
            let parent = slots.get(edge.parent.get());
            if let Some(family) = parent.and_then(|it| self.family(graph, it)) {
                family.count(edge, -1);
                edge.child.set(edge.child.get() ^ Edge::DYING);
                family.count(edge, 1);
            }
        }
    }

    /// Puts a bookmark before the newest child of `parent`. Returns `None` if there is no room.
    pub(super) fn add_bookmark(&self, graph: &mut Graph, parent: &Slot) -> Option<u32> {
        let family = self.family(graph, parent)?;
        let (index, edge) = graph.edges.take(&self.edges)?;
        edge.child.set(0);
        self.insert(family, (index, edge), 0);
        Some(index)
    }

    /// Moves a bookmark past the next older edge, and returns that. It may be another bookmark.
    pub(super) fn pass(&self, graph: &Graph, parent: &Slot, bookmark: u32) -> Option<&Edge> {
        let (family, own) = (self.family(graph, parent)?, self.edges.get(bookmark)?);
        let next = own.older.get();
        let edge = self.edges.get(next)?;
        self.take_out(family, own);
        self.insert(family, (bookmark, own), next);
        Some(edge)
    }

    pub(super) fn remove_bookmark(&self, graph: &mut Graph, parent: &Slot, bookmark: u32) {
        if let Some(edge) = self.edges.get(bookmark) {
            self.remove(graph, parent, (bookmark, edge));
        }
    }
}
