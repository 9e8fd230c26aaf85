// SPDX-License-Identifier: GPL-2.0

//! What the files of release 0.2.0, and of those before it, did not say.

use crate::format::snapshot::Capture;

/// Whether a category was off by default, in a capture that marks none with `optional=1`.
pub fn is_optional_in_release_0_2(capture: &Capture, category: &str) -> bool {
    matches!(category, "rxe" | "counters")
        && (capture.categories()).all(|(_, line)| line.get("optional").is_none())
}
