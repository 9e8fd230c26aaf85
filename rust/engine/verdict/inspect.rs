// SPDX-License-Identifier: GPL-2.0

//! Copies objects out for readers, one at a time, so that no lock is held while they print.

use super::blame::{
    Question,
    Worksheet, //
};
use crate::{
    engine::ledger::{
        edges::Hold,
        lifecycle::PARENTS_MAX,
        object::{
            Object,
            Summary, //
        },
        Ledger, //
    },
    os::platform::{
        Array,
        NoMemory,
        Os,
        Platform, //
    }, //
};

/// Which objects a reader wants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Among {
    Live,
    /// Live objects that have tallies.
    Held,
    Dead,
}

/// A reader's place in the ledger, and its copy of the object there.
pub(crate) struct Inspector {
    among: Among,
    index: u32,
    pub(crate) summary: Summary,
    /// Zero ends them.
    parents: Array<u64>,
    pub(crate) worksheet: Worksheet,
}

impl Inspector {
    pub(crate) fn new(among: Among) -> Result<Self, NoMemory> {
        Ok(Self {
            among,
            index: 0,
            summary: Summary::default(),
            parents: Array::new(PARENTS_MAX, || 0)?,
            worksheet: Worksheet::new()?,
        })
    }

    /// The serials of the live objects that it holds.
    pub(crate) fn parents(&self) -> impl Iterator<Item = u64> + '_ {
        self.parents.iter().copied().take_while(|it| *it != 0)
    }

    /// Moves to the next object. Returns false at the end. May sleep.
    pub(crate) fn advance(&mut self, ledger: &Ledger) -> bool {
        let high = ledger.graph.lock().slots.high();
        while self.index < high {
            self.index = self.index.saturating_add(1);
            Os::relax();
            if self.copy(ledger).is_some() {
                return true;
            }
        }
        false
    }

    fn wants(&self, object: &Object) -> bool {
        match self.among {
            Among::Live => object.is_live(),
            Among::Held => object.is_live() && object.tallies.iter().next().is_some(),
            Among::Dead => object.is(Object::DEAD) && !object.is(Object::EVICTED),
        }
    }

    fn copy(&mut self, ledger: &Ledger) -> Option<()> {
        let slot = ledger.index.slots.get(self.index)?;
        {
            let object = slot.object.lock();
            if !self.wants(&object) || !ledger.coverage.shown.has(object.category) {
                return None;
            }
            self.summary = ledger.summary(self.index, &object);
            if self.among != Among::Live {
                self.worksheet.load(ledger, &object);
            }
        }

        match self.among {
            Among::Live => {
                let graph = ledger.graph.lock();
                if slot.object.lock().label.serial != self.summary.identity.serial {
                    return None;
                }
                let edges = ledger.edges.parents(&graph, slot);
                let parents = edges
                    .filter(|it| it.hold() != Hold::Member)
                    .filter_map(|edge| {
                        let parent = ledger.index.slots.get(edge.parent.get())?.object.lock();
                        parent.is_live().then_some(parent.label.serial)
                    });
                self.parents
                    .iter_mut()
                    .zip(parents.chain([0]))
                    .for_each(|(to, from)| *to = from);
            }
            Among::Held => {
                let children = || ledger.edges.children(&ledger.graph.lock(), slot);
                self.worksheet
                    .blame(&ledger.symbols, &children, Question::default());
            }
            Among::Dead => {}
        }
        Some(())
    }
}
