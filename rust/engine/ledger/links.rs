// SPDX-License-Identifier: GPL-2.0

//! Gives objects their edges, and changes the parents and the names of live objects.

use super::{
    accounts,
    edges::{
        Child,
        Edge,
        Hold, //
    },
    graph::Graph,
    index::Slot,
    lifecycle::Parent,
    nursery::PARENTS,
    object::{
        Identity,
        Object, //
    },
    Ledger, //
};
use crate::{
    engine::base::{
        drops::Reason,
        kinds::Category,
        symbols::Name, //
    },
    os::platform::{
        Os,
        Platform,
        Ticks, //
    }, //
};

/// A device holds the netdev of each of its ports, and a switch has a port for each function.
pub(crate) const PARENTS_MAX: usize = 1024;

/// The edges to these parents. A parent that is held once in two ways is held twice, by one edge.
fn merged(parents: &[Parent]) -> impl Iterator<Item = Parent> + '_ {
    let named = parents
        .iter()
        .enumerate()
        .filter(|(_, parent)| parent.key != 0);
    named.filter_map(|(place, parent)| {
        let (earlier, rest) = parents.split_at_checked(place)?;
        let is_same = |other: &&Parent| other.key == parent.key;
        let is_twice = rest
            .iter()
            .skip(1)
            .filter(is_same)
            .any(|other| other.hold == Hold::Once);
        let hold = if is_twice { Hold::Twice } else { parent.hold };
        (!earlier.iter().any(|other| is_same(&other))).then_some(Parent { hold, ..*parent })
    })
}

impl Ledger {
    /// The live object at `key`, for either end of an edge, and when it was born. From now on it needs
    /// the graph lock to die.
    pub(super) fn settled_at(&self, graph: &mut Graph, key: usize) -> Option<(Child<'_>, Ticks)> {
        let (slot, mut object) = self.index.find(key)?;
        let index = slot.index();
        if object.is_young() {
            drop(object);
            self.settle(graph, index, slot);
            object = slot.lock_within(graph);
            // It may have died meanwhile, and another young object have taken its slot.
            if object.is_young() || slot.key() != key {
                return None;
            }
        }
        object.set(Object::LOCAL, false);
        object
            .is_live()
            .then(|| (Child::of(index, slot, &object), object.born))
    }

    /// An edge to the object at `key` could not be kept.
    fn lose_edge(&self, graph: &Graph, key: usize) {
        if let Some(category) = self.make_partial(graph, key) {
            self.coverage.drops.count(category, Reason::EdgePool);
        }
    }

    pub(super) fn make_partial(&self, _graph: &Graph, key: usize) -> Option<Category> {
        let (_, mut object) = self.index.find(key)?;
        object.set(Object::PARTIAL, true);
        Some(object.category)
    }

    /// Links a child to the parent that was at `parent.key` at that `time`, if it is still there.
    fn link_to(&self, graph: &mut Graph, child: Child<'_>, parent: Parent, time: Ticks) {
        let found = self.settled_at(graph, parent.key);
        let Some((found, _)) = found.filter(|(_, born)| *born <= time) else {
            return;
        };
        let found = (found.index, found.slot);
        if self.edges.link(graph, child, found, parent.hold).is_none() {
            self.lose_edge(graph, parent.key);
        }
    }

    pub(super) fn link_all(
        &self,
        graph: &mut Graph,
        child: Child<'_>,
        parents: &[Parent],
        time: Ticks,
    ) {
        merged(parents).for_each(|parent| self.link_to(graph, child, parent, time));
    }

    pub(super) fn unlink_where(
        &self,
        graph: &mut Graph,
        child: &Slot,
        unwanted: impl Fn(&Edge) -> bool,
    ) {
        while let Some(parent) = self
            .edges
            .unlink(graph, &self.index.slots, child, &unwanted)
        {
            self.free_if_unused(graph, parent);
        }
    }

