// SPDX-License-Identifier: GPL-2.0

//! Draws findings from the ledger, and says who is to blame.

mod backlog;
pub(crate) mod blame;
pub(super) mod checks;
mod culprit;
mod draft;
mod evidence;
mod filing;
pub(crate) mod finding;
mod groups;
pub(super) mod growth;
pub(crate) mod inspect;
pub(super) mod leaks;
pub(super) mod library_waits;
mod life;
pub(super) mod removals;
pub(super) mod store;
pub(super) mod waits;

use super::ledger::Ledger;
use store::Findings;

/// The checks that can be made on a ledger, and where their findings go.
#[derive(Clone, Copy)]
pub(crate) struct Checks<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) findings: &'a Findings,
}
