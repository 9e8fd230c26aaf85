// SPDX-License-Identifier: GPL-2.0

//! The findings whose object has more children than a hook has time to look at.
//!
//! The hook gathers a sample, which names some children that were there at the fault, and leaves it
//! here. A worker then looks at all the children. If the process has tidied some of them up by then,
//! the worker's list would be untrue of the fault, and the sample is kept in its place.

use super::{
    evidence::Evidence,
    finding::{
        Claimant,
        Finding, //
    }, //
};
use crate::{
    engine::{
        base::{
            lock::Lock,
            shares::Usage,
            symbols::{
                Marker,
                SiteId, //
            },
            total, //
        },
        ledger::object::Handle, //
    },
    os::platform::{
        Array,
        LockClass,
        NoMemory, //
    }, //
};

pub(super) const PLACES: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Task {
    pub(super) subject: Handle,
    /// What the hook made of its sample.
    pub(super) evidence: Evidence,
    /// How often the fault has happened again since.
    pub(super) repeats: u64,
}

struct Place {
    task: Option<Task>,
    sample: Finding,
}

pub(super) struct Backlog {
    places: Lock<Array<Place>>,
    pub(super) bytes: usize,
}

impl Backlog {
    #[inline(never)]
    pub(super) fn new() -> Result<Self, NoMemory> {
        let place = |_| Finding::new().map(|sample| Place { task: None, sample });
        let places = Array::try_new(PLACES, place)?;
        let lists = places.iter().map(|place| place.sample.list_bytes());
        Ok(Self {
            bytes: total(lists.chain([places.bytes()])),
            places: Lock::new(LockClass::Leaf, places),
        })
    }

    /// Returns false if there is no room, or the tenant has had its share.
    pub(super) fn add(&self, task: Task, sample: &Finding) -> bool {
        let mut places = self.places.lock();
        let used = places.iter().filter(|place| place.task.is_some());
        let free = PLACES.saturating_sub(used.clone().count()) as u32;
        let holders = used.filter_map(|place| place.sample.facts.subject.owner.tenant());
        let usage = match sample.facts.claimant() {
            Claimant::Kernel => Usage::default(),
            Claimant::KernelFor(tenant) | Claimant::Tenant(tenant) => Usage::among(tenant, holders),
        };
        let place = places.iter_mut().find(|place| place.task.is_none());
        let Some(place) = place.filter(|_| usage.allows_more(free, 1)) else {
            return false;
        };
        place.task = Some(task);
        place.sample.copy_from(sample);
        true
    }

    /// Counts a repeat of the fault at `site`, if that is waiting here and its object has as many
    /// `children` as it had. Otherwise the culprit may be another. Returns whether it has counted.
    pub(super) fn repeat(&self, subject: Handle, site: SiteId, children: u32) -> bool {
        let mut places = self.places.lock();
        let at_site = places
            .iter_mut()
            .filter(|place| place.sample.facts.site == site);
        let mut tasks = at_site.filter_map(|place| place.task.as_mut());
        let task = tasks.find(|task| task.subject == subject && task.evidence.children == children);
        task.map(|task| task.repeats = task.repeats.saturating_add(1))
            .is_some()
    }

    pub(super) fn is_used(&self, index: usize) -> bool {
        let places = self.places.lock();
        places.get(index).is_some_and(|place| place.task.is_some())
    }

    /// Copies the sample at `index`, which keeps its place until `remove`.
    pub(super) fn copy(&self, index: usize, to: &mut Finding) -> Option<Task> {
        let places = self.places.lock();
        let place = places.get(index)?;
        place.task.inspect(|_| to.copy_from(&place.sample))
    }

    pub(super) fn remove(&self, index: usize) -> Option<Task> {
        self.places.lock().get_mut(index)?.task.take()
    }

    pub(super) fn mark_symbols(&self, marker: &Marker<'_>) {
        for index in 0..PLACES {
            let places = self.places.lock();
            if let Some(place) = places.get(index).filter(|place| place.task.is_some()) {
                place.sample.mark_symbols(marker);
            }
        }
    }
}
