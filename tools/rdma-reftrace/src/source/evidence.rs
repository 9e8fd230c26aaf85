// SPDX-License-Identifier: GPL-2.0

//! The folder of snapshots that are saved without anybody asking.
//!
//! A file's name is its time, its series and its occasion, as in
//! `20270102T110000Z-5f3a9c01-finding.snap`. A series is one load of the module. The packages save
//! `20270102T110000Z-package-upgrade.snap`, and the hook for openibd `…-openibd-stop.snap`.
//! Files with other names are left alone.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::hash::Hasher;
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{ensure, Context, Result};
use siphasher::sip::SipHasher24;

use crate::format::snapshot::Capture;
use crate::source::file;

pub const FOLDER: &str = "/var/lib/rdma-reftrace";

const MAX_FILES: usize = 16;
const MAX_BYTES: u64 = 1 << 30;

pub struct Saved {
    pub path: PathBuf,
    /// As in RFC 3339.
    pub taken: String,
    series: String,
    pub occasion: String,
    pub bytes: u64,
}

impl Saved {
    fn at(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_suffix(".snap")?;
        let [time, series, occasion] = name.splitn(3, '-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let parts = [0..4, 4..6, 6..11, 11..13, 13..time.len()].map(|range| time.get(range));
        let [year, month, day_and_hour, minute, second] = parts.map(Option::unwrap_or_default);
        let taken = format!("{year}-{month}-{day_and_hour}:{minute}:{second}");
        humantime::parse_rfc3339(&taken).ok()?;
        Some(Saved {
            taken,
            series: series.into(),
            occasion: occasion.into(),
            bytes: fs::metadata(&path).ok()?.len(),
            path,
        })
    }
}

/// Oldest first.
pub fn list(folder: &Path) -> io::Result<Vec<Saved>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let mut all = Vec::from_iter(entries.iter().filter_map(|entry| Saved::at(entry.path())));
    all.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(all)
}

/// The index of the snapshot that is missed least. The first of a series shows how the trouble began,
/// and the last has all its findings, so a storm of findings thins out the middle of its own series.
fn least_needed(all: &[Saved]) -> usize {
    let mut series: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, saved) in all.iter().enumerate() {
        series.entry(&saved.series).or_default().push(index);
    }
    match series.into_values().max_by_key(Vec::len).as_deref() {
        Some([_, second, _, ..]) => *second,
        _ => 0,
    }
}

/// Removes snapshots until the folder is within its bounds. `newest` stays, whatever the clock said.
fn thin_out(folder: &Path, newest: &Path) -> io::Result<()> {
    let mut all = list(folder)?;
    all.sort_by_key(|saved| saved.path == newest);
    let bytes = |all: &[Saved]| all.iter().map(|saved| saved.bytes).sum::<u64>();
    while all.len() > MAX_FILES || (all.len() > 1 && bytes(&all) > MAX_BYTES) {
        fs::remove_file(all.remove(least_needed(&all)).path)?;
    }
    Ok(())
}

fn new_path(folder: &Path, capture: &Capture) -> PathBuf {
    let mut load = SipHasher24::new();
    for part in [
        capture.host().get("boot_id"),
        capture.status("clock").get("loaded"),
    ] {
        load.write(part.unwrap_or_default().as_bytes());
    }
    let path = |time| {
        let time = humantime::format_rfc3339_seconds(time).to_string();
        let (time, series) = (time.replace(['-', ':'], ""), load.finish() >> 32);
        folder.join(format!("{time}-{series:08x}-finding.snap"))
    };
    // Of two in one second, the later is named for the next second.
    let mut time = SystemTime::now();
    while path(time).exists() {
        time += Duration::from_secs(1);
    }
    path(time)
}

pub fn save(folder: &Path, capture: &Capture) -> Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot make {}", folder.display()))?;
    let disk = rustix::fs::statvfs(folder)?;
    let bytes: usize = capture.0.values().map(String::len).sum();
    ensure!(
        disk.f_bavail.saturating_mul(disk.f_frsize) / 2 > bytes as u64,
        "no snapshot was saved, since it would take over half of the free space in {}",
        folder.display()
    );
    let path = new_path(folder, capture);
    file::replace(&path, 0o600, |out| capture.write(out))?;
    thin_out(folder, &path).context("cannot remove older snapshots")?;
    Ok(path)
}
