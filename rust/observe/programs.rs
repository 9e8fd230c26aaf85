// SPDX-License-Identifier: GPL-2.0

//! The two ends of an object's life in a program: the birth that the agent hears of, and a death
//! that the program has left to the kernel, or will hang in.

use super::{
    notes::Note,
    stale,
    unwatched,
    Call,
    Hook,
    Observer, //
};
use crate::{
    engine::{
        details::Details,
        finding::{
            EventKind,
            Events, //
        },
        object::{
            Handle,
            Owner,
            Process, //
        },
        Birth,
        Category::{
            self,
            Cm, //
        },
        LibraryWait, //
    },
    os::{
        task,
        trace, //
    },
    rdma::{
        functions::*,
        library::Pending,
        CmId, //
    }, //
};
use core::sync::atomic::Ordering::Relaxed;

pub(super) const HOOKS: &[Hook] = &[
    Hook::detail(
        &[Cm],
        "stacks-of-accepted-ids",
        rdma_accept.on_entry(accepting),
    ),
    Hook::detail(
        &[Cm],
        "reclaimed-ids",
        ucma_close
            .around(closing, |call, (), (), ()| closed(call))
            .or_else(|call| unwatched::of_caller(call, Cm)),
    ),
];

impl Observer {
    /// Tells the agent of an object. It takes the stack of whoever is running.
    fn announce(&self, category: Category, handle: Handle, process: &Process, pinned: u64) {
        let agent = &self.recorder.agent;
        if task::runs_for(process.pid) {
            let birth = trace::Birth {
                serial: handle.serial,
                slot: handle.index,
                pid: process.pid,
                pinned,
                tenant: process.tenant.bits(),
                runs: process.runs.0,
                is_burst: agent.note_birth(process.tenant),
            };
            trace::birth(category.name(), &birth);
            // Only now, so that the agent never takes a sample that is on its way for a lost one.
            agent.births.fetch_add(1, Relaxed);
        }
    }

    /// Puts an object in the ledger, with the runs that it was made for, and tells the agent.
    #[inline(always)]
    pub(super) fn create(&self, mut birth: Birth<'_>) -> Option<Handle> {
        let process = match birth.owner {
            _ if birth.found => None,
            Owner::Process(process) => Some(process).filter(|_| trace::births_wanted()),
            Owner::Module(_) => {
                birth.asked_for_by = self.callers_runs();
                None
            }
        };
        let pinned = match &birth.details {
            Details::Region(region) => region.pinned.unwrap_or(0),
            _ => 0,
        };
        let category = birth.identity.category;
        let handle = self.recorder.create(birth)?;
        process.inspect(|process| self.announce(category, handle, process, pinned));
        Some(handle)
    }

    /// The running thread has destroyed an object whose events are not all acknowledged.
    #[cold]
    pub(super) fn awaits_events(&self, handle: Handle, pending: &Pending, others: EventKind) {
        let (kind, events) = match pending.completions.differ() {
            true => (EventKind::Completion, pending.completions),
            false => (others, pending.others),
        };
        let wait = LibraryWait {
            function: pending.function,
            condition: pending.condition,
            events: Events {
                kind,
                delivered: events.delivered,
                acknowledged: events.acknowledged,
            },
        };
        let recorder = self.recorder;
        recorder
            .library_waits
            .begin(recorder.checks(), handle, wait);
    }
}

/// The id of an incoming connection is born in a worker, so it gets the stack of its acceptance.
///
/// A client also calls `rdma_accept`, with no `parameters`, to answer the server's reply. Its id
/// keeps the stack that made it.
fn accepting(call: &Call<'_>, (id, parameters): (&CmId, usize)) -> Option<()> {
    stale::entering(call, Cm, id.key())?;
    let is_wanted = parameters != 0 && trace::births_wanted();
    let handle = is_wanted.then(|| call.recorder.handle(id.key()))??;
    call.announce(
        Cm,
        handle,
        call.recorder.summary_of(handle)?.owner.process()?,
        0,
    );
    Some(())
}

fn closing(call: &Call<'_>, (): ()) -> Option<()> {
    call.open_note(Note::Closing);
    Some(())
}

fn closed(call: &Call<'_>) -> Option<()> {
    call.notes.close();
    Some(())
}
