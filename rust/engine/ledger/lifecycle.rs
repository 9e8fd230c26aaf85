// SPDX-License-Identifier: GPL-2.0

//! Births of objects, and changes of name or parent. deaths.rs has the end of an object's life.

use super::{
    details::Details,
    edges::{
        Child,
        Edge,
        Hold, //
    },
    graph::Graph,
    index::Slot,
    object::{
        Count,
        Handle,
        Identity,
        Object,
        Owner,
        Process, //
    },
    references::Token,
    runs::{
        RunSet,
        Total, //
    },
    tally::{
        Key,
        Role, //
    },
    Ledger, //
};
use crate::{
    engine::base::{
        drops::{
            Reason,
            Scope, //
        },
        event::Op,
        kinds::{
            Category,
            Trait, //
        },
        symbols::{
            SiteId,
            StackId, //
        }, //
    },
    os::platform::{
        Os,
        Platform,
        Stamp, //
    }, //
};

/// An edge to the object at `key`. It is left out if the ledger has no such object.
#[derive(Clone, Copy)]
pub(crate) struct Parent {
    pub(crate) key: usize,
    pub(crate) hold: Hold,
}

#[derive(Default)]
pub(crate) struct Birth<'a> {
    /// The address of the object's count if it has one, so that wrappers and probes find the same
    /// object.
    pub(crate) key: usize,
    pub(crate) identity: Identity,
    pub(crate) owner: Owner<&'a Process>,
    pub(crate) count: Count,
    /// How many references the object starts with. Its birth site holds them, or nobody known if it was
    /// `found`.
    pub(crate) initial: u32,
    pub(crate) token: Option<&'a mut Token>,
    pub(crate) site: SiteId,
    pub(crate) stack: StackId,
    pub(crate) parents: &'a [Parent],
    /// The object was there before we looked, and may be in the ledger already.
    pub(crate) found: bool,
    /// The object may have holders that we cannot know of.
    pub(crate) partial: bool,
    /// The core has failed to put the object in its own list of resources.
    pub(crate) unlisted: bool,
    pub(crate) details: Details,
    /// For a module's object that a process's system call makes: the runs of that process.
    pub(crate) asked_for_by: Option<RunSet>,
}

impl Birth<'_> {
    /// Whether the object can be born without the graph lock: it is a driver's count with no parent and
    /// no process.
    fn is_local(&self) -> bool {
        self.identity.category == Category::Driver
            && self.parents.is_empty()
            && matches!(self.owner, Owner::Module(_))
    }
}

/// A tenant may have this many times as many live objects as it leaves room for.
const SHARE_MULTIPLE: u32 = 7;

/// A device holds the netdev of each of its ports, and a switch has a port for each function.
pub(crate) const PARENTS_MAX: usize = 1024;

impl Ledger {
    pub(crate) fn create(&self, mut birth: Birth<'_>) -> Option<Handle> {
        // Two CPUs can find the same object at once, and the graph lock lets only one enter it.
        let is_local = birth.is_local() && !birth.found && birth.key != 0;
        let handle = is_local.then(|| self.create_locally(&mut birth)).flatten();
        handle.or_else(|| self.create_in_graph(&mut birth))
    }

