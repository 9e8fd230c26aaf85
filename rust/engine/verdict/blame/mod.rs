// SPDX-License-Identifier: GPL-2.0

//! Works out which call paths hold an object's references.
//!
//! [`Worksheet::load`] copies the tallies of a locked object. [`Worksheet::blame`] then needs no
//! lock, and [`Worksheet::next_claim`] hands out its result, likeliest culprit first.

mod claims;
mod credit;
mod worksheet;

use crate::engine::base::symbols::{
    Name,
    SiteId, //
};

pub(crate) use self::{
    claims::Claim,
    worksheet::Worksheet, //
};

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
}
