// SPDX-License-Identifier: GPL-2.0

//! The ledger: every live object, its parents, and what each call site has done to it.
//!
//! It reaches no verdict. An event that cannot be right comes back as a [`references::Fault`].

pub(crate) mod accounts;
mod claiming;
mod deaths;
pub(crate) mod details;
mod doubt;
pub(super) mod edges;
pub(super) mod failures;
pub(crate) mod families;
mod graph;
mod graveyard;
pub(super) mod index;
pub(super) mod lifecycle;
pub(super) mod links;
mod loans;
mod local;
mod memos;
mod nursery;
pub(crate) mod object;
pub(super) mod owners;
mod pairing;
pub(super) mod programs;
pub(super) mod receipts;
mod reclaim;
pub(super) mod references;
pub(crate) mod runs;
mod serials;
pub(crate) mod shortcuts;
pub(super) mod sink;
pub(super) mod sites;
pub(super) mod summary;
pub(crate) mod tally;
mod tombs;
pub(crate) mod tracked;
pub(crate) mod traffic;
mod users;
mod walk;
mod young;

use super::{
    base::{
        coverage::Coverage,
        kinds::Category,
        lock::{
            Guard,
            Lock,
            ObjectGuard, //
        },
        mask::Mask,
        shares::Shares,
        storage::Table,
        symbols::{
            Name,
            Symbols, //
        },
        total,
        unwind::Unwinder, //
    },
    history::History, //
};
use crate::os::platform::{
    Boxed,
    LockClass,
    NoMemory,
    OnceBox,
    Os,
    Platform,
    Ticks, //
};
use accounts::Accounts;
use edges::Edges;
use graph::Graph;
use graveyard::GRAVES;
use index::Index;
use local::Locals;
use nursery::Nursery;
use object::{
    Handle,
    Object, //
};
use runs::Runs;
use serials::Serials;
use sink::EventSink;
use tally::TallyPool;
use traffic::Traffic;

#[derive(Clone, Copy)]
pub(crate) struct Config {
    /// One more than the highest CPU number.
    pub(crate) cpus: u32,
    pub(crate) ring_bytes: usize,
    pub(crate) max_objects: u32,
    pub(crate) max_findings: u32,
    pub(crate) max_symbols: u32,
    /// Where serials and ring positions start. Tests put it just below where they wrap.
    pub(crate) origin: u64,
    /// How far the key of an object can lie from its address, for the commonest kinds.
    pub(crate) key_offsets: [usize; 4],
}

/// The graph lock, on cache lines that gets and puts never read.
#[repr(align(64))]
struct GraphLock(Lock<Graph>);

impl GraphLock {
    fn lock(&self) -> Guard<'_, Graph> {
        self.0.lock()
    }
}

/// The larger parts are boxed, since it is made on a kernel stack.
pub(crate) struct Ledger {
    pub(crate) config: Config,
    pub(crate) coverage: Coverage,
    pub(crate) symbols: Symbols,
    pub(crate) unwinder: Unwinder,
    pub(crate) history: History,
    pub(crate) accounts: Accounts,
    /// Made when the `counters` category is first turned on.
    pub(crate) traffic: OnceBox<Traffic>,
    pub(super) index: Index,
    pub(super) edges: Edges,
    /// It lacks the young objects. See [`Self::graph`].
    graph: Boxed<GraphLock>,
    pub(crate) agent: programs::AgentCounts,
    pub(crate) runs: Runs,
    pub(crate) families: Boxed<families::Families>,
    pub(crate) receipts: Boxed<receipts::Receipts>,
    pub(crate) users: Boxed<users::Users>,
    tombs: tombs::Tombs,
    /// How many live objects each tenant has.
    shares: Shares,
    locals: Locals,
    memos: memos::Memos,
    nursery: Nursery,
    serials: Boxed<Serials>,
    owners: Table<owners::Entry>,
    regions: Table<details::RegionEntry>,
    tallies: TallyPool,
    sink: &'static dyn EventSink,
}

impl Ledger {
    /// May sleep. The pools are empty until [`Self::refill`].
    pub(super) fn new(
        config: Config,
        sink: &'static dyn EventSink,
    ) -> Result<Boxed<Self>, NoMemory> {
        // Each of the two takes kilobytes of stack, so one is not made within the other.
        let mut locals = Some(Locals::new(&config)?);
        Boxed::new(|| Self::with_locals(config, locals.take().ok_or(NoMemory)?, sink))
    }

