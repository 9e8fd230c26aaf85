// SPDX-License-Identifier: GPL-2.0

//! `run`.

pub(super) mod ours;
mod reclaimed;
mod suppressions;
mod watcher;

use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{ensure, Context, Result};
use clap::ValueHint;
use rustix::io::retry_on_intr;
use rustix::process::{getpid, set_child_subreaper, wait, Pid, WaitOptions};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGQUIT};

use self::ours::Ours;
use self::reclaimed::Reclaimed;
use self::suppressions::Suppressions;
use self::watcher::Watcher;
use super::diff::{outcome, Extra, Filtered, Report};
use super::Outcome;
use crate::agent::Sizes;
use crate::blind::Blindness;
use crate::filter;
use crate::format::line::lines_of;
use crate::format::snapshot::{Capture, Part};
use crate::growth::{self, Growth};
use crate::ledger::Stacks;
use crate::output::{note, View};
use crate::source::Live;

/// How often to look whether the command has ended.
const COMMAND_POLL: Duration = Duration::from_millis(20);

/// How often to look whether its objects have gone.
const SETTLE_POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args, Debug)]
pub struct Args {
    /// How long to wait for teardown that goes on after the command has ended
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = filter::duration)]
    settle: Duration,
    /// Exit 1 also if the kernel had to clean up after a process
    #[arg(long)]
    strict: bool,
    /// Pass what was made by the functions and libraries that this file names
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    suppressions: Vec<PathBuf>,
    /// The command and its arguments; with --json, its output goes to standard error
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    live: Live,
    #[command(flatten)]
    report: Report,
}

/// Waits for `child`, and meanwhile does init's job for the orphans that come to us.
fn reap_until(child: Pid, watcher: &mut Watcher) -> Result<ExitStatus> {
    loop {
        match retry_on_intr(|| wait(WaitOptions::NOHANG))? {
            Some((pid, status)) if pid == child => {
                return Ok(ExitStatus::from_raw(status.as_raw()))
            }
            Some(_) => {}
            None => watcher.watch(COMMAND_POLL)?,
        }
    }
}

fn execute(args: &Args, watcher: &mut Watcher) -> Result<ExitStatus> {
    // A daemon that the command leaves behind stays our descendant.
    set_child_subreaper(Some(getpid()))?;
    // Ctrl-C ends the command, and the report still follows.
    let ended = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGQUIT] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&ended))?;
    }
    let (program, arguments) = args.command.split_first().context("name a command")?;
    let mut command = Command::new(program);
    if args.report.output.format.json {
        command.stdout(io::stderr());
    }
    let child = command.args(arguments).spawn();
    let child = child.with_context(|| format!("cannot run {}", program.to_string_lossy()))?;
    let status = reap_until(Pid::from_child(&child), watcher);
    ended.store(true, Ordering::SeqCst);
    status
}

fn survivors<'a>(
    args: &Args,
    suppressions: &Suppressions,
    (before, after): (&'a Capture, &'a Capture),
) -> Growth<'a> {
    let ours = Ours {
        filter: Filtered(&args.report.filter, after.now()),
        suppressions,
        stacks: Stacks::new(after.text(Part::Stacks)),
        strangers: RefCell::default(),
    };
    Growth::survivors(before, after, &ours)
}

/// Waits until the command's objects have gone, or the time is up. Returns the last capture.
fn settle(args: &Args, before: &Capture, watcher: &mut Watcher) -> Result<Capture> {
    let ended = Instant::now();
    loop {
        let is_last = ended.elapsed() >= args.settle;
        watcher.catch_up()?;
        let after = args.live.capture(&growth::PARTS)?;
        ensure!(
            before.same_load(&after),
            "rdma_reftrace was reloaded meanwhile; leave it loaded"
        );
        // What is suppressed is waited for too, since it may hold what is not.
        if is_last || !survivors(args, &Suppressions::default(), (before, &after)).has_grown() {
            watcher.catch_up()?;
            return Ok(after);
        }
        watcher.watch(SETTLE_POLL)?;
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let suppressions = Suppressions::read(&args.suppressions)?;
    let before = args.live.capture(&growth::PARTS)?;
    ensure!(
        lines_of(before.text(Part::Status), "category").any(|line| line.get("state") == Some("on")),
        "nothing is being recorded; write `default` to \
         /sys/module/rdma_reftrace/parameters/debug_mask"
    );
    let mut blind = None;
    let mut watcher = match Watcher::start(&before, args.sizes) {
        Ok(watcher) => watcher,
        Err(error) if args.strict => return Err(error.context("--strict cannot work here")),
        Err(error) => {
            // A module without tracepoints says so in `status`, and every run would repeat it.
            if Watcher::is_supported(&before) {
                note(format_args!("cannot follow the programs: {error:#}"));
                blind = Some(Blindness::of_programs());
            }
            Watcher::default()
        }
    };
    let status = execute(args, &mut watcher)?;
    let after = settle(args, &before, &mut watcher)?;
    let mut growth = survivors(args, &suppressions, (&before, &after));
    let seen = watcher.finish(&after)?;
    let gaps = seen.has_gaps.then(|| Blindness::of_reclaims(args.strict));
    growth.blind.extend(blind.or(gaps));
    let reclaimed = Reclaimed::new(&seen, &args.report, &suppressions);

    let view = View::new(&args.report.output, &after)?;
    let mut extra = Extra {
        json: json!({
            "exit_code": status.code(),
            "signal": status.signal(),
            "reclaimed": reclaimed.json(&view),
            "suppressed": reclaimed.suppressed,
            "births": {"seen": seen.births, "with_stack": seen.with_stack},
        }),
        objects: None,
        preface: Vec::new(),
        clean: match reclaimed.is_empty() {
            true => "nothing was left behind or refused",
            false => "nothing else was left behind or refused",
        },
    };
    reclaimed.write(&view, &mut extra.preface, args.report.stacks)?;
    args.report.print(&view, &growth, &after, extra)?;
    let outcome = match args.strict && !reclaimed.is_empty() {
        true => Outcome::Found,
        false => outcome(&growth),
    };
    ensure!(
        outcome == Outcome::Found || status.success(),
        "the command failed ({status})"
    );
    if !status.success() {
        note(format!("the command failed ({status})"));
    }
    Ok(outcome)
}
