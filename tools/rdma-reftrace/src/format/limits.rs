// SPDX-License-Identifier: GPL-2.0

//! How large a snapshot may be, so that a larger one is refused before it fills memory.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::{ensure, Context, Result};
use rustix::process::{getrlimit, Resource};

/// About eight million objects.
const DEFAULT_MIB: u64 = 2048;
const VARIABLE: &str = "RDMA_REFTRACE_MAX_MIB";

/// What a command needs for each line beyond its text, and what the program needs for itself.
const BYTES_PER_LINE: u64 = 208;
const OWN_BYTES: u64 = 32 << 20;

/// The memory that the snapshots which have been read so far will need.
static NEEDED: AtomicU64 = AtomicU64::new(OWN_BYTES);

/// The least of this process's limits on memory, if it has any.
static MEMORY_CAP: LazyLock<Option<u64>> = LazyLock::new(|| {
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let cgroup = cgroups.lines().find_map(|line| line.strip_prefix("0::"));
    let max =
        cgroup.and_then(|it| fs::read_to_string(format!("/sys/fs/cgroup{it}/memory.max")).ok());
    let limits = [Resource::As, Resource::Data].map(|it| getrlimit(it).current);
    limits
        .into_iter()
        .flatten()
        .chain(max.and_then(|it| it.trim().parse().ok()))
        .min()
});

pub struct SizeLimit(u64);

impl SizeLimit {
    pub fn get() -> Result<Self> {
        let mib = env::var(VARIABLE).map_or(Ok(DEFAULT_MIB), |text| text.trim().parse());
        mib.map(SizeLimit)
            .with_context(|| format!("{VARIABLE} must be a whole number of MiB"))
    }

    pub fn check(&self, bytes: u64) -> Result<()> {
        ensure!(
            bytes <= self.0.saturating_mul(1 << 20),
            "the snapshot is larger than the limit of {} MiB; set {VARIABLE} to raise that",
            self.0
        );
        Ok(())
    }
}

/// Makes room in `text` for a line of `bytes`.
pub fn reserve(text: &mut String, bytes: usize) -> Result<()> {
    let needed = NEEDED.fetch_add(bytes as u64 * 9 / 8 + BYTES_PER_LINE, Ordering::Relaxed);
    if let Some(cap) = MEMORY_CAP.filter(|cap| needed > *cap) {
        anyhow::bail!(
            "the snapshot is too large for this process's memory limit of {} MiB; raise that limit",
            cap >> 20
        );
    }
    if text.capacity() - text.len() < bytes {
        let grown = text.try_reserve_exact(bytes + text.len() / 8);
        grown.context("the snapshot is too large for the memory that is free")?;
    }
    Ok(())
}