    /// Adds an edge, unless the child has it or has too many.
    pub(crate) fn link(&self, child: usize, parent: Parent) -> Option<()> {
        let graph = &mut *self.graph.lock();
        let (child, _) = self.settled_at(graph, child)?;
        let target = self.index.find(parent.key)?.0.index();
        let mut edges = self.edges.parents(graph, child.slot);
        if target == child.index || edges.any(|edge| edge.parent.get() == target) {
            return Some(());
        }
        drop(edges);
        match self.edges.parents(graph, child.slot).count() < PARENTS_MAX {
            true => self.link_to(graph, child, parent, Ticks::MAX),
            false => self.lose_edge(graph, parent.key),
        }
        Some(())
    }

    pub(crate) fn unlink(&self, child: usize, parent: usize) -> Option<()> {
        let graph = &mut *self.graph.lock();
        self.settled_at(graph, child);
        let child = self.index.find(child)?.0;
        let parent = self.index.find(parent)?.0.index();
        self.unlink_where(graph, child, |edge| edge.parent.get() == parent);
        Some(())
    }

    /// Removes all of a child's edges, of which it may have too many for one hold of the lock.
    pub(crate) fn unlink_all(&self, key: usize) -> Option<()> {
        loop {
            let graph = &mut *self.graph.lock();
            self.settled_at(graph, key);
            let child = self.index.find(key)?.0;
            let Some(parent) = self.edges.unlink(graph, &self.index.slots, child, |_| true) else {
                return Some(());
            };
            self.free_if_unused(graph, parent);
        }
    }

    /// Replaces a child's edges to objects of `category`.
    pub(crate) fn reparent(&self, key: usize, category: Category, to: &[Parent]) -> Option<()> {
        let graph = &mut *self.graph.lock();
        let (child, _) = self.settled_at(graph, key)?;
        self.unlink_where(graph, child.slot, |edge| {
            let parent = self.index.slots.get(edge.parent.get());
            parent.is_some_and(|it| it.object.lock().category == category)
        });
        self.link_all(graph, child, to, Ticks::MAX);
        Some(())
    }

    /// The same for a child's fixtures, which are of `category`. A young child stays young.
    pub(crate) fn set_fixtures(&self, key: usize, category: Category, fixtures: [usize; 2]) {
        let is_done = self.edit_young(key, |_, crib| {
            crib.set_fixtures(fixtures, Os::now());
            true
        });
        if !is_done {
            self.reparent(key, category, &fixtures.map(Parent::fixture));
        }
    }

    /// Gives a live object its device, its id and the parents that it lacks, as when a CM id is bound.
    /// Returns false if there is no such object.
    pub(crate) fn complete(
        &self,
        key: usize,
        (dev, id): (Name, Option<u32>),
        parents: &[Parent],
        fixtures: [usize; 2],
    ) -> bool {
        let rename =
            |identity: &mut Identity| (identity.dev, identity.id) = (dev, id.or(identity.id));
        let is_done = self.edit_young(key, |object, crib| {
            let is_blank = object.account == 0 && !crib.has_parents() && parents.len() <= PARENTS;
            let holder = accounts::holder(object.category, dev, object.owner());
            let account = holder.and_then(|holder| self.accounts.open_for(dev, holder));
            let Some(account) = account.filter(|_| is_blank) else {
                return false;
            };
            let mut identity = object.identity();
            rename(&mut identity);
            object.set_identity(&identity);
            let now = Os::now();
            crib.set_parents(parents, now);
            crib.set_fixtures(fixtures, now);
            object.account = account.enter(object.category, true);
            true
        });
        if is_done || !self.confirm(key) {
            return is_done;
        }
        for parent in merged(parents).chain(merged(&fixtures.map(Parent::fixture))) {
            self.link(key, parent);
        }
        self.relabel(key, rename);
        true
    }

    /// Changes how an object is named, but for its serial and category.
    pub(crate) fn relabel(&self, key: usize, change: impl FnOnce(&mut Identity)) -> Option<()> {
        let graph = &mut *self.graph.lock();
        let object = &mut *self.index.find(key)?.1;
        let mut identity = object.identity();
        change(&mut identity);
        object.set_identity(&identity);
        self.enter_account(graph, object);
        Some(())
    }
}
