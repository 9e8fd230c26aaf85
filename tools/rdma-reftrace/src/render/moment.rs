// SPDX-License-Identifier: GPL-2.0

//! The moment of a capture: turns the module's times into the time of day, and makes commands that
//! read the same capture.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::units;
use crate::format::snapshot::Capture;
use crate::format::text::printable;

/// The first second of the year 10000, which RFC 3339 cannot write.
const END_OF_DATES: Duration = Duration::from_secs(253_402_300_800);

pub struct Moment<'a> {
    /// The kernel log's clock, in seconds.
    now: f64,
    /// The time of day at `now`, to the second. A capture from a crash dump may not have it.
    taken: Option<SystemTime>,
    /// The snapshot that the capture was read from, if it is not of the live kernel.
    snapshot: Option<&'a Path>,
}

/// `2027-01-04` and `14:02:11`.
fn date_and_time(time: SystemTime) -> Option<(String, String)> {
    let is_writable = (time.duration_since(UNIX_EPOCH)).is_ok_and(|since| since < END_OF_DATES);
    let text = is_writable.then(|| humantime::format_rfc3339_seconds(time).to_string())?;
    let (date, time) = text.trim_end_matches('Z').split_once('T')?;
    Some((date.into(), time.into()))
}

/// `word`, quoted if a shell would not take it as it is.
pub fn for_shell(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-+=:,./@#".contains(letter);
    match word.chars().all(is_plain) && !word.starts_with('#') {
        true => word.into(),
        false => format!("'{}'", printable(word).replace('\'', r"'\''")),
    }
}

impl<'a> Moment<'a> {
    pub fn of(capture: &Capture, snapshot: Option<&'a Path>) -> Self {
        let taken = capture.host().get("taken");
        Moment {
            now: capture.now(),
            taken: taken.and_then(|text| humantime::parse_rfc3339(text).ok()),
            snapshot,
        }
    }

    /// `14:02:11 UTC` for a time on the kernel log's clock. The date comes first, unless that is
    /// today on the live kernel.
    pub fn time_of_day(&self, time: f64) -> String {
        let wall = || {
            // A finding can be made while the files are read, and so after `now`.
            let ago = Duration::try_from_secs_f64((self.now - time).max(0.0).round()).ok()?;
            let (today, _) = date_and_time(self.taken?)?;
            let (date, time) = date_and_time(self.taken?.checked_sub(ago)?)?;
            Some(match date == today && self.snapshot.is_none() {
                true => format!("{time} UTC"),
                false => format!("{date} {time} UTC"),
            })
        };
        wall().unwrap_or_else(|| format!("{time:.3} s in the kernel log"))
    }

    /// `3 minutes ago`, or `3 minutes before the snapshot`.
    pub fn ago(&self, time: f64) -> String {
        let span = units::span(self.now - time);
        match self.snapshot {
            Some(_) => format!("{span} before the snapshot"),
            None => format!("{span} ago"),
        }
    }

    /// A command of this tool that reads the same kernel or snapshot.
    pub fn command(&self, words: &str) -> String {
        let from = self.snapshot.map(|path| for_shell(&path.to_string_lossy()));
        let from = from.map_or(String::new(), |path| format!(" --from {path}"));
        format!("rdma-reftrace {words}{from}")
    }
}
