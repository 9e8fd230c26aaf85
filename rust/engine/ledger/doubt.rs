// SPDX-License-Identifier: GPL-2.0

//! Finds out which objects have died, after a call that may have been a death was missed.
//!
//! The objects that the call could have been about are put in doubt. A catch-up then confirms each one
//! that the RDMA stack still has, which keeps its age, stacks and details. Only the rest are dropped.

use super::{
    object::{
        Count,
        Handle,
        Object,
        Owner, //
    },
    Ledger, //
};
use crate::engine::base::{
    drops::Scope,
    mask::Mask, //
};

impl Ledger {
    /// May sleep.
    pub(crate) fn doubt(&self, scope: Scope, mask: Mask) {
        self.sweep(|graph, _, slot| {
            let mut object = slot.lock_within(graph);
            let is_spared = scope == Scope::Kernel && matches!(object.owner(), Owner::Process(_));
            if mask.has(object.category) && !is_spared {
                object.set(Object::DOUBTED, true);
            }
        });
    }

    /// The RDMA stack has an object at `key`. Returns whether the ledger has it too.
    pub(crate) fn confirm(&self, key: usize) -> bool {
        self.lock(key).is_some_and(|(_, mut object)| {
            object.set(Object::DOUBTED, false);
            object.is_live() && object.count != Count::Tracked
        })
    }

    pub(crate) fn is_doubted(&self, handle: Handle) -> bool {
        let object = self.index.lock(handle);
        object.is_some_and(|(_, object)| object.is(Object::DOUBTED))
    }
}
