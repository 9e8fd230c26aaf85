// SPDX-License-Identifier: GPL-2.0

//! The state that the rest of the engine works on: its creation, upkeep and coverage.

use super::{
    accounts::Accounts,
    drops::Drops,
    event::{
        Label,
        MessageInfo,
        Op,
        Record,
        Stamp,
        MESSAGE_MAX, //
    },
    finding::Findings,
    graph::{
        Edges,
        Graph,
        GRAVES, //
    },
    history::History,
    index::Index,
    lock::{
        Guard,
        Lock,
        ObjectGuard, //
    },
    object::{
        Balance,
        Count,
        Handle,
        Object, //
    },
    owners,
    platform::{
        LockClass,
        Os,
        Platform,
        Ticks, //
    },
    storage::{
        Boxed,
        Table, //
    },
    symbols::{
        Name,
        Site,
        SiteId,
        StackId,
        Symbols, //
    },
    tally::TallyPool,
    waits::Waits,
    Category,
    Level,
    Mask,
    NoMemory,
    Reason, //
};
use core::sync::atomic::{
    AtomicU32,
    AtomicU64,
    Ordering::Relaxed, //
};

/// A QP can name a device, a PD, two CQs, an SRQ and two GID entries.
const EDGES_PER_OBJECT: u32 = 7;

#[derive(Clone, Copy)]
pub(crate) struct Config {
    /// One more than the highest CPU number.
    pub(crate) cpus: u32,
    pub(crate) ring_bytes: usize,
    pub(crate) max_objects: u32,
    /// Where serials and ring positions start. Tests put it just below where they wrap.
    pub(crate) origin: u64,
}

/// The graph lock, on cache lines that gets and puts never read.
#[repr(align(64))]
pub(super) struct GraphLock(Lock<Graph>);

impl GraphLock {
    pub(super) fn lock(&self) -> Guard<'_, Graph> {
        self.0.lock()
    }
}

/// The larger parts are boxed, since it is made on a kernel stack.
pub(crate) struct Recorder {
    pub(crate) config: Config,
    pub(crate) symbols: Symbols,
    pub(crate) history: History,
    pub(crate) accounts: Accounts,
    pub(crate) drops: Boxed<Drops>,
    pub(super) index: Index,
    pub(super) edges: Edges,
    pub(super) owners: Table<owners::Entry>,
    pub(super) tallies: Boxed<TallyPool>,
    pub(super) graph: Boxed<GraphLock>,
    pub(super) findings: Boxed<Findings>,
    pub(super) waits: Boxed<Waits>,
    /// The categories that users asked for. Others may be in the ledger for their sake.
    shown: AtomicU32,
    /// For each category, the last time at which we may have missed an event.
    gaps: [AtomicU64; Category::COUNT],
}

impl Recorder {
    /// May sleep. No category is covered yet.
    pub(crate) fn new(config: Config) -> Result<Self, NoMemory> {
        let slots = config.max_objects.saturating_add(GRAVES * 2);
        let recorder = Self {
            config,
            symbols: Symbols::new()?,
            history: History::new(config.cpus, config.ring_bytes, config.origin)?,
            accounts: Accounts::new()?,
            drops: Boxed::new(|| Ok(Drops::default()))?,
            index: Index::new(slots, config.max_objects)?,
            edges: Edges(Table::new(slots.saturating_mul(EDGES_PER_OBJECT))?),
            owners: Table::new(slots)?,
            tallies: Boxed::new(|| {
                // SAFETY: `Tallies` live only in the objects of `index`, which are reached only
                // through this recorder and do not touch their tallies when dropped.
                unsafe { TallyPool::new() }
            })?,
            graph: Boxed::new(|| {
                Ok(GraphLock(Lock::new(
                    LockClass::Graph,
                    Graph::new(config.origin),
                )))
            })?,
            findings: Boxed::new(Findings::new)?,
            waits: Boxed::new(Waits::new)?,
            shown: AtomicU32::new(0),
            gaps: [const { AtomicU64::new(Ticks::MAX) }; Category::COUNT],
        };
        recorder.refill()?;
        Ok(recorder)
    }

    /// Tops up the pools that events draw on. May sleep.
    pub(crate) fn refill(&self) -> Result<(), NoMemory> {
        let (slots, edges, owners) = {
            let graph = self.graph.lock();
            let owners = graph.owners.stock.wanted();
            (graph.slots.wanted(), graph.edges.wanted(), owners)
        };
        self.index.slots.grow_to(slots)?;
        self.edges.0.grow_to(edges)?;
        self.owners.grow_to(owners)?;
        self.tallies.refill()
    }

    pub(crate) fn bytes(&self) -> usize {
        super::total([
            self.symbols.bytes(),
            self.history.bytes(),
            self.accounts.bytes(),
            self.index.bytes(),
            self.edges.0.bytes(),
            self.owners.bytes(),
            self.tallies.bytes(),
            self.findings.bytes(),
            self.waits.bytes(),
        ])
    }

    pub(crate) fn live_objects(&self) -> u32 {
        self.graph.lock().live
    }

    pub(crate) fn shown(&self) -> Mask {
        Mask::from_bits(self.shown.load(Relaxed))
    }

