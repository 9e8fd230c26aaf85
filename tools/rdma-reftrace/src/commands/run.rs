// SPDX-License-Identifier: GPL-2.0

//! `run`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{ensure, Context, Result};
use clap::ValueHint;
use rustix::io::retry_on_intr;
use rustix::process::{getpid, set_child_subreaper, wait, Pid, WaitOptions};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGQUIT};

use super::diff::{outcome, Filtered, Report};
use super::Outcome;
use crate::filter;
use crate::format::block::Finding;
use crate::format::line::lines_of;
use crate::format::snapshot::Part;
use crate::format::text::decode;
use crate::growth::{self, Growth, Selection};
use crate::ledger::Object;
use crate::output::note;
use crate::source::Live;

const POLL: Duration = Duration::from_millis(200);

/// The module's process ids are those of this namespace, whose number is fixed.
const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";

#[derive(clap::Args, Debug)]
pub struct Args {
    /// How long to wait for teardown that goes on after the command has ended
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = filter::duration)]
    settle: Duration,
    /// The command and its arguments; with --json, its output goes to standard error
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    live: Live,
    #[command(flatten)]
    report: Report,
}

/// Leaves out what belongs to processes that the command did not start.
struct Ours<'f> {
    filter: Filtered<'f>,
    strangers: RefCell<HashMap<u32, bool>>,
}

fn parent(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat)
        .rsplit_once(") ")?
        .1
        .split(' ')
        .nth(1)?
        .parse()
        .ok()
}

/// Whether the module's process ids mean the same as ours.
fn shares_pids() -> bool {
    fs::read_link("/proc/self/ns/pid").is_ok_and(|it| it.as_os_str() == FIRST_PID_NAMESPACE)
}

/// Whether a process is known to be running, and not to descend from this one.
fn is_stranger(pid: u32) -> bool {
    let line = std::iter::successors(Some(pid), |&pid| parent(pid));
    let end = line
        .take(4096)
        .find(|&pid| pid == process::id() || pid == 0);
    shares_pids() && end == Some(0)
}

impl Ours<'_> {
    fn has(&self, pid: Option<u32>) -> bool {
        let mut known = self.strangers.borrow_mut();
        !pid.is_some_and(|pid| *known.entry(pid).or_insert_with(|| is_stranger(pid)))
    }

    /// Whether the command or one of its descendants may have provoked it. The kernel's own
    /// findings have no ancestors, and always count.
    fn has_provoked(&self, finding: &Finding) -> bool {
        let mut lines = finding.block.under.iter().map(|block| block.line);
        let Some(noticed) = lines.find(|line| line.word(0) == "noticed") else {
            return true;
        };
        let Some(ancestors) = noticed.get("ancestors") else {
            // From release 0.1.0, whose repeats keep the process id of the first time.
            let is_first_refusal = finding.kind == "busy" && finding.occurrences() == 1;
            let is_old = finding.block.line.get("status").is_none();
            return self.has(noticed.number("pid").filter(|_| is_old && is_first_refusal));
        };
        // The list can stop short of init, and its first processes have often ended by now.
        let pids: Vec<u32> = ancestors.split(',').flat_map(str::parse).collect();
        pids.contains(&process::id()) || self.has(pids.last().copied())
    }
}

impl Selection for Ours<'_> {
    fn object(&self, object: &Object) -> bool {
        self.filter.object(object) && self.has(object.pid)
    }

    fn finding(&self, finding: &Finding) -> bool {
        self.filter.finding(finding) && self.has_provoked(finding)
    }

    fn category(&self, name: &str) -> bool {
        self.filter.category(name)
    }

    fn has_all_processes(&self) -> bool {
        false
    }

    fn is_neighbour(&self, finding: &Finding) -> bool {
        let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let ours = cgroups.lines().find_map(|line| line.strip_prefix("0::"));
        let its = decode(finding.block.line.get("cgroup").unwrap_or(""));
        its == ours.unwrap_or("/") || self.has_provoked(finding)
    }
}

/// Waits for `child`, and meanwhile does init's job for the orphans that come to us.
fn reap_until(child: Child) -> io::Result<ExitStatus> {
    loop {
        let ended = retry_on_intr(|| wait(WaitOptions::empty()))?;
        if let Some((_, status)) = ended.filter(|&(pid, _)| pid == Pid::from_child(&child)) {
            return Ok(ExitStatus::from_raw(status.as_raw()));
        }
    }
}

fn execute(args: &Args) -> Result<ExitStatus> {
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
    let status = command.args(arguments).spawn().and_then(reap_until);
    ended.store(true, Ordering::SeqCst);
    status.with_context(|| format!("cannot run {}", program.to_string_lossy()))
}

pub fn run(args: &Args) -> Result<Outcome> {
    let before = args.live.capture(&growth::PARTS)?;
    ensure!(
        lines_of(before.text(Part::Status), "category").any(|line| line.get("state") == Some("on")),
        "nothing is being recorded; write `default` to \
         /sys/module/rdma_reftrace/parameters/debug_mask"
    );
    let status = execute(args)?;
    let ended = Instant::now();
    let outcome = loop {
        let is_last = ended.elapsed() >= args.settle;
        let after = args.live.capture(&args.report.parts())?;
        ensure!(
            before.same_load(&after),
            "rdma_reftrace was reloaded meanwhile; leave it loaded"
        );
        let filter = Filtered(&args.report.filter, after.now());
        let ours = Ours {
            filter,
            strangers: RefCell::default(),
        };
        let growth = Growth::survivors(&before, &after, &ours);
        if is_last || !growth.has_grown() {
            let extra = json!({"exit_code": status.code(), "signal": status.signal()});
            args.report
                .print(&growth, &after, extra, "nothing was left behind or refused")?;
            break outcome(&growth);
        }
        thread::sleep(POLL);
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
