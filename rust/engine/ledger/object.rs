// SPDX-License-Identifier: GPL-2.0

//! What the ledger knows of one object.

use super::{
    runs::RunSet,
    tally::{
        Key,
        Tallies,
        TallyPool, //
    }, //
};
use crate::{
    engine::base::{
        event::Label,
        kinds::{
            Category,
            Trait, //
        },
        named::named_enum,
        shares::Tenant,
        symbols::{
            Marker,
            Name,
            Site,
            SiteId,
            StackId, //
        }, //
    },
    os::platform::{
        Comm,
        Ticks, //
    }, //
};

/// What an object's count is, and how much of it we see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Count {
    /// A `usecnt`, or none: its children, and whatever drivers report through wrappers.
    #[default]
    Uses,
    /// Probes see both gets and puts.
    Probed,
    /// Probes see only some gets, or only some puts.
    Open,
    /// A driver's count that zero ends.
    Refcount,
    /// A driver's count that lives on at zero.
    Atomic,
    /// A module's own count, whose instructions are probed. See tracked.rs.
    Tracked,
}

named_enum! {
    /// How far an object's tallies can be trusted.
    Balance {
        Exact = "exact",
        Partial = "partial",
        Open = "open",
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Process {
    pub(crate) pid: u32,
    /// Its real user id, as the host knows it.
    pub(crate) uid: u32,
    pub(crate) netns: u32,
    /// When it started, which tells it from others that have had its pid.
    pub(crate) start: u64,
    pub(crate) comm: Comm,
    /// The path of its cgroup.
    pub(crate) cgroup: Name,
    pub(crate) tenant: Tenant,
    /// The runs that claimed the object when the process made it.
    pub(crate) runs: RunSet,
    /// A hash of the facts that the fields above were worked out from, but for `pid` and `runs`. It is
    /// zero if there is none.
    pub(crate) hash: u64,
}

impl Process {
    pub(super) fn mark(&self) -> Option<Mark> {
        Mark::new(self.pid, self.hash)
    }
}

/// Enough to recognise a [`Process`] that the ledger has, at a fraction of the cost of describing it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(super) pid: u32,
    pub(super) hash: u64,
}

impl Mark {
    #[inline(always)]
    pub(crate) fn new(pid: u32, hash: u64) -> Option<Self> {
        (hash != 0).then_some(Self { pid, hash })
    }
}

/// Whose an object is. The ledger keeps the index of a process, and reports get a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner<P = Process> {
    Module(Name),
    Process(P),
}

impl<P> Default for Owner<P> {
    fn default() -> Self {
        Self::Module(Name::NONE)
    }
}

impl Owner {
    pub(crate) fn process(&self) -> Option<&Process> {
        match self {
            Self::Module(_) => None,
            Self::Process(process) => Some(process),
        }
    }

    /// Whether both are one module, or one process in one cgroup.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let key = |it: &Process| (it.pid, it.start, it.cgroup);
        match (self, other) {
            (Self::Module(ours), Self::Module(theirs)) => ours == theirs,
            (Self::Process(ours), Self::Process(theirs)) => key(ours) == key(theirs),
            _ => false,
        }
    }

    pub(crate) fn tenant(&self) -> Option<Tenant> {
        self.process().map(|process| process.tenant)
    }

    pub(crate) fn mark_symbols(&self, marker: &Marker<'_>) {
        match self {
            Self::Module(name) => marker.name(*name),
            Self::Process(process) => marker.name(process.cgroup),
        }
    }
}

/// An object as a whole, in a way that a reused address or slot cannot be mistaken for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Handle {
    pub(crate) index: u32,
    pub(crate) serial: u64,
}

/// How users name an object.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub(crate) category: Category,
    pub(crate) dev: Name,
    pub(crate) id: Option<u32>,
    pub(crate) name: Name,
    /// Zero for something that is not in the ledger.
    pub(crate) serial: u64,
}

impl Identity {
    pub(crate) const fn of(category: Category) -> Self {
        Self {
            category,
            dev: Name::NONE,
            id: None,
            name: Name::NONE,
            serial: 0,
        }
    }

    pub(crate) fn mark_symbols(&self, marker: &Marker<'_>) {
        marker.name(self.dev);
        marker.name(self.name);
    }

    #[inline(always)]
    pub(crate) fn label(&self) -> Label {
        let name = match self.category.is(Trait::OwnName) {
            true => self.name,
            false => self.dev,
        };
        Label::new(self.serial, self.id, name)
    }
}

impl Default for Identity {
    fn default() -> Self {
        Self::of(Category::Driver)
    }
}

