// SPDX-License-Identifier: GPL-2.0

//! `snapshot`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueHint;

use crate::analysis::redact::Redactor;
use crate::format::snapshot::{Capture, Part};
use crate::render::{note, print};
use crate::source::file;
use crate::source::kernel_log;
use crate::source::sysfs;
use crate::source::Live;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Where to write it, readable by its owner alone; - is standard output
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Replace the names of the host, processes and cgroups, programs' paths and functions,
    /// addresses, MRs' keys and drivers' messages with stand-ins, which are the same in every
    /// snapshot of this host
    #[arg(long)]
    redact: bool,
    #[command(flatten)]
    live: Live,
    /// Take the kernel's log from this copy of /dev/kmsg
    #[arg(long, value_name = "FILE", default_value = kernel_log::DEFAULT, value_hint = ValueHint::FilePath)]
    kmsg: PathBuf,
    /// Take the firmware versions and port counters from this copy of /sys
    #[arg(long, value_name = "DIR", default_value = sysfs::DEFAULT, value_hint = ValueHint::DirPath)]
    sysfs: PathBuf,
}

/// What only this host knows. A host with no machine id has its boot id, which lasts less long.
fn secret() -> Result<Vec<u8>> {
    let paths = ["/etc/machine-id", "/proc/sys/kernel/random/boot_id"];
    let mut secrets = paths.into_iter().filter_map(|path| fs::read(path).ok());
    secrets
        .find(|id| id.len() >= 32)
        .context("there is no /etc/machine-id to make stand-ins from; run systemd-machine-id-setup")
}

pub fn take(live: &Live, sysfs: &Path, kmsg: &Path) -> Result<Capture> {
    let mut capture = live.capture(&Part::ALL)?;
    match kernel_log::read(kmsg, sysfs) {
        Ok(log) => drop(capture.0.insert(Part::Log, log)),
        Err(error) => note(format_args!(
            "the snapshot will have no kernel log: {}: {error}",
            kmsg.display()
        )),
    }
    if let Err(error) = sysfs::read_into(sysfs, capture.0.entry(Part::Ports).or_default()) {
        note(format_args!("the snapshot will have no ports: {error:#}"));
    }
    Ok(capture)
}

pub fn run(args: &Args) -> Result<()> {
    let mut capture = take(&args.live, &args.sysfs, &args.kmsg)?;
    if args.redact {
        Redactor::new(&secret()?).redact(&mut capture);
    }
    match file::named(&args.file) {
        Some(path) => file::replace(path, 0o600, |out| capture.write(out)),
        None => print(|out| capture.write(out)),
    }
}
