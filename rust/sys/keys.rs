// SPDX-License-Identifier: GPL-2.0

//! The switches that drivers' inline code tests before it calls us.

use crate::{
    bindings,
    engine::{
        Category,
        Level,
        Mask, //
    }, //
};
use kernel::prelude::*;

static_assert!(Category::COUNT == bindings::REFTRACE_NR_CATEGORIES as usize);
static_assert!(Level::COUNT == bindings::REFTRACE_NR_LEVELS as usize);

/// Has the categories in `mask` record messages down to `level`, and the others nothing.
pub(crate) fn set_levels(mask: Mask, level: Level) {
    for category in Category::ALL {
        let level = if mask.has(category) {
            level
        } else {
            Level::Off
        };
        let levels = (&raw mut bindings::__reftrace_levels).cast::<u8>();
        // SAFETY: There is a byte for each category. Readers take whichever value they see.
        unsafe { levels.add(category as usize).write_volatile(level as u8) };
    }
    for each in Level::ALL {
        // SAFETY: There is a key for each level.
        unsafe { bindings::rr_set_level_key(each as u32, mask != Mask::NONE && each <= level) };
    }
}

pub(crate) fn set_stacks(on: bool) {
    // SAFETY: It only patches branches.
    unsafe { bindings::rr_set_stack_key(on) };
}

pub(crate) fn set_driver(on: bool) {
    // SAFETY: It only patches branches.
    unsafe { bindings::rr_set_driver_key(on) };
}
