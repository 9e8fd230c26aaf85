// SPDX-License-Identifier: GPL-2.0

//! The recorder itself: the ledger of objects, their history, and the findings drawn from them.
//!
//! It makes no kernel call and knows no C type, so it also builds on the host for tests. All that
//! it needs from outside is `os::platform`. Its layers import one way:
//! `verdict → ledger → history → base`.
//!
//! # Locks
//!
//! All keep interrupts off, and nest in this order:
//!
//! 1. Counts: the lock under which a tracked count is changed and recorded.
//! 2. Waits: the kernel's waits in progress, or those of programs.
//! 3. Findings: the store.
//! 4. Graph: births, deaths, edges and accounts.
//! 5. Object: one for each object, never two at once. A get or a put takes only this.
//! 6. Leaf: pools, symbols, families, drafts and the backlog of findings, runs, and a process's details.
//!
//! Rings have no lock. Each is written only by its own CPU, with interrupts off.
//!
//! # Atomics
//!
//! No C code touches the engine's memory, so it uses the atomics of `core`. Those compile to single
//! instructions where the kernel crate's are calls, and loom can check them.

mod base;
mod history;
mod ledger;
mod recorder;
mod verdict;

pub(crate) use self::{
    base::{
        cgroup,
        coverage,
        drops::{
            Reason,
            Scope, //
        },
        event,
        kinds::{
            Category,
            Trait, //
        },
        level::Level,
        mask::{
            Mask,
            MaskError, //
        },
        scan,
        shares::Tenant,
        storage::MaskedArray,
        symbols,
        text,
        unwind, //
    },
    history::merge,
    ledger::{
        details,
        edges::Hold,
        families,
        lifecycle::{
            Birth,
            Parent, //
        },
        object,
        owners::Pinned,
        receipts::Receipt,
        references::Token,
        runs,
        shortcuts,
        sink::EventSink,
        sites::ask,
        summary::Summary,
        tally,
        tracked,
        traffic,
        Config, //
    },
    recorder::Recorder,
    verdict::{
        blame,
        cause,
        checks::Ending,
        counts::LastPut,
        finding,
        inspect,
        leaks::DeviceCounts,
        library_waits::LibraryWait,
        removals::Presence,
        store::FindingSink,
        waits::{
            brief,
            Wait,
            WaitId, //
        }, //
    }, //
};
#[cfg(loom)]
pub(crate) use history::ring;
