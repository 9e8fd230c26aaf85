// SPDX-License-Identifier: GPL-2.0

//! The recorder itself: the ledger of objects, their history, and the findings drawn from them.
//!
//! It makes no kernel call and knows no C type, so it also builds on the host for tests. All that
//! it needs from outside is a [`Platform`].
//!
//! # Locks
//!
//! All keep interrupts off, and nest in this order:
//!
//! 1. Waits: the table of waits in progress.
//! 2. Findings: the store, and the scratch space in which a finding is put together.
//! 3. Graph: births, deaths and edges.
//! 4. Object: one for each object, never two at once. A get or a put takes only this.
//! 5. Leaf: pools, names, and a process's details.
//!
//! Rings have no lock. Each is written only by its own CPU, with interrupts off.
//!
//! # Atomics
//!
//! No C code touches the engine's memory, so it uses the atomics of `core`. Those compile to single
//! instructions where the kernel crate's are calls, and loom can check them.

pub(crate) mod accounts;
pub(crate) mod blame;
mod category;
mod checks;
mod drops;
pub(crate) mod event;
mod evidence;
pub(crate) mod finding;
mod graph;
mod history;
mod index;
pub(crate) mod inspect;
mod intern;
mod leaks;
mod lifecycle;
mod lock;
mod mask;
pub(crate) mod merge;
pub(crate) mod object;
mod owners;
mod pairing;
pub(crate) mod platform;
mod recorder;
mod references;
pub(crate) mod ring;
mod storage;
pub(crate) mod symbols;
pub(crate) mod tally;
pub(crate) mod traffic;
mod waits;

pub(crate) use self::{
    category::{
        Category,
        Level, //
    },
    checks::Ending,
    drops::Reason,
    graph::Hold,
    leaks::Witness,
    lifecycle::{
        Birth,
        Parent, //
    },
    mask::{
        Mask,
        MaskError, //
    },
    platform::Platform,
    recorder::{
        Config,
        Recorder, //
    },
    references::Token,
    storage::{
        Array,
        NoMemory, //
    },
    waits::{
        Wait,
        WaitId, //
    }, //
};

fn total(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(0, usize::saturating_add)
}
