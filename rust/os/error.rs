// SPDX-License-Identifier: GPL-2.0

//! The kernel's error numbers.

use super::platform::NoMemory;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Error(i32);

pub(crate) type Result<T = ()> = core::result::Result<T, Error>;

// These are the same on every architecture.
pub(crate) const ENOENT: Error = Error(-2);
pub(crate) const ENOMEM: Error = Error(-12);
pub(crate) const EBUSY: Error = Error(-16);
pub(crate) const EEXIST: Error = Error(-17);
pub(crate) const ENODEV: Error = Error(-19);
pub(crate) const EINVAL: Error = Error(-22);

pub(crate) const EILSEQ: Error = Error(-84);

impl Error {
    /// It is below zero.
    pub(crate) fn to_errno(self) -> i32 {
        self.0
    }
}

impl From<NoMemory> for Error {
    fn from(_: NoMemory) -> Self {
        ENOMEM
    }
}

/// What a C function returned: zero or more, or an error.
pub(crate) fn to_result(status: i32) -> Result {
    match status {
        ..0 => Err(Error(status)),
        _ => Ok(()),
    }
}

/// What to return to C.
pub(crate) fn to_status(result: Result) -> i32 {
    result.map_or_else(Error::to_errno, |()| 0)
}
