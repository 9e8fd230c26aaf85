// SPDX-License-Identifier: GPL-2.0

//! Waits that are expected to end at once, such as the call into the provider in each destroy.
//!
//! Such a wait only leaves a few words in a place of its task's, with no lock. Whoever needs the table of
//! waits to be whole *takes* it from there, and puts it in the table. Taking and ending race for the place's
//! state, so exactly one of the two succeeds.

use crate::{
    engine::base::{
        kinds::Category,
        storage::MaskedArray,
        symbols::{
            Name,
            SiteId, //
        }, //
    },
    os::platform::{
        NoMemory,
        Task,
        Ticks, //
    }, //
};
#[cfg(not(loom))]
use core::sync::atomic;
#[cfg(loom)]
use loom::sync::atomic;

use atomic::{
    AtomicPtr,
    AtomicU32,
    AtomicU64,
    AtomicUsize,
    Ordering::{
        Acquire,
        Relaxed,
        Release, //
    }, //
};

/// The places in a group. A task's waits, one inside another, are all in the group of its id.
const GROUP: u32 = 4;

#[cfg(not(loom))]
pub(super) const GROUPS: u32 = 128;
#[cfg(loom)]
pub(super) const GROUPS: u32 = 1;

pub(super) const PLACES: u32 = GROUPS * GROUP;

/// A place's state goes up by one when it is claimed, by one when it is filled, and by two when it is free
/// again. So no state comes twice.
const PHASE: u64 = 3;
const CLAIMED: u64 = 1;
const FILLED: u64 = 2;

/// A [`super::Wait`] in few words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Brief {
    /// The index of the slot of what is being torn down, or zero if the ledger lacks that.
    pub(crate) slot: u32,
    pub(crate) category: Category,
    pub(crate) dev: Name,
    pub(crate) function: &'static &'static str,
    pub(crate) site: SiteId,
    /// For a call into a provider: the address of the provider's function, or zero if that is not known.
    pub(crate) provider: Option<usize>,
}

/// Names one stay in one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(super) place: u32,
    pub(super) state: u64,
}

pub(crate) struct Taken {
    pub(crate) ticket: Ticket,
    pub(crate) brief: Brief,
    pub(crate) task: Task,
    pub(crate) time: Ticks,
}

/// # Invariants
///
/// `function` is null, or came from a `&'static &'static str`.
#[derive(Default)]
#[repr(align(64))]
struct Place {
    state: AtomicU64,
    time: AtomicU64,
    slot: AtomicU32,
    task: AtomicU32,
    function: AtomicPtr<&'static str>,
    /// All bits are set for `None`.
    provider: AtomicUsize,
    site: AtomicU32,
    dev: AtomicU32,
    category: AtomicU32,
}

impl Place {
    #[inline(always)]
    fn fill(&self, brief: &Brief, task: Task, time: Ticks) {
        self.time.store(time, Relaxed);
        self.slot.store(brief.slot, Relaxed);
        self.task.store(task.0, Relaxed);
        // INVARIANT: That is its type.
        self.function
            .store(core::ptr::from_ref(brief.function).cast_mut(), Relaxed);
        self.provider
            .store(brief.provider.unwrap_or(usize::MAX), Relaxed);
        self.site.store(brief.site.0, Relaxed);
        self.dev.store(brief.dev.0, Relaxed);
        self.category.store(brief.category as u32, Relaxed);
    }

    /// If the place is used again meanwhile, the result mixes two waits, and `free` then fails.
    fn read(&self, place: u32) -> Option<Taken> {
        let state = Some(self.state.load(Acquire)).filter(|state| state & PHASE == FILLED)?;
        let brief = Brief {
            slot: self.slot.load(Relaxed),
            category: Category::from_number(self.category.load(Relaxed) as usize)?,
            dev: Name(self.dev.load(Relaxed)),
            // SAFETY: This is the type invariant.
            function: unsafe { self.function.load(Relaxed).as_ref() }?,
            site: SiteId(self.site.load(Relaxed)),
            provider: Some(self.provider.load(Relaxed)).filter(|address| *address != usize::MAX),
        };
        Some(Taken {
            ticket: Ticket { place, state },
            brief,
            task: Task(self.task.load(Relaxed)),
            time: self.time.load(Relaxed),
        })
    }
}

pub(crate) struct Briefs(MaskedArray<Place>);

impl Briefs {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        MaskedArray::new(PLACES as usize).map(Self)
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// The places of the task with this id, each with its number.
    #[inline(always)]
    fn group(&self, task: u32) -> impl Iterator<Item = (u32, &Place)> {
        let first = (task % GROUPS).wrapping_mul(GROUP);
        (0..GROUP).map(move |offset| (first | offset, self.0.at((first | offset).into())))
    }

    /// `None` if the task's group is full.
    #[inline(always)]
    pub(crate) fn begin(
        &self,
        task: Task,
        time: Ticks,
        brief: impl FnOnce() -> Brief,
    ) -> Option<Ticket> {
        let (number, place, state) = self.group(task.0).find_map(|(number, place)| {
            let free = place.state.load(Relaxed) & !PHASE;
            let claim = (place.state).compare_exchange(free, free | CLAIMED, Acquire, Relaxed);
            claim.ok().map(|_| (number, place, free | FILLED))
        })?;
        place.fill(&brief(), task, time);
        place.state.store(state, Release);
        Some(Ticket {
            place: number,
            state,
        })
    }

    /// Frees a place, whose number may have higher bits set. Returns false if somebody else has done so since the ticket was given.
    #[inline(always)]
    pub(crate) fn free(&self, ticket: Ticket) -> bool {
        let (state, next) = (
            &self.0.at(ticket.place.into()).state,
            ticket.state.wrapping_add(2),
        );
        state
            .compare_exchange(ticket.state, next, Release, Relaxed)
            .is_ok()
    }

    /// Takes the oldest wait in the group of the task with this id, of those that began by `time`.
    ///
    /// A task fills the place of an outer wait before it reads the clock for an inner one. So with a `time`
    /// that is in the past, an inner wait is never taken ahead of the outer.
    pub(crate) fn take(&self, task: u32, time: Ticks) -> Option<Taken> {
        loop {
            let waits = self
                .group(task)
                .filter_map(|(number, place)| place.read(number));
            let oldest = waits
                .filter(|wait| wait.time <= time)
                .min_by_key(|wait| wait.time)?;
            if self.free(oldest.ticket) {
                return Some(oldest);
            }
        }
    }
}
