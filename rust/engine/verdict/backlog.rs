// SPDX-License-Identifier: GPL-2.0

//! The findings whose subject has more children than a hook has time to look at.
//!
//! The hook lists a sample of the children, and leaves that draft here. A worker then looks at all the
//! children. If the process has destroyed some of them by then, the worker's list no longer shows the
//! fault, so the sample is kept instead.

use super::{
    evidence::Evidence,
    prelude::*, //
};

pub(super) const PLACES: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Task {
    pub(super) subject: Handle,
    /// What the hook learnt from its sample.
    pub(super) evidence: Evidence,
    /// How often the fault has happened again while the task waited.
    repeats: u64,
}

pub(super) struct Backlog {
    /// Each task, with the hook's draft.
    places: Lock<Array<(Option<Task>, Finding)>>,
    pub(super) bytes: usize,
}

impl Backlog {
    #[inline(never)]
    pub(super) fn new() -> Result<Self, NoMemory> {
        let places = Array::try_new(PLACES, |_| Ok((None, Finding::new()?)))?;
        let lists = places.iter().map(|(_, sample)| sample.list_bytes());
        Ok(Self {
            bytes: total(lists.chain([places.bytes()])),
            places: Lock::new(LockClass::Leaf, places),
        })
    }

    /// Returns false if there is no room, or if the subject's tenant has had its share.
    pub(super) fn add(&self, subject: Handle, evidence: Evidence, draft: &Finding) -> bool {
        let mut places = self.places.lock();
        let used = places.iter().filter(|(task, _)| task.is_some());
        let tenants = used.map(|(_, sample)| sample.facts.subject.owner.tenant());
        let has_room = has_share(draft.facts.subject.owner.tenant(), PLACES, tenants);
        let free = places.iter_mut().find(|(task, _)| task.is_none());
        let Some((task, sample)) = free.filter(|_| has_room) else {
            return false;
        };
        *task = Some(Task {
            subject,
            evidence,
            repeats: 0,
        });
        sample.copy_from(draft);
        true
    }

    /// Counts a repeat of the fault at `site`, if that fault is waiting here. The subject must still have
    /// the same number of `children`, or the culprit may be another. Returns whether it was counted.
    pub(super) fn repeat(&self, subject: Handle, site: SiteId, children: u32) -> bool {
        let mut places = self.places.lock();
        let at_site = places
            .iter_mut()
            .filter(|(_, sample)| sample.facts.site == site);
        let mut tasks = at_site.filter_map(|(task, _)| task.as_mut());
        let task = tasks.find(|task| task.subject == subject && task.evidence.children == children);
        task.map(|task| task.repeats = task.repeats.saturating_add(1))
            .is_some()
    }

    pub(super) fn is_used(&self, index: usize) -> bool {
        matches!(self.places.lock().get(index), Some((Some(_), _)))
    }

    /// Copies the draft at `index`. The task keeps its place until `remove`.
    pub(super) fn copy(&self, index: usize, to: &mut Finding) -> Option<Task> {
        let places = self.places.lock();
        let (task, sample) = places.get(index)?;
        task.inspect(|_| to.copy_from(sample))
    }

    /// Frees the place at `index`, and returns how often its fault was repeated.
    pub(super) fn remove(&self, index: usize) -> u64 {
        let mut places = self.places.lock();
        let task = places.get_mut(index).and_then(|(task, _)| task.take());
        task.map_or(0, |task| task.repeats)
    }

    pub(super) fn mark_symbols(&self, marker: &Marker<'_>) {
        for index in 0..PLACES {
            if let Some((Some(_), sample)) = self.places.lock().get(index) {
                sample.mark_symbols(marker);
            }
        }
    }
}