/// A provider's refusal to destroy an object.
#[derive(Clone, Copy)]
pub(crate) struct Failure {
    pub(crate) errno: u32,
    /// The provider's function. It is `NONE` if the object's owner may have given the provider good cause,
    /// by still using the object.
    pub(crate) call: SiteId,
}

impl Failure {
    /// Whether the provider is to blame for the failure on an object of this `category`. A context
    /// only bears the mark of a failure within it.
    pub(crate) fn is_providers(&self, category: Category) -> bool {
        self.call != SiteId::NONE && !category.is(Trait::Container)
    }
}

pub(crate) struct Object {
    /// Its serial is zero while the slot is free.
    pub(crate) label: Label,
    pub(crate) tallies: Tallies,
    /// The tally of the latest get. A vendor's object has no gets, and keeps the index of its memory here.
    pub(super) last_get: Key,
    pub(crate) category: Category,
    pub(crate) count: Count,
    flags: u16,
    pub(crate) dev: Name,
    /// Its name. An MR, a QP and a CM id have none, and keep their [`Details`] here instead, so that
    /// a slot stays two cache lines.
    pub(super) name_or_details: u32,
    pub(crate) site: SiteId,
    pub(crate) stack: StackId,
    /// Where its program made it, with the stack there. The agent says so soon after its birth.
    pub(crate) program: SiteId,
    /// A module's name, or with [`Self::PROCESS`] the index of a process.
    owner: u32,
    pub(super) account: u16,
    /// The low bits of the number of the latest finding about it, or zero.
    pub(crate) finding: u16,
    pub(crate) born: Ticks,
    /// A live object that is [`Self::FAILED`] has no use for these two, and keeps its failure there.
    /// Any other that is [`Self::ASKED_FOR`] keeps its [`RunSet`] in the first.
    /// So does a live [`Count::Tracked`] keep its value.
    pub(super) died: Ticks,
    pub(super) death_site: SiteId,
}

impl Object {
    /// It is in the graveyard.
    pub(crate) const DEAD: u16 = 1 << 0;
    /// Its destruction has begun, so its parents' counts may no longer include it.
    pub(crate) const DYING: u16 = 1 << 1;
    /// It has left the graveyard, and stays only because children name it.
    pub(crate) const EVICTED: u16 = 1 << 2;
    /// It is older than our knowledge of it.
    pub(crate) const FOUND: u16 = 1 << 3;
    /// Some of its events or children are missing.
    pub(crate) const PARTIAL: u16 = 1 << 4;
    /// A put has been paired against its tag, so tags prove nothing here.
    pub(crate) const MIXED: u16 = 1 << 5;
    /// Its count has been found wrong. Later faults follow from that one, and are not reported.
    pub(crate) const FAULTED: u16 = 1 << 6;
    /// It has been reported as leaked.
    pub(crate) const LEAKED: u16 = 1 << 7;
    /// It is a CQ whose tallies count shares of it, which its `usecnt` does not.
    pub(crate) const POOLED: u16 = 1 << 8;
    /// Its provider failed to destroy it. For a context: to destroy any object in it.
    pub(crate) const FAILED: u16 = 1 << 9;
    /// It lives on, though the core's list or table of its kind does not have it.
    pub(crate) const UNLISTED: u16 = 1 << 10;
    /// A process owns it.
    const PROCESS: u16 = 1 << 11;
    /// The kernel is destroying it or has done so, because its process ended or closed the device.
    pub(crate) const RECLAIMED: u16 = 1 << 12;
    /// It has never had an edge, so it can die without the graph lock. It is a driver's count (local.rs), or
    /// else it is young (young.rs).
    pub(super) const LOCAL: u16 = 1 << 13;
    /// A module made it within a process's system call, while some run was going on.
    const ASKED_FOR: u16 = 1 << 14;
    /// Its death may have been missed, and the RDMA stack has yet to show that it is still there.
    pub(crate) const DOUBTED: u16 = 1 << 15;

    pub(super) fn set_asked_for_by(&mut self, runs: RunSet) {
        self.set(Self::ASKED_FOR, true);
        self.died = runs.0;
    }

    /// For a module's live object: the runs of the process in whose system call it was made.
    pub(super) fn asked_for_by(&self) -> Option<RunSet> {
        (self.is(Self::ASKED_FOR) && !self.is(Self::DEAD | Self::FAILED))
            .then_some(RunSet(self.died))
    }

    pub(crate) fn died(&self) -> Option<Ticks> {
        self.is(Self::DEAD).then_some(self.died)
    }

    #[inline(always)]
    pub(crate) fn owner(&self) -> Owner<u32> {
        match self.is(Self::PROCESS) {
            true => Owner::Process(self.owner),
            false => Owner::Module(Name(self.owner)),
        }
    }

