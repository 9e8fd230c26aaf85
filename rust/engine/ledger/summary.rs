// SPDX-License-Identifier: GPL-2.0

//! What the ledger can say about one object.

use super::{
    graph::Graph,
    index::Slot,
    object::{
        Balance,
        Count,
        Object,
        Owner,
        Summary, //
    },
    Ledger, //
};
use crate::engine::base::{
    kinds::Category,
    mask::Mask,
    symbols::is_core, //
};

/// Interrupts are off, so no more children than this are looked at for one object.
pub(crate) const CHILDREN_MAX: usize = 512;

/// What an object's children hold of its count.
#[derive(Clone, Copy, Default)]
pub(crate) struct Children {
    pub(crate) live: u32,
    pub(crate) references: i64,
    /// Those of dying children, which the count may or may not still include.
    pub(crate) fading: i64,
    pub(crate) has_cm_id: bool,
    /// There were too many to add up.
    pub(crate) more: bool,
}

impl Ledger {
    pub(crate) fn balance(&self, object: &Object) -> Balance {
        let needed = Mask::of(&[object.category]).with(object.category.counted_children());
        if object.count == Count::Open {
            Balance::Open
        } else if object.is(Object::PARTIAL) || !self.coverage.covered_since(needed, object.born) {
            Balance::Partial
        } else {
            Balance::Exact
        }
    }

    pub(crate) fn summary(&self, object: &Object) -> Summary {
        Summary {
            identity: object.identity(),
            owner: match object.owner {
                Owner::Module(name) => Owner::Module(name),
                Owner::Process(index) => match self.owners.get(index) {
                    Some(entry) => Owner::Process(entry.process()),
                    None => Owner::default(),
                },
            },
            born: object.born,
            died: object.is(Object::DEAD).then_some(object.died),
            death_site: object.death_site,
            found: object.is(Object::FOUND),
            balance: Some(self.balance(object)),
            site: object.site,
            stack: object.stack,
        }
    }

    /// Whether a process or a client module owns the object, and not the RDMA core.
    pub(crate) fn is_client(&self, object: &Object) -> bool {
        match object.owner {
            Owner::Module(name) => !is_core(self.symbols.text(name)),
            Owner::Process(_) => true,
        }
    }

    pub(crate) fn children(&self, graph: &Graph, slot: &Slot) -> Children {
        let mut sum = Children::default();
        let mut edges = self.edges.children(graph, slot);
        for edge in edges.by_ref().take(CHILDREN_MAX) {
            let Some(child) = self.index.slots.get(edge.child()) else {
                continue;
            };
            let (child, references) = (child.object.lock(), edge.hold().references());
            sum.has_cm_id |= child.category == Category::Cm;
            if child.is(Object::DYING) {
                sum.fading = sum.fading.saturating_add(references);
            } else if references > 0 {
                sum.live = sum.live.saturating_add(1);
                sum.references = sum.references.saturating_add(references);
            }
        }
        sum.more = edges.next().is_some();
        sum
    }
}
