// SPDX-License-Identifier: GPL-2.0

//! `clear`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{anyhow, ensure, Context, Result};
use clap::ValueHint;

use crate::format::block::Finding;
use crate::format::snapshot::Part;
use crate::source::{sysfs, Live, TOO_OLD};

const PARAMETER: &str = "module/rdma_reftrace/parameters/clear_findings";

/// So many numbers fit in one write to a parameter.
const AT_ONCE: usize = 150;

/// An alias, so that clap takes it for one value.
type Numbers = Vec<u64>;

/// Takes `3`, `3,4`, and the `3:` that is copied from a finding's first line.
fn numbers(text: &str) -> Result<Numbers, String> {
    let words = text
        .split([',', ' ', ':', '#'])
        .filter(|word| !word.is_empty());
    let numbers = words
        .map(|word| word.trim().parse().ok())
        .collect::<Option<Numbers>>();
    numbers
        .filter(|numbers| !numbers.is_empty())
        .ok_or_else(|| "give a finding's number, or --all".into())
}

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The findings to remove
    #[arg(value_name = "NUMBER", value_parser = numbers, required_unless_present = "all")]
    numbers: Vec<Numbers>,
    /// Remove every finding
    #[arg(short, long, conflicts_with = "numbers")]
    all: bool,
    #[command(flatten)]
    live: Live,
    /// Where sysfs is mounted
    #[arg(long, value_name = "DIR", default_value = sysfs::DEFAULT, value_hint = ValueHint::DirPath)]
    sysfs: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let capture = args.live.capture(&[Part::Findings])?;
    let findings = Finding::parse_all(capture.text(Part::Findings));
    let mut numbers = args.numbers.concat();
    numbers.sort_unstable();
    numbers.dedup();
    for &number in &numbers {
        ensure!(
            findings.iter().any(|finding| finding.number == number),
            "there is no finding {number}, so none was removed; `rdma-reftrace findings` lists them"
        );
    }
    let words = match args.all {
        true => vec!["all".to_owned()],
        false => numbers.iter().map(u64::to_string).collect(),
    };

    let path = args.sysfs.join(PARAMETER);
    let write = |words: &[String]| {
        let mut file =
            File::options()
                .write(true)
                .open(&path)
                .map_err(|error| match error.kind() {
                    ErrorKind::NotFound => anyhow!(TOO_OLD),
                    _ => error.into(),
                })?;
        anyhow::Ok(file.write_all(words.join(" ").as_bytes())?)
    };
    let written = words.chunks(AT_ONCE).try_for_each(write);
    written.with_context(|| format!("cannot write {}", path.display()))
}
