// SPDX-License-Identifier: GPL-2.0

//! Births of objects. links.rs has changes of name or parent, and deaths.rs the end of an object's life.

use super::{
    details::Details,
    edges::{
        Child,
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
        Stamp,
        Ticks, //
    }, //
};

/// An edge to the object at `key`. It is left out if the ledger has no such object.
#[derive(Clone, Copy)]
pub(crate) struct Parent {
    pub(crate) key: usize,
    pub(crate) hold: Hold,
}

impl Parent {
    /// It stands for no edge.
    pub(crate) const NONE: Self = Self {
        key: 0,
        hold: Hold::Member,
    };

    /// The edge to one of [`Birth::fixtures`].
    pub(super) fn fixture(key: usize) -> Self {
        let hold = Hold::Once;
        Self { key, hold }
    }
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
    /// One that is here twice is held twice, as is the CQ of both of a QP's queues.
    pub(crate) parents: &'a [Parent],
    /// The keys of the parents that it holds once each and may swap for others, or zero. They are of a
    /// [`Trait::Fixture`] kind, as a QP's GID entries are.
    pub(crate) fixtures: [usize; 2],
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
    /// Gives a blank object the facts that every object has.
    #[inline(always)]
    pub(super) fn describe(&self, object: &mut Object, serial: u64, time: Ticks) {
        object.set_identity(&Identity {
            serial,
            ..self.identity
        });
        (object.count, object.born) = (self.count, time);
        (object.site, object.stack) = (self.site, self.stack);
        object.set(Object::FOUND, self.found);
        object.set(Object::PARTIAL, self.partial);
        object.set(Object::UNLISTED, self.unlisted);
    }

    #[inline(always)]
    pub(super) fn has_memory(&self) -> bool {
        matches!(self.details, Details::Region(_)) && self.identity.category.is(Trait::Memory)
    }

    /// Whether the object can be born without the graph lock: it is a driver's count with no parent and
    /// no process.
    #[inline(always)]
    fn is_local(&self) -> bool {
        self.identity.category == Category::Driver
            && self.parents.is_empty()
            && matches!(self.owner, Owner::Module(_))
    }
}

/// A tenant may have this many times as many live objects as it leaves room for.
const SHARE_MULTIPLE: u32 = 7;

impl Ledger {
    pub(crate) fn create(&self, mut birth: Birth<'_>) -> Option<Handle> {
        // Two CPUs can find the same object at once, and the graph lock lets only one enter it. A tracked count
        // has a lock of its own for that.
        let is_contested = birth.found && birth.count != Count::Tracked;
        let handle = match birth.is_local() && !is_contested && birth.key != 0 {
            true => self.create_locally(&mut birth),
            false => self.try_young(&birth),
        };
        handle.or_else(|| self.create_in_graph(&mut birth))
    }

    #[inline(never)]
    fn try_young(&self, birth: &Birth<'_>) -> Option<Handle> {
        let owner = match birth.owner {
            Owner::Module(name) => Owner::Module(name),
            Owner::Process(process) => Owner::Process(process.mark()?),
        };
        self.create_young(birth, owner)
    }

    fn create_in_graph(&self, birth: &mut Birth<'_>) -> Option<Handle> {
        // Near a limit, the young have to be counted before this birth is judged.
        if !self.nursery.is_open() {
            self.settle_all();
        }
        let graph = &mut *self.graph.lock();
        self.settled_at(graph, birth.key);
        if let Some((slot, mut object)) = self.index.find(birth.key) {
            let index = slot.index();
            let serial = object.label.serial;
            // A tracked count can be freed unseen, and something else be made in its place.
            if birth.found && object.is_live() && object.count != Count::Tracked {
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
        self.nursery.close(graph.taken);
        let child = Child {
            index,
            slot,
            is_dying: false,
            is_cm_id: category.is(Trait::Connection),
        };
        self.link_all(graph, child, birth.parents, Ticks::MAX);
        self.link_all(
            graph,
            child,
            &birth.fixtures.map(Parent::fixture),
            Ticks::MAX,
        );

        let object = &mut *slot.lock_within(graph);
        let (serial, stamp) = (self.serials.take(), Os::stamp());
        self.describe(object, birth, serial, &stamp);
        object.set(Object::LOCAL, birth.is_local());
        if let Owner::Module(name) = birth.owner {
            object.set_owner(Owner::Module(name));
        }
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
        let spare = birth
            .has_memory()
            .then(|| graph.regions.take(&self.regions))
            .flatten();
        let details = self.add_details_to(spare, category, &birth.details);
        details.give_to(object);
        self.count_in_pinned(object, 1);
        self.announce((index, slot), object, birth, &stamp, details.shown);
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
        for key in birth
            .parents
            .iter()
            .map(|parent| parent.key)
            .chain(birth.fixtures)
        {
            self.make_partial(graph, key);
        }
    }

    /// Fills in all of a new object that does not need the graph, but for its owner.
    #[inline(always)]
    pub(super) fn describe(
        &self,
        object: &mut Object,
        birth: &mut Birth<'_>,
        serial: u64,
        stamp: &Stamp,
    ) {
        birth.describe(object, serial, stamp.time);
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

    /// Says that the destruction of the live object at `key` has begun. Returns that object, and
    /// whether this is news.
    #[inline(always)]
    pub(crate) fn begin_destroy(&self, key: usize) -> Option<(Handle, bool)> {
        let (index, mut object) = self.lock(key)?;
        let handle = object.handle(index);
        if object.is_young() {
            return Some((handle, object.mark(Object::DYING)));
        }
        let (is_live, is_dying) = (object.is_live(), object.is(Object::DYING));
        drop(object);
        is_live.then(|| (handle, !is_dying && self.set_dying(handle, true)))
    }

    /// Says that an object's destruction has begun, or has been called off. Returns whether that
    /// is a change.
    #[inline(never)]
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
