// SPDX-License-Identifier: GPL-2.0

//! Copies objects out for readers, one at a time, so that no lock is held while they print.

use super::{
    blame::Books,
    object::{
        Count,
        Object,
        Summary, //
    },
    platform::{
        Os,
        Platform, //
    },
    Hold,
    NoMemory,
    Recorder, //
};

const PARENTS_MAX: usize = 16;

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
    parents: [u64; PARENTS_MAX],
    pub(crate) books: Books,
}

impl Inspector {
    pub(crate) fn new(among: Among) -> Result<Self, NoMemory> {
        Ok(Self {
            among,
            index: 0,
            summary: Summary::default(),
            parents: [0; PARENTS_MAX],
            books: Books::new()?,
        })
    }

    /// The serials of the live objects that it holds.
    pub(crate) fn parents(&self) -> impl Iterator<Item = u64> + '_ {
        self.parents.iter().copied().take_while(|it| *it != 0)
    }

    /// Moves to the next object. Returns false at the end. May sleep.
    pub(crate) fn advance(&mut self, recorder: &Recorder) -> bool {
        let high = recorder.graph.lock().slots.high();
        while self.index < high {
            self.index = self.index.saturating_add(1);
            Os::relax();
            if self.copy(recorder).is_some() {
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

    fn copy(&mut self, recorder: &Recorder) -> Option<()> {
        let slot = recorder.index.slots.get(self.index)?;
        let count = {
            let object = slot.object.lock();
            if !self.wants(&object) || !recorder.shown().has(object.category) {
                return None;
            }
            self.summary = recorder.summary(&object);
            match self.among {
                Among::Live => object.count,
                _ => recorder.open_books(&object, &mut self.books),
            }
        };

        match self.among {
            Among::Live => {
                let graph = recorder.graph.lock();
                if slot.object.lock().label.serial != self.summary.identity.serial {
                    return None;
                }
                let edges = recorder.edges.parents(&graph, slot);
                let parents = edges
                    .filter(|it| it.hold() != Hold::Member)
                    .filter_map(|edge| {
                        let parent = recorder.index.slots.get(edge.parent.get())?.object.lock();
                        parent.is_live().then_some(parent.label.serial)
                    });
                self.parents = [0; PARENTS_MAX];
                self.parents
                    .iter_mut()
                    .zip(parents)
                    .for_each(|(to, from)| *to = from);
            }
            Among::Held => {
                self.books.settle(&recorder.symbols);
                if count == Count::Probed {
                    // Counting edges takes no lock of theirs, which keeps this short.
                    let graph = recorder.graph.lock();
                    let edges = recorder
                        .edges
                        .children(&graph, slot)
                        .take(super::evidence::CHILDREN_MAX);
                    let children = edges
                        .map(|it| it.hold().references())
                        .fold(0, i64::saturating_add);
                    drop(graph);
                    self.books.discount(children);
                }
            }
            Among::Dead => {}
        }
        Some(())
    }
}
