// SPDX-License-Identifier: GPL-2.0

//! The object that `glue.c` runs the C macros on.

use crate::report::{
    pattern,
    Serial, //
};
use core::ptr::NonNull;
use kernel::prelude::*;

/// What a call returned, and what it left behind.
#[derive(Default, PartialEq)]
#[repr(C)]
pub(crate) struct Outcome {
    pub(crate) result: c_long,
    pub(crate) count: c_int,
    pub(crate) releases: c_int,
    pub(crate) locked: bool,
}

extern "C" {
    fn subject_new() -> *mut c_void;
    fn subject_free(subject: *mut c_void);
    fn subject_call(subject: *mut c_void, name: *const u8, len: usize, out: *mut Outcome) -> bool;
}

/// # Invariants
///
/// It owns a pointer from `subject_new`.
pub(crate) struct Subject(NonNull<c_void>);

impl Subject {
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: It has no precondition.
        NonNull::new(unsafe { subject_new() })
            .map(Self)
            .ok_or(ENOMEM)
    }

    /// A subject whose count the call `init` has declared.
    pub(crate) fn declared(init: &str) -> Result<(Self, Serial)> {
        let this = Self::new()?;
        this.call(init)?;
        let birth = pattern!("driver|name=subject|balance=exact|call_{}", init);
        Ok((this, Serial::newest(birth)?))
    }

    /// A subject that holds one of each of the RDMA core's objects.
    pub(crate) fn attached() -> Result<Self> {
        let this = Self::new()?;
        match this.call("attach")?.result {
            0 => Ok(this),
            _ => Err(ENODEV),
        }
    }

    pub(crate) fn call(&self, name: &str) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        // SAFETY: The subject is valid, and the rest comes from references. The suites balance the
        // calls that touch the RDMA core, and make those only on an attached subject.
        let found =
            unsafe { subject_call(self.0.as_ptr(), name.as_ptr(), name.len(), &mut outcome) };
        found.then_some(outcome).ok_or(ENOENT)
    }

    /// Makes each of the calls, which are split by spaces.
    pub(crate) fn run(&self, names: &str) -> Result {
        names
            .split(' ')
            .try_for_each(|name| self.call(name).map(drop))
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        // SAFETY: By the invariant, it is ours to free.
        unsafe { subject_free(self.0.as_ptr()) }
    }
}
