// SPDX-License-Identifier: GPL-2.0

//! Which CPUs are online, and whether one has been offline since we last looked.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};

const CPUS: &str = "/sys/devices/system/cpu";

/// One stretch of a CPU's being online. Its perf events stay dead after that stretch has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cpu {
    pub number: usize,
    /// The inode of its `topology` directory, which the kernel makes anew each time it comes online.
    /// Asking a perf event whether it still runs would interrupt that CPU.
    stretch: Option<u64>,
}

pub fn online() -> Result<Vec<Cpu>> {
    let path = format!("{CPUS}/online");
    let list = fs::read_to_string(&path).context(path)?;
    let cpu = |number| {
        let topology = fs::metadata(format!("{CPUS}/cpu{number}/topology"));
        let stretch = topology.ok().map(|directory| directory.ino());
        Cpu { number, stretch }
    };
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend((first.parse::<usize>()?..=last.parse()?).map(cpu));
    }
    Ok(cpus)
}
