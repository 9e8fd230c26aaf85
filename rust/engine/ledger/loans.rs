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
    os::platform::Alone, //
};

impl Ledger {
    /// Returns false if there is no such object.
    pub(crate) fn lend(&self, key: usize, site: SiteId) -> bool {
        Alone::with(|alone| {
            let Some((_, mut object)) = self.index.find(key) else {
                return false;
            };
            let get = Key::new(site, Role::TokenGet);
            let earlier = core::mem::replace(&mut object.last_get, get);
            if earlier != Key::NONE {
                // Its return was missed, or it was put in a pool by hand.
                object.tallies.release(earlier);
            }
            if let Some(tally) = self.tally(&mut object, get) {
                tally.get(alone, 0, 1);
            }
            true
        })
    }

    /// If we saw the loan begin: the borrower, and whether this is its first return of this MR.
    #[inline(always)]
    pub(crate) fn end_loan(&self, key: usize) -> Option<(SiteId, bool)> {
        let (_, mut object) = self.lock(key)?;
        let get = core::mem::take(&mut object.last_get);
        let tally = object.tallies.find(get)?;
        let is_first = tally.release().then(|| !tally.is_sure())?;
        tally.set_sure();
        Some((get.site(), is_first))
    }
}
