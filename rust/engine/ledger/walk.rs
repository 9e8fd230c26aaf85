// SPDX-License-Identifier: GPL-2.0

//! Goes through all the children of an object, with interrupts off for only a few at a time.
//!
//! A bookmark among the parent's edges keeps the place while the graph lock is dropped. So a child
//! that is there throughout is seen exactly once, whatever comes and goes meanwhile.

use super::{
    edges::Edge,
    index::Slot,
    object::Handle,
    Ledger, //
};
use crate::os::platform::{
    Os,
    Platform, //
};

/// How many children are looked at under one hold of the graph lock.
const BATCH: usize = 12;

/// There was no room for a bookmark.
pub(crate) struct NoBookmark;

/// It must be dropped with no lock held.
pub(crate) struct Walk<'a> {
    ledger: &'a Ledger,
    /// The parent's index and slot, and the bookmark. `None` if there are no children.
    place: Option<(u32, &'a Slot, u32)>,
    /// Other tasks may run between two batches.
    pub(crate) may_sleep: bool,
}

impl Ledger {
    /// The children of `parent`, newest first.
    pub(crate) fn walk(&self, parent: Handle) -> Result<Walk<'_>, NoBookmark> {
        let graph = &mut *self.graph();
        let slot = self.index.lock(parent).map(|it| it.0);
        let place = match slot.filter(|it| it.family.get() != 0) {
            Some(slot) => {
                let bookmark = self.edges.add_bookmark(graph, slot).ok_or(NoBookmark)?;
                Some((parent.index, slot, bookmark))
            }
            None => None,
        };
        Ok(Walk {
            ledger: self,
            place,
            may_sleep: false,
        })
    }
}

impl Walk<'_> {
    /// Goes on until `visit`, which runs under the graph lock, returns something.
    pub(crate) fn find<T>(
        &mut self,
        mut visit: impl FnMut(&Edge, &Slot) -> Option<T>,
    ) -> Option<T> {
        let (ledger, (_, parent, bookmark)) = (self.ledger, self.place?);
        loop {
            if self.may_sleep {
                Os::relax();
            }
            let graph = ledger.graph.lock();
            for _ in 0..BATCH {
                let edge = ledger.edges.pass(&graph, parent, bookmark)?;
                let child = ledger.index.slots.get(edge.child());
                if let found @ Some(_) = child.and_then(|child| visit(edge, child)) {
                    return found;
                }
            }
        }
    }
}

impl Drop for Walk<'_> {
    fn drop(&mut self) {
        if let Some((index, parent, bookmark)) = self.place {
            let graph = &mut *self.ledger.graph.lock();
            self.ledger.edges.remove_bookmark(graph, parent, bookmark);
            self.ledger.free_if_unused(graph, index);
        }
    }
}