    pub(crate) fn show(&self, mask: Mask) {
        self.shown.store(mask.bits(), Relaxed);
    }

    fn gaps(&self, mask: Mask) -> impl Iterator<Item = &AtomicU64> {
        mask.iter().filter_map(|it| self.gaps.get(it as usize))
    }

    /// From now on we see every event of these categories.
    pub(crate) fn cover(&self, mask: Mask) {
        self.gaps(mask).for_each(|it| it.store(Os::now(), Relaxed));
    }

    /// From now on we may miss their events.
    pub(crate) fn uncover(&self, mask: Mask) {
        self.gaps(mask).for_each(|it| it.store(Ticks::MAX, Relaxed));
    }

    /// An event of one of these categories has just been lost.
    #[cold]
    pub(crate) fn missed(&self, mask: Mask, reason: Reason) {
        self.drops.count(reason);
        for gap in self.gaps(mask) {
            gap.fetch_max(Os::now(), Relaxed);
        }
    }

    pub(super) fn covered_since(&self, mask: Mask, time: Ticks) -> bool {
        self.gaps(mask).all(|gap| gap.load(Relaxed) < time)
    }

    pub(super) fn balance(&self, object: &Object) -> Balance {
        use Category::*;
        let children: &[Category] = match object.category {
            Pd => &[Qp, Srq, Mr, Mw, Ah, Wq],
            Cq => &[Qp, Srq, Wq],
            Srq => &[Qp],
            _ => &[],
        };
        let needed = Mask::of(children).with(Mask::of(&[object.category]));
        if object.count == Count::Open {
            Balance::Open
        } else if object.is(Object::PARTIAL) || !self.covered_since(needed, object.born) {
            Balance::Partial
        } else {
            Balance::Exact
        }
    }

    fn or_drop<T: Default>(&self, id: Option<T>) -> T {
        id.unwrap_or_else(|| {
            self.drops.count(Reason::Names);
            T::default()
        })
    }

    pub(crate) fn name(&self, text: &[u8]) -> Name {
        self.or_drop(self.symbols.add_name(text))
    }

    /// For an address or a netdev's name. A host can see any number of those, and they must not
    /// crowd out the names of code.
    pub(crate) fn passing_name(&self, text: &[u8]) -> Name {
        self.or_drop(match self.symbols.names_are_scarce() {
            true => self.symbols.find_name(text),
            false => self.symbols.add_name(text),
        })
    }

    pub(crate) fn site(&self, site: &Site) -> SiteId {
        self.or_drop(self.symbols.add_site(site))
    }

    pub(crate) fn stack(&self, frames: &[SiteId]) -> StackId {
        match frames {
            [] => StackId::NONE,
            _ => self.or_drop(self.symbols.add_stack(frames)),
        }
    }

    /// Locks the object at `key`, which may be in the graveyard.
    pub(super) fn lock(&self, key: usize) -> Option<(u32, ObjectGuard<'_, Object>)> {
        self.index.try_lock(key).or_else(|| self.lock_surely(key))
    }

    #[cold]
    fn lock_surely(&self, key: usize) -> Option<(u32, ObjectGuard<'_, Object>)> {
        if !self.index.may_have(key) {
            return None;
        }
        let (index, slot) = self.index.find(&self.graph.lock(), key)?;
        let object = slot.object.lock();
        (slot.key() == key).then_some((index, object))
    }

    /// The live object at `key`.
    pub(crate) fn handle(&self, key: usize) -> Option<Handle> {
        let (index, object) = self.lock(key)?;
        let serial = object.label.serial;
        object.is_live().then_some(Handle { index, serial })
    }

    pub(crate) fn category(&self, key: usize) -> Option<Category> {
        Some(self.lock(key)?.1.category)
    }

    /// Adds an event to the history of a locked object.
    pub(super) fn record(&self, object: &Object, stamp: &Stamp, op: Op, site: SiteId, value: i32) {
        if matches!(op, Op::Get | Op::Put) || self.shown().has(object.category) {
            let record = Record {
                stamp: *stamp,
                op,
                site,
                label: object.label,
                value,
            };
            self.history.push(object.category, &record);
            if Os::is_tracing() {
                Os::trace(self, object.category, &record);
            }
        }
    }

    /// Records a driver's message about the object at `key`, if there is one.
    pub(crate) fn message(
        &self,
        category: Category,
        level: Level,
        site: SiteId,
        key: usize,
        text: &[u8],
    ) -> Record {
        let kept = text.get(..MESSAGE_MAX).unwrap_or(text);
        let label = self.lock(key).map_or(Label::default(), |(_, object)| {
            match object.category.has_own_name() == category.has_own_name() {
                true => object.label,
                false => Label::new(object.label.serial, object.label.id(), Name::NONE),
            }
        });
        let info = MessageInfo {
            level,
            len: kept.len() as u8,
            cut: kept.len() < text.len(),
        };
        Os::alone(|| {
            let record = Record {
                stamp: Os::stamp(),
                op: Op::Message,
                site,
                label,
                value: info.pack(),
            };
            self.history.push_message(category, &record, kept);
            record
        })
    }
}
