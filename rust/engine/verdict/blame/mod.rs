// SPDX-License-Identifier: GPL-2.0

//! Works out which call paths hold an object's references, and which put ran once too often.
//!
//! # The words
//!
//! * A *call path* is one get or put in the source, as it is reached by one chain of callers. The
//!   ledger keeps a *tally* for each call path that has touched an object.
//! * A put's *partner* is the get that it undoes. Only a token names the partner for certain.
//! * The *running guess* is the partner that `ledger::pairing` chose for each put as it happened.
//!   From that, a get's tally has how many of its references are still out, and a put's tally has
//!   its *usual partner*.
//! * A [`Claim`] is the result for one call path: it holds so many references, and this is how sure
//!   we are.
//!
//! # An example
//!
//! `submit` takes a reference for each of 500 requests, and `complete` drops it in a worker. `probe`
//! takes 3 references, and its own put runs only twice. The lost get comes while a request is in
//! flight:
//!
//! ```text
//! get in submit
//! get in probe       this one leaks
//! put in complete    the running guess takes the latest get, which is probe's
//! ```
//!
//! So the running guess ends with `submit` holding a reference, and `submit` is innocent. The totals
//! are not fooled. Blame starts again from them, and cancels puts against gets:
//!
//! ```text
//!                      get in probe   put in probe   get in submit   put in complete
//! totals                          3              2             500               500
//! rule "same function"            1              0             500               500
//! rule "balanced set"             1              0               0                 0
//! ```
//!
//! What is left is the claim: `probe` holds one reference.
//!
//! # The parts
//!
//! [`Worksheet::load`] copies the tallies while the object is locked. [`Worksheet::blame`] is then a
//! function of that copy, of the sites' names, of the object's children and of a [`Question`]. It
//! changes nothing outside the worksheet, allocates nothing, and can run with interrupts off.
//!
//! * `rules.rs` has the rules, in their order. `sets.rs` has the one rule that searches, and its score.
//! * `same_entry.rs` first joins the call paths that differ only in the kernel's own frames.
//! * `modules.rs` splits a crowd of call paths, so that the rules can take one module at a time.
//! * `claims.rs` orders what is left, and gives each claim its basis.
//! * `extra_put.rs` uses the same rules to find a put that is left over.
//!
//! Documentation/blame.rst says where the result can be wrong, and how often it is.

mod claims;
mod extra_put;
mod modules;
mod rules;
mod same_entry;
mod sets;
mod worksheet;

use super::prelude::*;
use crate::engine::ledger::tally::*;
use rules::*;
use worksheet::*;

pub(crate) use claims::Claim;
pub(crate) use worksheet::Worksheet;

/// What the caller of [`Worksheet::blame`] knows beside the tallies.
#[derive(Clone, Copy, Default)]
pub(super) struct Question {
    /// The object is being torn down, so its owner should have dropped the first reference.
    pub(super) is_ending: bool,
    /// The object's true count. A path that seems to hold more than that comes last.
    pub(super) refs: Option<i32>,
    /// A module whose claims come first, because it is unloading.
    pub(super) leaver: Option<Name>,
    /// A call path whose claim comes first, because its references keep rising.
    pub(super) rising: Option<SiteId>,
    /// For a tracked count: the put that is known to have dropped the first reference, or `NONE` if none has.
    pub(super) owners_put: Option<SiteId>,
}
