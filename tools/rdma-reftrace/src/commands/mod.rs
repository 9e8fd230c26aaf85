// SPDX-License-Identifier: GPL-2.0

//! One file for each command.

pub mod agent;
mod args;
pub mod check;
pub mod clear;
pub mod counters;
pub mod diff;
pub mod findings;
pub mod flame;
pub mod graph;
mod group;
pub mod history;
mod manual;
pub mod metrics;
pub mod objects;
pub mod ports;
pub mod run;
pub mod saved;
pub mod snapshot;
pub mod status;
pub mod top;
pub mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::analysis::blind::Blindness;
use crate::commands::args::{Cli, Command};
use crate::render::{note, print};
use crate::source::sysfs;

/// How a command that did its job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Clean,
    Found,
    /// It found nothing, and has said what it could not see.
    Blind,
}

impl Outcome {
    fn found_if(found: bool) -> Self {
        match found {
            true => Outcome::Found,
            false => Outcome::Clean,
        }
    }

    fn judge(found: bool, blind: &[Blindness]) -> Self {
        match Self::found_if(found) {
            Outcome::Clean if blind.iter().any(|blindness| blindness.decisive) => Outcome::Blind,
            outcome => outcome,
        }
    }
}

fn dispatch(command: Command) -> Result<Outcome> {
    match command {
        Command::Check(args) => return check::run(&args),
        Command::Findings(args) => return findings::run(&args),
        Command::Diff(args) => return diff::run(&args),
        Command::Run(args) => return run::run(&args),
        Command::Agent(args) => return agent::run(&args),
        Command::ReadProgram => crate::agent::helper::run()?,
        Command::Clear(args) => clear::run(&args)?,
        Command::Status(args) => status::run(&args)?,
        Command::Objects(args) => objects::run(&args)?,
        Command::Why(args) => why::run(&args)?,
        Command::Flame(args) => flame::run(&args)?,
        Command::Graph(args) => graph::run(&args)?,
        Command::History(args) => history::run(&args)?,
        Command::Counters(args) => counters::run(&args)?,
        Command::Ports(args) => ports::run(&args)?,
        Command::Top(args) => top::run(&args)?,
        Command::Snapshot(args) => snapshot::run(&args)?,
        Command::Saved(args) => saved::run(&args)?,
        Command::SaveEvidence { folder, live } => saved::save(&folder, &live)?,
        Command::Metrics(args) => metrics::run(&args)?,
        Command::Completions { shell } => manual::completions(shell)?,
        Command::Man { dir, reports } => manual::man_pages(&dir, reports.as_deref())?,
        Command::ReadPorts { root } => print(|out| sysfs::write(&root, out))?,
    }
    Ok(Outcome::Clean)
}

pub fn main() -> ExitCode {
    match dispatch(Cli::parse().command) {
        Ok(Outcome::Clean) => ExitCode::SUCCESS,
        Ok(Outcome::Found) => ExitCode::from(1),
        Ok(Outcome::Blind) => ExitCode::from(2),
        Err(error) => {
            note(format_args!("{error:#}"));
            ExitCode::from(2)
        }
    }
}
