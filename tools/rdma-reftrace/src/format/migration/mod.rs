// SPDX-License-Identifier: GPL-2.0

//! Supplies what the snapshots of earlier releases lack. Every release's snapshots open for ever.
//!
//! There is one file for each release that needs help. Its rules describe that release, so they
//! must not follow later changes in the module.

mod release_0_1;
mod release_0_2;

pub use release_0_1::{
    basis_in_release_0_1, blame_site_in_release_0_1, has_ended_in_release_0_1, with_finding_counts,
};
pub use release_0_2::is_optional_in_release_0_2;
