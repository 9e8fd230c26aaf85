// SPDX-License-Identifier: GPL-2.0

//! Draws findings from the ledger, and says who is to blame.

pub(crate) mod blame;
pub(super) mod checks;
mod evidence;
pub(crate) mod finding;
pub(crate) mod inspect;
pub(super) mod leaks;
pub(super) mod waits;

use super::ledger::Ledger;
use finding::Findings;

/// The checks that can be made on a ledger, and where their findings go.
#[derive(Clone, Copy)]
pub(crate) struct Checks<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) findings: &'a Findings,
}