    fn create_in_graph(&self, birth: &mut Birth<'_>) -> Option<Handle> {
        let graph = &mut *self.graph.lock();
        if let Some((index, slot, mut object)) = self.index.find(birth.key) {
            let serial = object.label.serial;
            if birth.found && object.is_live() {
                object.set(Object::DOUBTED, false);
                return Some(Handle { index, serial });
            }
            self.index.remove(slot);
            // The hook that ends a dying object runs after its memory is freed. And when a context closes,
            // uverbs frees the handle of a vendor's object even if the provider keeps the object.
            let is_kept = object.category.is(Trait::OutlivesHandle) && object.is(Object::FAILED);
            if !object.is(Object::DEAD | Object::DYING) && !is_kept {
                let (expected, category) =
                    (object.is(Object::FOUND | Object::DOUBTED), object.category);
                drop(object);
                self.bury(graph, Handle { index, serial }, None);
                if !expected {
                    self.coverage.drops.count(category, Reason::MissedDeath);
                }
            }
        }

        let category = birth.identity.category;
        let (index, slot) = match self.take_slot(graph, birth) {
            Ok(taken) => taken,
            Err(scope) => {
                self.turn_away(graph, birth, scope);
                return None;
            }
        };
        graph.taken = graph.taken.wrapping_add(1);
        let child = Child {
            index,
            slot,
            is_dying: false,
            is_cm_id: category.is(Trait::Connection),
        };
        for parent in birth.parents {
            self.link_to(graph, child, *parent);
        }

        let object = &mut *slot.lock_within(graph);
        let (serial, stamp) = (self.serials.take(), Os::stamp());
        self.describe(object, birth, serial, &stamp);
        if let Owner::Process(process) = birth.owner {
            let owner = graph.owners.get(&self.owners, process).unwrap_or_else(|| {
                self.coverage.drops.count(category, Reason::OwnerPool);
                self.runs.count(process.runs, Total::Missed);
                0
            });
            object.set_owner(Owner::Process(owner));
            object.label.set_tenant(process.tenant);
            self.count_in_share(object, 1);
        } else if let Some(runs) = birth.asked_for_by {
            object.set_asked_for_by(runs);
        }
        self.enter_account(graph, object);
        let value = self.add_details(graph, object, &birth.details);
        self.announce((index, slot), object, birth, &stamp, value);
        if self.runs.active() != RunSet::NONE && !birth.found {
            self.tell_runs_of_birth(object);
        }
        Some(Handle { index, serial })
    }

    /// Takes a free slot. An error says whether there is no room for anybody, or only none for this
    /// tenant.
    fn take_slot(&self, graph: &mut Graph, birth: &Birth<'_>) -> Result<(u32, &Slot), Scope> {
        let free = self.config.max_objects.saturating_sub(graph.taken);
        let is_over_share = |process: &Process| {
            // No share is used up for as long as half of the ledger is free.
            free < graph.taken
                && !self
                    .shares
                    .usage(process.tenant)
                    .allows_more(free, SHARE_MULTIPLE)
        };
        let lack = match birth.owner {
            _ if birth.key == 0 => return Err(Scope::Tenant),
            _ if free == 0 => Scope::All,
            Owner::Process(process) if is_over_share(process) => Scope::Tenant,
            _ => return graph.slots.take(&self.index.slots).ok_or(Scope::All),
        };
        graph.was_full = true;
        Err(lack)
    }

    #[cold]
    fn turn_away(&self, graph: &Graph, birth: &Birth<'_>, scope: Scope) {
        self.coverage.fall_behind(scope, birth.identity.category);
        if let Owner::Process(process) = birth.owner {
            self.runs.count(process.runs, Total::Missed);
        }
        for parent in birth.parents {
            self.make_partial(graph, parent.key);
        }
    }

    /// Fills in all of a new object that does not need the graph.
    #[inline(always)]
    pub(super) fn describe(
        &self,
        object: &mut Object,
        birth: &mut Birth<'_>,
        serial: u64,
        stamp: &Stamp,
    ) {
        object.set_identity(&Identity {
            serial,
            ..birth.identity
        });
        (object.count, object.born) = (birth.count, stamp.time);
        (object.site, object.stack) = (birth.site, birth.stack);
        object.set(Object::FOUND, birth.found);
        object.set(Object::PARTIAL, birth.partial);
        object.set(Object::UNLISTED, birth.unlisted);
        object.set(Object::LOCAL, birth.is_local());
        if let Owner::Module(name) = birth.owner {
            object.set_owner(Owner::Module(name));
        }
        if birth.initial != 0 {
            let site = if birth.found {
                SiteId::NONE
            } else {
                birth.site
            };
            let role = birth.token.take().map_or(Role::Get, |token| {
                *token = Token::new(serial, site);
                Role::TokenGet
            });
            object.last_get = Key::new(site, role);
            if let Some(tally) = self.tally(object, object.last_get) {
                tally.get(stamp, 0, birth.initial);
            }
        }
    }

    /// Puts a new object in the hash table, and its birth in history with this `value`.
    #[inline(always)]
    pub(super) fn announce(
        &self,
        (index, slot): (u32, &Slot),
        object: &Object,
        birth: &Birth<'_>,
        stamp: &Stamp,
        value: i32,
    ) {
        self.index.insert(index, slot, birth.key);
        let op = if birth.found { Op::Found } else { Op::Create };
        self.record(object, stamp, op, birth.site, value);
    }

