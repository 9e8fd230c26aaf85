// SPDX-License-Identifier: GPL-2.0

//! `saved`, and the hidden command with which the agent saves.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueHint;
use serde_json::json;

use super::snapshot;
use crate::format::text::printable;
use crate::render::{note, print, print_json_list, units, Format, View};
use crate::source::evidence::{self, Saved};
use crate::source::kernel_log;
use crate::source::sysfs;
use crate::source::Live;

pub const SAVE: &str = "save-evidence";

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The folder that the agent saves to
    #[arg(long, value_name = "DIR", default_value = evidence::FOLDER, value_hint = ValueHint::DirPath)]
    save_dir: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub fn save(folder: &Path, live: &Live) -> Result<()> {
    let (sysfs, kmsg) = (Path::new(sysfs::DEFAULT), Path::new(kernel_log::DEFAULT));
    let path = evidence::save(folder, &snapshot::take(live, sysfs, kmsg)?)?;
    note(format_args!(
        "the kernel has a new finding; saved {}",
        path.display()
    ));
    Ok(())
}

pub fn run(args: &Args) -> Result<()> {
    let folder = args.save_dir.display();
    let all = evidence::list(&args.save_dir);
    let all = all.with_context(|| format!("cannot list {folder}, which only root may read"))?;
    if args.format.json {
        let item = |saved: &Saved| {
            json!({
                "taken": saved.taken,
                "occasion": saved.occasion,
                "bytes": saved.bytes,
                "path": saved.path.to_string_lossy(),
            })
        };
        return print_json_list("saved", all.iter().map(item));
    }
    if all.is_empty() {
        return print(|out| writeln!(out, "nothing has been saved in {folder}"));
    }
    let row = |saved: &Saved| {
        [
            saved.taken.clone(),
            printable(&saved.occasion).into(),
            units::bytes(saved.bytes),
            printable(&saved.path.to_string_lossy()).into(),
        ]
    };
    let headings = ["TAKEN", "OCCASION", ">SIZE", "FILE"];
    print(|out| View::without_sites().write_table(out, headings, all.iter().map(row)))
}
