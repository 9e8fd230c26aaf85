// SPDX-License-Identifier: GPL-2.0

//! `snapshot`.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;

use crate::format::snapshot::Part;
use crate::output::{file, note, print};
use crate::ports::sysfs;
use crate::source::Live;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Where to write it, readable by its owner alone; - is standard output
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    #[command(flatten)]
    live: Live,
    /// Take the port counters from this copy of /sys
    #[arg(long, value_name = "DIR", default_value = sysfs::DEFAULT, value_hint = ValueHint::DirPath)]
    sysfs: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let mut capture = args.live.capture(&Part::ALL)?;
    match sysfs::read_patiently(&args.sysfs) {
        Ok(ports) => drop(capture.0.insert(Part::Ports, ports)),
        Err(error) => note(format_args!("the snapshot will have no ports: {error:#}")),
    }
    match file::named(&args.file) {
        Some(path) => file::replace(path, 0o600, |out| capture.write(out)),
        None => print(|out| capture.write(out)),
    }
}
