// SPDX-License-Identifier: GPL-2.0

//! Man pages and shell completions.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::roff::{roman, Roff};
use clap_mangen::Man;

use crate::commands::args::Cli;
use crate::render::{man, print};

const SOURCE: &str = concat!("rdma_reftrace ", env!("CARGO_PKG_VERSION"));
const REPORTS: &str = "rdma-reftrace-reports";

/// The commands that are for users.
fn public() -> Command {
    let all = Cli::command();
    let shown = all
        .get_subcommands()
        .filter(|command| !command.is_hide_set());
    Command::new(env!("CARGO_PKG_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(all.get_after_help().cloned().unwrap_or_default())
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .subcommands(shown.cloned())
}

pub fn completions(shell: Shell) -> Result<()> {
    // Into memory first, since clap_complete panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(), env!("CARGO_PKG_NAME"), &mut script);
    print(|out| out.write_all(&script))
}

fn write_page(command: &Command, dir: &Path) -> io::Result<()> {
    let man = Man::new(command.clone().after_help(None))
        .section("8")
        .source(SOURCE);
    let mut page = Vec::new();
    man.render(&mut page)?;

    // clap_mangen would fill the examples into one paragraph.
    let mut examples = Roff::new();
    examples.control("SH", ["EXAMPLES"]);
    let text = command
        .get_after_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    for line in text.lines().filter(|&line| line != "Examples:") {
        match line.strip_prefix("  ") {
            Some(example) => examples
                .control("nf", [])
                .text([roman(example)])
                .control("fi", []),
            None if line.is_empty() => examples.control("PP", []),
            None => examples.text([roman(line)]),
        };
    }
    examples.to_writer(&mut page)?;
    fs::write(dir.join(man.get_filename()), page)?;
    command
        .get_subcommands()
        .try_for_each(|command| write_page(command, dir))
}

/// Writes the page on reading a finding, from the `text` of Documentation/findings.rst.
fn write_reports_page(text: &str, dir: &Path) -> io::Result<()> {
    let mut page = Roff::new();
    page.control("TH", [&REPORTS.to_uppercase(), "7", "", SOURCE]);
    page.control("SH", ["NAME"]);
    page.text([roman(format!(
        "{REPORTS} - how to read a finding of rdma_reftrace"
    ))]);
    page.control("SH", ["DESCRIPTION"]);
    man::append(&mut page, text);
    page.control("SH", ["SEE ALSO"]);
    page.text([roman(
        "rdma-reftrace(8), rdma-reftrace-check(8), rdma-reftrace-findings(8), rdma-reftrace-why(8)",
    )]);
    fs::write(dir.join(format!("{REPORTS}.7")), page.render())
}

/// Writes a page for each command, or with `reports`, the one page that is made from that file.
pub fn man_pages(dir: &Path, reports: Option<&Path>) -> Result<()> {
    let read = |path| fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"));
    let reports = reports.map(read).transpose()?;
    let mut command = public();
    command.build();
    let written = fs::create_dir_all(dir).and_then(|()| match reports {
        Some(text) => write_reports_page(&text, dir),
        None => write_page(&command, dir),
    });
    written.with_context(|| format!("cannot write to {}", dir.display()))
}
