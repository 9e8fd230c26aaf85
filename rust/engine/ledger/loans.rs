// SPDX-License-Identifier: GPL-2.0

//! MRs on loan from a pool. Each has one borrower at a time, so its return needs no guessing.
//!
//! There is a loan for each I/O, which would wipe the births of MRs out of history. So loans are
//! only in the tallies.

use super::{
    tally::{
        Key,
        Role, //
    },
    Ledger, //
};
use crate::{
    engine::base::symbols::SiteId,
    os::platform::{
        Os,
        Platform, //
    }, //
};

impl Ledger {
    /// Returns false if there is no such object.
    pub(crate) fn lend(&self, key: usize, site: SiteId) -> bool {
        let Some((_, mut object)) = self.lock(key) else {
            return false;
        };
        let get = Key::new(site, Role::TokenGet);
        let earlier = core::mem::replace(&mut object.last_get, get);
        if earlier != Key::NONE {
            // Its return was missed, or it was put in a pool by hand.
            object.tallies.release(earlier);
        }
        if let Some(tally) = self.tally(&mut object, get) {
            tally.get(&Os::stamp(), 0, 1);
        }
        true
    }

    /// Returns the borrower, if we saw the loan begin.
    pub(crate) fn end_loan(&self, key: usize) -> Option<SiteId> {
        let (_, mut object) = self.lock(key)?;
        let get = core::mem::take(&mut object.last_get);
        object.tallies.release(get).then_some(get.site())
    }
}
