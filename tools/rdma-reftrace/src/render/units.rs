// SPDX-License-Identifier: GPL-2.0

//! Quantities for people.

/// Seconds as `4.3s`, `12m05s`, `3h20m` or `41d07h`.
pub fn age(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0..60 => format!("{seconds:.1}s"),
        60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        3600..86400 => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
        _ => format!("{}d{:02}h", whole / 86400, whole / 3600 % 24),
    }
}

/// `amount` with a decimal prefix, as `4.5 MB/s` for the unit `B/s`.
pub fn scaled(mut amount: f64, unit: &str) -> String {
    let mut prefix = "";
    for next in ["k", "M", "G", "T", "P", "E"] {
        if amount >= 999.95 {
            amount /= 1000.0;
            prefix = next;
        }
    }
    let gap = if unit.starts_with('/') { "" } else { " " };
    format!("{amount:.1}{gap}{prefix}{unit}")
}

/// `512 B`, `32 MiB` or `1.5 GiB`.
pub fn bytes(count: u64) -> String {
    let (mut amount, mut unit) = (count as f64, "B");
    for next in ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"] {
        if amount >= 1023.95 {
            (amount, unit) = (amount / 1024.0, next);
        }
    }
    let digits = usize::from(amount.fract() != 0.0 && amount < 99.95);
    format!("{amount:.digits$} {unit}")
}

/// `1 object`, `2 objects`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// An object's age, marked where it is only the least that it can be.
pub fn object_age(object: &crate::model::ledger::Object) -> String {
    format!("{}{}", if object.found { ">" } else { "" }, age(object.age))
}

/// A length of time in words, with one unit: `4 ms`, `12 s`, `3 minutes`, `41 days`.
pub fn span(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0 if seconds < 0.001 => "under 1 ms".into(),
        0 => format!("{} ms", (seconds * 1000.0) as u64),
        1..120 => format!("{whole} s"),
        120..7200 => counted(whole / 60, "minute"),
        7200..172_800 => counted(whole / 3600, "hour"),
        _ => counted(whole / 86400, "day"),
    }
}

/// An error number by its name, as `EBUSY`. The kernel has some of its own, which have none here.
pub fn errno(number: i32) -> String {
    match nix::errno::Errno::from_raw(number.saturating_abs()) {
        nix::errno::Errno::UnknownErrno => format!("error {number}"),
        known => format!("{known:?}"),
    }
}
