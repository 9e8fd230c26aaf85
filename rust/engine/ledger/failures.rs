// SPDX-License-Identifier: GPL-2.0

//! Destroys that a provider has failed, and what the ledger can say about their cause.

use super::{
    object::{
        Failure,
        Handle,
        Identity,
        Object, //
    },
    Ledger, //
};

/// How many children a hook looks at, since it runs with preemption off.
const SAMPLE: usize = 64;

impl Ledger {
    pub(crate) fn set_failed(&self, handle: Handle, failure: Failure) {
        if let Some((_, mut object)) = self.index.lock(handle).filter(|found| found.1.is_live()) {
            object.set(Object::FAILED | Object::UNLISTED, true);
            (object.died, object.death_site) = (failure.errno.into(), failure.call);
        }
    }

    pub(crate) fn failure_of(&self, handle: Handle) -> Option<Failure> {
        self.index.lock(handle)?.1.failure()
    }

    /// Whether `parent` has a child that `is_meant`, or has too many children to look at them all.
    pub(crate) fn may_have_child(
        &self,
        parent: Handle,
        is_meant: impl Fn(&Identity) -> bool,
    ) -> bool {
        let Ok(mut children) = self.walk(parent) else {
            return true;
        };
        let mut looks = 0..SAMPLE;
        let found = children.find(|_, slot| {
            (looks.next().is_none() || is_meant(&slot.object.lock().identity())).then_some(())
        });
        found.is_some()
    }
}
