// SPDX-License-Identifier: GPL-2.0

//! The two ends of an object's life in a program: the birth that the agent hears of, and a death
//! that the program has left to the kernel, or will hang in.

use super::{
    notes::Note,
    Call,
    Hook,
    Observer, //
};
use crate::{
    engine::{
        details::Details,
        finding::{
            EventKind,
            Unacknowledged, //
        },
        object::{
            Handle,
            Owner, //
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

pub(super) const HOOKS: &[Hook] = &[
    Hook::detail(
        &[Cm],
        "stacks-of-accepted-ids",
        rdma_accept.on_entry(accepting),
    ),
    Hook::detail(
        &[Cm],
        "reclaimed-ids",
        ucma_close.around(closing, |call, (), (), ()| closed(call)),
    ),
];

/// The agent takes the stack of whoever is running.
fn announce(category: Category, handle: Handle, pid: u32, pinned: u64) {
    if task::runs_for(pid) {
        trace::birth(category.name(), handle.serial, handle.index, pid, pinned);
    }
}

impl Observer {
    /// Puts an object that may be a process's in the ledger.
    #[inline(always)]
    pub(super) fn create(&self, birth: Birth<'_>) -> Option<()> {
        let pid = match birth.owner {
            Owner::Process(process) if !birth.found && trace::births_wanted() => Some(process.pid),
            _ => None,
        };
        let pinned = match &birth.details {
            Details::Region(region) => region.pinned.unwrap_or(0),
            _ => 0,
        };
        let category = birth.identity.category;
        let handle = self.recorder.create(birth)?;
        pid.map(|pid| announce(category, handle, pid, pinned))
    }

    /// The kernel has destroyed an object, because its process ended or closed the device.
    pub(super) fn reclaimed(&self, handle: Handle) {
        self.recorder
            .set_reclaimed(handle, trace::reclaims_wanted());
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
            events: Unacknowledged {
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
fn accepting(call: &Call<'_>, (id,): (&CmId,)) -> Option<()> {
    let handle = trace::births_wanted().then(|| call.recorder.handle(id.key()))??;
    let pid = call.recorder.summary_of(handle)?.owner.process()?.pid;
    announce(Cm, handle, pid, 0);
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