    #[inline(always)]
    pub(super) fn set_owner(&mut self, owner: Owner<u32>) {
        let (Owner::Process(word) | Owner::Module(Name(word))) = owner;
        self.set(Self::PROCESS, matches!(owner, Owner::Process(_)));
        self.owner = word;
    }

    #[inline(always)]
    fn has_details(&self) -> bool {
        self.category.is(Trait::Keys) || self.category.is(Trait::State)
    }

    pub(super) fn name(&self) -> Name {
        match self.has_details() {
            true => Name::NONE,
            false => Name(self.name_or_details),
        }
    }

    /// The index of its memory in the ledger's table of regions, or zero.
    #[inline(always)]
    pub(super) fn region(&self) -> u32 {
        match self.category {
            kind if kind.is(Trait::Keys) => self.name_or_details,
            kind if kind.is(Trait::Memory) => self.last_get.0,
            _ => 0,
        }
    }

    /// `word` is the index of its region, or its last notice.
    #[inline(always)]
    pub(super) fn set_details(&mut self, word: u32) {
        match self.has_details() {
            true => self.name_or_details = word,
            false => self.last_get.0 = word,
        }
    }

    #[inline(always)]
    pub(crate) fn is(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, flags: u16, on: bool) {
        self.flags = if on {
            self.flags | flags
        } else {
            self.flags & !flags
        };
    }

    /// Sets a flag, and returns whether it was clear before.
    pub(crate) fn mark(&mut self, flag: u16) -> bool {
        let was_clear = !self.is(flag);
        self.set(flag, true);
        was_clear
    }

    /// The handle of this object, which is in the slot at `index`.
    #[inline(always)]
    pub(crate) fn handle(&self, index: u32) -> Handle {
        let serial = self.label.serial;
        Handle { index, serial }
    }

    #[inline(always)]
    pub(super) fn is_young(&self) -> bool {
        self.is(Self::LOCAL) && self.category != Category::Driver
    }

    /// Makes a free or dead object blank for the next birth in its crib. It keeps its owner and tenant.
    #[inline(always)]
    pub(super) fn recycle(&mut self, pool: &TallyPool) {
        if self.tallies.has_block() {
            self.give_back_tallies(pool);
        }
        let mut label = self.label;
        label.rename(Label::default());
        *self = Self {
            label,
            owner: self.owner,
            flags: self.flags & Self::PROCESS,
            tallies: core::mem::take(&mut self.tallies),
            ..Self::default()
        };
    }

    #[cold]
    #[inline(never)]
    fn give_back_tallies(&mut self, pool: &TallyPool) {
        pool.give(core::mem::take(&mut self.tallies));
    }

    #[inline(always)]
    pub(crate) fn is_live(&self) -> bool {
        self.label.serial != 0 && !self.is(Self::DEAD)
    }

    pub(crate) fn failure(&self) -> Option<Failure> {
        (self.is(Self::FAILED) && self.is_live()).then_some(Failure {
            errno: self.died as u32,
            call: self.death_site,
        })
    }

    /// The call path of one of its sites. That of its first reference is its birth stack.
    pub(crate) fn stack_of(&self, id: SiteId, site: &Site) -> StackId {
        match id == self.site {
            true => self.stack,
            false => site.stack,
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity {
            category: self.category,
            dev: self.dev,
            id: self.label.id(),
            name: self.name(),
            serial: self.label.serial,
        }
    }

    /// All but those of its owner.
    pub(super) fn mark_symbols(&self, marker: &Marker<'_>) {
        self.identity().mark_symbols(marker);
        marker.site(self.site);
        marker.site(self.program);
        marker.site(self.death_site);
        marker.stack(self.stack);
        for tally in self.tallies.iter() {
            marker.site(tally.key.site());
        }
    }

    #[inline(always)]
    pub(super) fn set_identity(&mut self, identity: &Identity) {
        self.label.rename(identity.label());
        (self.category, self.dev) = (identity.category, identity.dev);
        if !self.has_details() {
            self.name_or_details = identity.name.0;
        }
    }
}

impl Default for Object {
    #[inline(always)]
    fn default() -> Self {
        Self {
            label: Label::default(),
            tallies: Tallies::default(),
            last_get: Key::NONE,
            category: Category::Driver,
            count: Count::default(),
            flags: 0,
            dev: Name::NONE,
            name_or_details: 0,
            site: SiteId::NONE,
            stack: StackId::NONE,
            program: SiteId::NONE,
            owner: 0,
            account: 0,
            finding: 0,
            born: 0,
            died: 0,
            death_site: SiteId::NONE,
        }
    }
}
