// SPDX-License-Identifier: GPL-2.0

//! Copies objects out of the ledger for readers, one at a time, so that no lock is held while they print.

use super::prelude::*;
use crate::engine::ledger::links::PARENTS_MAX;

/// Which objects a reader wants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Among {
    /// Live objects, with their parents.
    Live,
    /// Live objects that have had gets or puts, with the call paths that hold them.
    Held,
    /// The objects in the graveyard, with their last events.
    Dead,
}

/// A reader's place in the ledger, and its copy of the object there.
pub(crate) struct Inspector {
    among: Among,
    pub(crate) summary: Summary,
    /// The serials of the live objects that this object holds. A zero ends them.
    parents: Array<u64>,
    pub(crate) worksheet: Worksheet,
    is_doubtful: bool,
}

impl Inspector {
    pub(crate) fn new(among: Among) -> Result<Self, NoMemory> {
        Ok(Self {
            among,
            summary: Summary::default(),
            parents: Array::new(PARENTS_MAX, || 0)?,
            worksheet: Worksheet::new()?,
            is_doubtful: false,
        })
    }

    pub(crate) fn parents(&self) -> impl Iterator<Item = u64> + '_ {
        self.parents
            .iter()
            .copied()
            .take_while(|serial| *serial != 0)
    }

    /// The next call path that holds the present object.
    pub(crate) fn next_claim(&mut self) -> Option<Claim> {
        let mut claim = self.worksheet.next_claim()?;
        if self.is_doubtful {
            (claim.count, claim.basis) = (None, Basis::None);
        }
        Some(claim)
    }

    /// Moves to the next object. Returns false at the end. May sleep.
    pub(crate) fn advance(&mut self, ledger: &Ledger) -> bool {
        let mut slots = ledger.slots_after(self.summary.index);
        slots.any(|(index, slot)| self.copy(ledger, index, slot))
    }

    /// Returns false if the slot has no object that the reader wants.
    fn copy(&mut self, ledger: &Ledger, index: u32, slot: &Slot) -> bool {
        self.is_doubtful = self.among == Among::Held && ledger.is_doubtful_count(slot);
        let object = slot.object.lock();
        let is_wanted = match self.among {
            Among::Live => object.is_live(),
            Among::Held => object.is_live() && object.tallies.iter().next().is_some(),
            Among::Dead => object.is(Object::DEAD) && !object.is(Object::EVICTED),
        };
        if !is_wanted || !ledger.coverage.shown.has(object.category) {
            return false;
        }
        self.summary = ledger.summary(index, &object);
        if self.among != Among::Live {
            self.worksheet.load(ledger, &object);
        }
        drop(object);

        if self.among == Among::Live {
            return self.copy_parents(ledger, slot);
        }
        if self.among == Among::Held {
            let children = || ledger.edges.children(&ledger.graph(), slot);
            self.worksheet
                .blame(&ledger.symbols, &children, Question::default());
        }
        true
    }

    /// Returns false if another object has taken the slot since the summary was copied.
    fn copy_parents(&mut self, ledger: &Ledger, slot: &Slot) -> bool {
        let graph = ledger.graph();
        if slot.object.lock().label.serial != self.summary.identity.serial {
            return false;
        }
        let edges = ledger.edges.parents(&graph, slot);
        let serials = edges
            .filter(|edge| edge.hold() != Hold::Member)
            .filter_map(|edge| {
                let parent = ledger.index.slots.get(edge.parent.get())?.object.lock();
                parent.is_live().then_some(parent.label.serial)
            });
        for (place, serial) in self.parents.iter_mut().zip(serials.chain([0])) {
            *place = serial;
        }
        true
    }
}