    #[inline(never)]
    fn with_locals(
        config: Config,
        locals: Locals,
        sink: &'static dyn EventSink,
    ) -> Result<Self, NoMemory> {
        let nursery = Nursery::new(&config)?;
        let graves = [locals.graves(), nursery.capacity(), GRAVES * 2];
        let graves = graves.into_iter().fold(0, u32::saturating_add);
        let slots = config.max_objects.saturating_add(graves);
        let graph = || Lock::new(LockClass::Graph, Graph::new());
        Ok(Self {
            config,
            coverage: Coverage::new()?,
            symbols: Symbols::new(config.max_symbols)?,
            unwinder: Unwinder::new()?,
            history: History::new(config.cpus, config.ring_bytes, config.origin)?,
            accounts: Accounts::new()?,
            traffic: OnceBox::new(),
            index: Index::new(slots, config.max_objects)?,
            edges: Edges::new(slots)?,
            graph: Boxed::new(|| Ok(GraphLock(graph())))?,
            agent: programs::AgentCounts::new()?,
            runs: Runs::new()?,
            families: Boxed::new(families::Families::new)?,
            receipts: Boxed::new(receipts::Receipts::new)?,
            users: Boxed::new(users::Users::new)?,
            tombs: tombs::Tombs::new()?,
            shares: Shares::new()?,
            locals,
            nursery,
            memos: memos::Memos::new(&config)?,
            serials: Boxed::holding(Serials::after(config.origin))?,
            owners: Table::new(slots)?,
            regions: Table::new(slots)?,
            // SAFETY: `Tallies` live only in the objects of `index`, which are reached only through
            // this ledger and do not touch their tallies when dropped.
            tallies: unsafe { TallyPool::new() }?,
            sink,
        })
    }

    /// Tops up the pools that events draw on. May sleep.
    pub(crate) fn refill(&self) -> Result<(), NoMemory> {
        let [slots, edges, families, owners, regions, accounts] = {
            let graph = self.graph.lock();
            [
                graph.slots.wanted(),
                graph.edges.wanted(),
                graph.families.wanted(),
                graph.owners.free.wanted(),
                graph.regions.wanted(),
                graph.accounts.wanted(),
            ]
        };
        self.traffic.get().inspect(|it| it.refill());
        self.index.slots.grow_to(slots)?;
        self.edges.grow_to(edges, families)?;
        self.owners.grow_to(owners)?;
        self.regions.grow_to(regions)?;
        self.accounts.table.grow_to(accounts)?;
        self.tallies.refill()?;
        self.receipts.refill()?;
        self.nursery.refill()
    }

    pub(super) fn bytes(&self) -> usize {
        total([
            self.symbols.bytes(),
            self.unwinder.bytes(),
            self.history.bytes(),
            self.accounts.bytes(),
            self.index.bytes(),
            self.edges.bytes(),
            self.locals.bytes(),
            self.memos.bytes(),
            self.nursery.bytes(),
            self.shares.bytes(),
            self.agent.bytes(),
            self.runs.bytes(),
            self.families.bytes(),
            self.receipts.bytes(),
            self.tombs.bytes(),
            self.owners.bytes(),
            self.regions.bytes(),
            self.tallies.bytes(),
            self.traffic.get().map_or(0, Traffic::bytes),
        ])
    }

    pub(crate) fn live_objects(&self) -> u32 {
        let taken = self.graph().taken;
        taken.saturating_sub(self.locals.spares())
    }

    /// Whether `max_objects` has ever kept an object out.
    pub(crate) fn was_full(&self) -> bool {
        self.graph.lock().was_full
    }

    /// Whether objects were kept out, and there is enough room now to make looking for them worthwhile.
    pub(crate) fn can_catch_up(&self) -> bool {
        let most = self.config.max_objects;
        self.coverage.lacking() != Mask::NONE
            && self.live_objects() <= most.saturating_sub(most / 4)
    }

    /// Locks the object at `key`, which may be in the graveyard.
    #[inline]
    pub(super) fn lock(&self, key: usize) -> Option<(u32, ObjectGuard<'_, Object>)> {
        self.index.lock_at(key)
    }

    /// The live object at `key`.
    #[inline]
    pub(crate) fn handle(&self, key: usize) -> Option<Handle> {
        let (index, object) = self.lock(key)?;
        let serial = object.label.serial;
        object.is_live().then_some(Handle { index, serial })
    }

    /// Where the object at `key` is, for a caller that keeps it from dying meanwhile, or zero. It costs a
    /// fourth of [`Self::handle`], and is for a caller that will seldom need the handle.
    #[inline(always)]
    pub(crate) fn slot_of(&self, key: usize) -> u32 {
        self.index.slot_of(key)
    }

    /// The object that was in this slot at that `time`, if it is still there, live or dead.
    pub(crate) fn handle_at(&self, index: u32, time: Ticks) -> Option<Handle> {
        let object = self.index.slots.get(index)?.object.lock();
        (object.label.serial != 0 && object.born <= time).then(|| object.handle(index))
    }

    /// Each slot that has ever been used, with its index. Other tasks may run between two slots.
    pub(crate) fn slots(&self) -> impl DoubleEndedIterator<Item = (u32, &index::Slot)> {
        self.slots_after(0)
    }

    pub(crate) fn slots_after(
        &self,
        index: u32,
    ) -> impl DoubleEndedIterator<Item = (u32, &index::Slot)> {
        let high = self.graph.lock().slots.high();
        (index.saturating_add(1)..=high).filter_map(|index| {
            Os::relax();
            Some((index, self.index.slots.get(index)?))
        })
    }

    /// The name of the live device at `key`.
    pub(crate) fn device_at(&self, key: usize) -> Option<Name> {
        let (_, object) = self.lock(key)?;
        let is_known = object.is_live() && object.category == Category::Device;
        (is_known && object.dev != Name::NONE).then_some(object.dev)
    }

    pub(crate) fn category(&self, key: usize) -> Option<Category> {
        Some(self.lock(key)?.1.category)
    }
}
