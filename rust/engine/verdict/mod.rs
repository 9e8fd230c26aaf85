// SPDX-License-Identifier: GPL-2.0

//! Draws findings from the ledger, and says who is to blame.
//!
//! Take a process that destroys a PD while an MR still uses it:
//!
//! 1. A *check* notices the fault, and describes it with a [`cause::Cause`]. The checks are in
//!    `checks`, `counts`, `leaks`, `removals`, `orphans`, `growth`, `waits` and `library_waits`.
//! 2. `filing` borrows a *draft*, which is preallocated room for one finding.
//! 3. `evidence` lists the *holders* of the *subject*, here the PD. A holder is a child, such as the
//!    MR, or a call path with references out, which `blame` works out.
//! 4. `culprit` follows the likeliest holders down to the code or the process that is blamed. If that is
//!    only a maker, `aftermath` looks for a wrong count that explains more.
//! 5. `store` keeps the finding, or counts it as a repeat of an earlier finding.
//! 6. `life` resolves the finding later, once the MR has gone.

mod aftermath;
mod backlog;
pub(crate) mod blame;
pub(crate) mod cause;
pub(super) mod checks;
pub(crate) mod counts;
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
mod orphans;
mod prelude;
pub(super) mod removals;
pub(super) mod store;
pub(super) mod waits;

use prelude::*;

/// The checks that can be made on a ledger, and the store to which their findings go.
#[derive(Clone, Copy)]
pub(crate) struct Checks<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) findings: &'a store::Findings,
}

impl Checks<'_> {
    /// Counts something that a check had to leave out. The categories in `mask` have a gap now, so
    /// no report calls them clean.
    fn miss(&self, mask: impl Into<Mask>, reason: Reason) {
        self.ledger.coverage.drops.count(mask, reason);
    }
}
