// SPDX-License-Identifier: GPL-2.0

//! Sums of the memory that MRs pin.

use std::fmt;

use serde::Serialize;

use crate::model::ledger::Object;
use crate::render::units;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Pinned {
    pub bytes: u64,
    /// Programs' MRs of unknown size, which `bytes` leaves out.
    pub unknown: u64,
}

impl Pinned {
    pub fn of(object: &Object) -> Self {
        let is_users = object.category == "mr" && object.pid.is_some();
        Pinned {
            bytes: object.pinned.unwrap_or(0),
            unknown: u64::from(is_users && object.pinned.is_none()),
        }
    }

    pub fn add(&mut self, other: Pinned) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.unknown = self.unknown.saturating_add(other.unknown);
    }

    pub fn is_empty(&self) -> bool {
        *self == Pinned::default()
    }

    /// `None` where an MR of unknown size may have gone, and so may make up for the rest.
    pub fn since(&self, before: &Pinned) -> Option<i64> {
        let growth = i128::from(self.bytes) - i128::from(before.bytes);
        let is_known = before.unknown == self.unknown && (self.bytes > 0 || self.unknown == 0);
        i64::try_from(growth).ok().filter(|_| is_known)
    }
}

impl fmt::Display for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.bytes, self.unknown) {
            (0, 0) => write!(f, "-"),
            (0, _) => write!(f, "?"),
            (bytes, 0) => write!(f, "{}", units::bytes(bytes)),
            (bytes, _) => write!(f, ">{}", units::bytes(bytes)),
        }
    }
}

/// What [`Pinned::since`] gave, for a table.
pub fn growth_text(growth: Option<i64>) -> String {
    match growth {
        None => "?".into(),
        Some(0) => "-".into(),
        Some(bytes) => {
            let sign = if bytes < 0 { '-' } else { '+' };
            format!("{sign}{}", units::bytes(bytes.unsigned_abs()))
        }
    }
}