    /// The live object at `key`, for either end of an edge. From now on it needs the graph lock to die.
    fn for_edge(&self, _graph: &Graph, key: usize) -> Option<Child<'_>> {
        let (index, slot, mut object) = self.index.find(key)?;
        object.set(Object::LOCAL, false);
        object.is_live().then_some(Child {
            index,
            slot,
            is_dying: object.is(Object::DYING),
            is_cm_id: object.category.is(Trait::Connection),
        })
    }

    /// An edge to the object at `key` could not be kept.
    fn lose_edge(&self, graph: &Graph, key: usize) {
        if let Some(category) = self.make_partial(graph, key) {
            self.coverage.drops.count(category, Reason::EdgePool);
        }
    }

    fn make_partial(&self, _graph: &Graph, key: usize) -> Option<Category> {
        let (.., mut object) = self.index.find(key)?;
        object.set(Object::PARTIAL, true);
        Some(object.category)
    }

    fn link_to(&self, graph: &mut Graph, child: Child<'_>, parent: Parent) {
        let Some(found) = self
            .for_edge(graph, parent.key)
            .map(|it| (it.index, it.slot))
        else {
            return;
        };
        if self.edges.link(graph, child, found, parent.hold).is_none() {
            self.lose_edge(graph, parent.key);
        }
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
        let child = self.for_edge(graph, child)?;
        let target = self.index.find(parent.key)?.0;
        let mut edges = self.edges.parents(graph, child.slot);
        if target == child.index || edges.any(|edge| edge.parent.get() == target) {
            return Some(());
        }
        drop(edges);
        match self.edges.parents(graph, child.slot).count() < PARENTS_MAX {
            true => self.link_to(graph, child, parent),
            false => self.lose_edge(graph, parent.key),
        }
        Some(())
    }

    pub(crate) fn unlink(&self, child: usize, parent: usize) -> Option<()> {
        let graph = &mut *self.graph.lock();
        let child = self.index.find(child)?.1;
        let parent = self.index.find(parent)?.0;
        self.unlink_where(graph, child, |edge| edge.parent.get() == parent);
        Some(())
    }

    /// Removes all of a child's edges, of which it may have too many for one hold of the lock.
    pub(crate) fn unlink_all(&self, key: usize) -> Option<()> {
        loop {
            let graph = &mut *self.graph.lock();
            let child = self.index.find(key)?.1;
            let Some(parent) = self.edges.unlink(graph, &self.index.slots, child, |_| true) else {
                return Some(());
            };
            self.free_if_unused(graph, parent);
        }
    }

    /// Replaces a child's edges to objects of `category`.
    pub(crate) fn reparent(&self, key: usize, category: Category, to: &[Parent]) -> Option<()> {
        let graph = &mut *self.graph.lock();
        let child = self.for_edge(graph, key)?;
        self.unlink_where(graph, child.slot, |edge| {
            let parent = self.index.slots.get(edge.parent.get());
            parent.is_some_and(|it| it.object.lock().category == category)
        });
        for parent in to {
            self.link_to(graph, child, *parent);
        }
        Some(())
    }

    /// Changes how an object is named, but for its serial and category.
    pub(crate) fn relabel(&self, key: usize, change: impl FnOnce(&mut Identity)) -> Option<()> {
        let graph = &mut *self.graph.lock();
        let object = &mut *self.index.find(key)?.2;
        let mut identity = object.identity();
        change(&mut identity);
        object.set_identity(&identity);
        self.enter_account(graph, object);
        Some(())
    }

    /// Says that an object's destruction has begun, or has been called off. Returns whether that
    /// is a change.
    pub(crate) fn set_dying(&self, handle: Handle, dying: bool) -> bool {
        let graph = self.graph.lock();
        self.index.lock(handle).is_some_and(|(slot, mut object)| {
            let changes = object.is(Object::DYING) != dying;
            if changes {
                object.set(Object::DYING, dying);
                self.edges.toggle_dying(&graph, &self.index.slots, slot);
            }
            changes
        })
    }

    pub(crate) fn set_unlisted(&self, handle: Handle) {
        if let Some((_, mut object)) = self.index.lock(handle) {
            object.set(Object::UNLISTED, true);
        }
    }
}
