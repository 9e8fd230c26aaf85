// SPDX-License-Identifier: GPL-2.0

//! Seeded tests of the engine against simple models.

#[allow(
    dead_code,
    unused_imports,
    reason = "some of it serves only the kernel"
)]
#[path = "../../../../../rust/engine/mod.rs"]
mod engine;
#[path = "../../host/os.rs"]
mod os;
#[allow(dead_code, reason = "some of it serves only the kernel or the tool")]
#[path = "../../../../../rust/shared/mod.rs"]
mod shared;
#[path = "../../host/spin.rs"]
mod spin;

mod blame;
mod cgroups;
mod crowd;
mod generated;
mod growth;
mod history;
mod ledger;
mod life;
mod limits;
mod local;
mod mask;
mod memory;
mod nursery;
mod pairing;
mod paths;
mod programs;
mod receipts;
mod reclaim;
mod rig;
mod rules;
mod runs;
mod scan;
mod shortcuts;
mod stress;
mod tenants;
mod tracked;
mod unwind;
mod verdicts;
mod waits;
