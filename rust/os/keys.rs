// SPDX-License-Identifier: GPL-2.0

//! The switches that drivers' inline code tests before it calls us.

use super::bindings;

pub(crate) const CATEGORIES: usize = bindings::REFTRACE_NR_CATEGORIES as usize;
pub(crate) const LEVELS: usize = bindings::REFTRACE_NR_LEVELS as usize;

/// Sets the least severe level that each category records, and which levels any does.
pub(crate) fn set_levels(by_category: [u8; CATEGORIES], wanted: [bool; LEVELS]) {
    for (level, category) in by_category
        .into_iter()
        .zip(0..bindings::REFTRACE_NR_CATEGORIES)
    {
        // SAFETY: There is a byte for each category.
        unsafe { bindings::rr_set_level(category, level.into()) };
    }
    for (on, level) in wanted.into_iter().zip(0..bindings::REFTRACE_NR_LEVELS) {
        // SAFETY: There is a key for each level.
        unsafe { bindings::rr_set_level_key(level, on) };
    }
}

pub(crate) fn set_driver(on: bool) {
    // SAFETY: It only patches branches.
    unsafe { bindings::rr_set_driver_key(on) };
}
