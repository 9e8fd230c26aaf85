// SPDX-License-Identifier: GPL-2.0

//! How objects are named, and the edges between them.

use crate::{
    abi,
    record,
    BUILT, //
};
use kernel::prelude::*;

/// The name of an object in the recorder: the address of its count, which is never followed.
#[derive(Clone, Copy)]
pub struct Key(pub(crate) *const c_void);

/// Something that the recorder knows as an object, or a handle to one.
pub trait Tracked {
    /// Returns the object's name.
    fn key(this: &Self) -> Key;
}

/// Says that `child` holds `parent`.
///
/// No count changes. Findings about `parent` list `child`, with its birth site, until `child`
/// ends or is unlinked.
#[inline]
pub fn link(child: &impl Tracked, parent: &impl Tracked) {
    if record::driver_on() {
        // SAFETY: Any keys are allowed.
        unsafe { abi::__reftrace_link(Tracked::key(child).0, Tracked::key(parent).0) }
    }
}

/// Undoes [`link`] for a child that lives on.
#[inline]
pub fn unlink(child: &impl Tracked, parent: &impl Tracked) {
    if BUILT {
        // SAFETY: Any keys are allowed.
        unsafe { abi::__reftrace_unlink(Tracked::key(child).0, Tracked::key(parent).0) }
    }
}
