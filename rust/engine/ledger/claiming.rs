// SPDX-License-Identifier: GPL-2.0

//! Tells the runs of the births and the deaths of the objects that they have claimed.

use super::{
    details::Details,
    object::{
        Object,
        Owner, //
    },
    runs::{
        Entry,
        RunSet,
        Total, //
    },
    Ledger, //
};

impl Ledger {
    /// The runs that have claimed an object. `None` for an object of the kernel's own that was made
    /// outside any process's call, or while no run went on: it may be for anybody.
    pub(crate) fn claimants(&self, object: &Object) -> Option<RunSet> {
        let runs = match self.owner(object) {
            Owner::Process(process) => process.runs,
            // Every run that began after the birth knows nothing of who asked for it.
            Owner::Module(_) if self.runs.current(RunSet::ALL, object.born) == RunSet::NONE => {
                return None
            }
            Owner::Module(_) => object.asked_for_by()?,
        };
        Some(self.runs.current(runs, object.born))
    }

    fn journal_entry(&self, object: &Object) -> Entry {
        Entry {
            is_reclaim: object.is(Object::RECLAIMED),
            identity: object.identity(),
            owner: self.owner(object),
            site: object.site,
            age: object
                .died()
                .map_or(0, |died| died.saturating_sub(object.born)),
            pinned: match self.details(object) {
                Details::Region(region) => region.pinned,
                _ => None,
            },
        }
    }

    #[cold]
    pub(super) fn tell_runs_of_birth(&self, object: &Object) {
        let Some(runs) = self.claimants(object) else {
            return;
        };
        self.runs.write(runs, &self.journal_entry(object));
        if matches!(object.owner(), Owner::Process(_)) {
            self.runs.count(runs, Total::Born);
            self.runs.count_strangers(runs);
        }
    }

    /// Unless the death was `seen`, we have only lost sight of the object.
    #[cold]
    pub(super) fn tell_runs_of_death(&self, object: &Object, seen: bool) {
        let Some(runs) = self.claimants(object) else {
            return;
        };
        let total = match seen {
            true if object.is(Object::RECLAIMED) => Total::Reclaimed,
            true => Total::Destroyed,
            false => Total::Forgotten,
        };
        if total == Total::Reclaimed {
            self.runs.write(runs, &self.journal_entry(object));
        }
        self.runs.count(runs, total);
    }
}
