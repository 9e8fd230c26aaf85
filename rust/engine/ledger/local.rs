// SPDX-License-Identifier: GPL-2.0

//! Births and deaths of drivers' counts, without the graph lock.
//!
//! A driver can have a count for each request, on every CPU at once. So each CPU has a graveyard for
//! the counts that die on it and never had an edge. Once that is full, each death frees a slot,
//! which the CPU keeps for its next birth. Only what does not balance out goes to the graph.

use super::{
    graveyard::{
        Graveyard,
        GRAVES, //
    },
    index::Slot,
    lifecycle::Birth,
    object::{
        Handle,
        Object,
        Owner, //
    },
    serials::Batch,
    Config,
    Ledger, //
};
use crate::{
    engine::base::{
        lock::Lock,
        storage::Link,
        symbols::Name, //
    },
    os::platform::{
        Array,
        LockClass,
        NoMemory,
        Os,
        Platform, //
    }, //
};

/// The CPUs' graveyards share this many graves, which are 8 MiB, but each has at least the second.
const ALL_GRAVES: u32 = 32768;
const FEWEST_GRAVES: u32 = 64;

/// The most spare slots of a CPU. They count toward `max_objects`, and are kept to a 16th of that.
const SPARES: u32 = 64;

/// How many serials a CPU takes at a time.
const SERIALS: u64 = 256;

struct Lists {
    graveyard: Graveyard,
    /// The first spare slot. They are chained through `next`.
    spare: u32,
    serials: Batch,
}

#[repr(align(64))]
struct Cpu {
    /// It is taken in place of the graph lock, never with it.
    lists: Lock<Lists>,
    /// How many spare slots there are. It changes under the lock, and is read without.
    spares: Link,
}

pub(super) struct Locals {
    cpus: Array<Cpu>,
    graves_each: u32,
    spares_each: u32,
}

impl Locals {
    #[inline(never)]
    pub(super) fn new(config: &Config) -> Result<Self, NoMemory> {
        let share = |all: u32| all.checked_div(config.cpus).unwrap_or(0);
        let graves_each = share(ALL_GRAVES).clamp(FEWEST_GRAVES, GRAVES);
        let lists = || Lists {
            graveyard: Graveyard::new(graves_each),
            spare: 0,
            serials: Batch::default(),
        };
        Ok(Self {
            cpus: Array::new(config.cpus as usize, || Cpu {
                lists: Lock::new(LockClass::Graph, lists()),
                spares: Link::default(),
            })?,
            graves_each,
            spares_each: share(config.max_objects / 16).min(SPARES),
        })
    }

    /// How many dead objects all the CPUs can keep.
    pub(super) fn graves(&self) -> u32 {
        self.graves_each.saturating_mul(self.cpus.len() as u32)
    }

    pub(super) fn spares(&self) -> u32 {
        let each = self.cpus.iter().map(|it| it.spares.get());
        each.fold(0, u32::saturating_add)
    }

    pub(super) fn bytes(&self) -> usize {
        self.cpus.bytes()
    }
}

impl Ledger {
    /// For a driver's count without parents. `None` if it takes the graph after all.
    pub(super) fn create_locally(&self, birth: &mut Birth<'_>) -> Option<Handle> {
        Os::alone(|| {
            if let Some((slot, earlier)) = self.index.find(birth.key) {
                if earlier.is_live() {
                    return None;
                }
                self.index.remove(slot);
            }
            let stamp = Os::stamp();
            let cpu = self.locals.cpus.get(stamp.cpu as usize)?;
            let (lists, slots) = (&mut *cpu.lists.lock(), &self.index.slots);
            let (index, slot) = (lists.spare, slots.get(lists.spare)?);
            lists.spare = slot.next.get();
            cpu.spares.add(-1);

            let serial = self.serials.take_from(&mut lists.serials, SERIALS);
            let object = &mut *slot.object.lock_alone();
            self.describe(object, birth, serial, &stamp);
            object.set(Object::LOCAL, true);
            if let Owner::Module(name) = birth.owner {
                object.set_owner(Owner::Module(name));
            }
            self.announce((index, slot), object, birth, &stamp, 0);
            Some(Handle { index, serial })
        })
    }

    /// Finds a grave for a count of the type `name`, which has just died on `cpu`.
    pub(super) fn bury_locally(&self, cpu: u32, index: u32, name: Name) {
        let Some(cpu) = self.locals.cpus.get(cpu as usize) else {
            return;
        };
        let mut lists = cpu.lists.lock();
        let oldest = lists.graveyard.push(&self.index.slots, index, name.0);
        if let Some((oldest, slot)) = oldest.and_then(|it| Some((it, self.index.slots.get(it)?))) {
            let object = &mut *slot.object.lock_alone();
            self.index.remove(slot);
            if cpu.spares.get() < self.locals.spares_each {
                // With its tallies at hand, the next birth need not lock their pool either.
                object.tallies = core::mem::take(object).tallies.emptied(&self.tallies);
                slot.next.set(core::mem::replace(&mut lists.spare, oldest));
                return cpu.spares.add(1);
            }
            object.set(Object::EVICTED, true);
        }
        drop(lists);

        let graph = &mut *self.graph.lock();
        graph.taken = graph.taken.wrapping_sub(1);
        oldest.and_then(|it| self.free_if_unused(graph, it));
    }

    /// Moves the dead of a module that has unloaded to the graph's graveyard. Otherwise every CPU
    /// could keep the symbols of its old builds in use. May sleep.
    pub(super) fn gather_graves(&self, module: Name) {
        let is_its = |slot: &Slot| slot.object.lock_alone().owner() == Owner::Module(module);
        for cpu in self.locals.cpus.iter() {
            let next = || cpu.lists.lock().graveyard.take(&self.index.slots, is_its);
            for (index, key) in core::iter::from_fn(next) {
                self.add_grave(&mut self.graph.lock(), index, true, key);
                Os::relax();
            }
        }
    }
}
