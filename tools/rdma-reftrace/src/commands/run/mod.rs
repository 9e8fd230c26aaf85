// SPDX-License-Identifier: GPL-2.0

//! `run`: the command's life from its start until its teardown has settled. [`verdict`] judges it.

mod cgroup;
mod findings;
mod ours;
mod processes;
mod reclaimed;
mod registration;
mod report;
mod suppressions;
mod verdict;
mod watcher;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{ensure, Result};
use clap::ValueHint;

use self::cgroup::Cgroup;
use self::findings::OwnFindings;
use self::ours::Ours;
use self::processes::Processes;
use self::registration::Registration;
use self::suppressions::Suppressions;
use self::verdict::Ending;
use self::watcher::Watcher;
use super::diff::{Filtered, Report};
use super::Outcome;
use crate::agent::module::BirthTracepoint;
use crate::agent::Sizes;
use crate::analysis::filter::{self, Filter};
use crate::analysis::growth::{self, Growth};
use crate::format::block::Finding;
use crate::format::line::lines_of;
use crate::format::snapshot::{Capture, Part};
use crate::render::{note, print, View};
use crate::source::Live;

/// How often to look whether the command has ended.
const COMMAND_POLL: Duration = Duration::from_millis(20);

/// How often to look whether its objects have gone.
const SETTLE_POLL: Duration = Duration::from_millis(200);

/// How often to read the findings while new ones keep coming.
const FINDINGS_POLL: Duration = Duration::from_millis(250);

/// How long to wait for programs' files to be read: at the end, and when somebody waits for us.
const STACKS_PATIENCE: Duration = Duration::from_secs(60);
const STACKS_HURRY: Duration = Duration::from_secs(3);

#[derive(clap::Args, Debug)]
#[command(mut_arg("cgroup", |arg| arg.help(
    "Also check the processes of this cgroup and those below it, whoever started them: a Slurm \
     job's id, a pod's UID, a container's id, a cgroup's path or a part of one"
)))]
pub struct Args {
    /// How long to wait for teardown that goes on after the command has ended
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = filter::duration)]
    settle: Duration,
    /// Exit 1 also if the kernel had to clean up after a process, and 2 unless objects were checked
    /// and all are accounted for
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

struct Gate<'a> {
    args: &'a Args,
    /// The user's, less `--cgroup`.
    filter: &'a Filter,
    suppressions: Suppressions,
    cgroup: Option<Cgroup>,
    /// Whether that cgroup was there when the run began.
    had_cgroup: bool,
    before: Capture,
    watcher: Watcher<'a>,
    lacks_perf: bool,
    processes: Processes,
    findings: OwnFindings,
    /// The run's total of findings when they were last read, and since when it has been higher.
    findings_read: u64,
    findings_due: Option<Instant>,
    /// What was reclaimed after a signal stopped the run. The signal may have killed its owner.
    killed: HashSet<u64>,
}

impl Gate<'_> {
    fn cgroup_is_unknown(&self) -> bool {
        !self.had_cgroup && self.cgroup.as_ref().is_some_and(|cgroup| !cgroup.exists())
    }

    fn watch(&mut self, patience: Duration) -> Result<()> {
        self.watcher.watch(patience)?;
        self.processes.reap()?;
        self.note_killed();
        Ok(())
    }

    fn note_killed(&mut self) {
        let reclaimed = std::mem::take(&mut self.watcher.newly_reclaimed);
        if self.processes.must_stop() {
            self.killed.extend(reclaimed);
        }
    }

    /// Prints the findings that are new, once their objects' stacks are known.
    fn print_findings(&mut self) -> Result<()> {
        let total = self.watcher.run.totals.findings;
        if total == self.findings_read {
            return Ok(());
        }
        let waited = self.findings_due.get_or_insert_with(Instant::now).elapsed();
        let delay = match self.watcher.is_idle() {
            true => FINDINGS_POLL,
            false => STACKS_HURRY,
        };
        if waited < delay {
            return Ok(());
        }
        (self.findings_read, self.findings_due) = (total, None);
        let capture = self.args.live.capture(&[Part::Findings])?;
        self.findings.update(capture.text(Part::Findings));
        let text = self.findings.text();
        let mut new = Finding::parse_all(&text);
        new.retain(|finding| {
            self.filter.accepts_finding(finding, capture.now())
                && self.findings.printed.insert(finding.number)
        });
        let report = &self.args.report;
        if report.output.format.json {
            // Standard output is for the report alone. Nobody may be reading standard error.
            let view = View::plain(&report.output, &capture)?;
            let prose = report.prose(&view, &capture, None);
            prose.write_all(&mut io::stderr(), &new).ok();
            return Ok(());
        }
        let view = View::new(&report.output, &capture)?;
        print(|out| report.prose(&view, &capture, None).write_all(out, &new))
    }

    fn patience_for_stacks(&self) -> Duration {
        match self.processes.must_stop() {
            true => STACKS_HURRY,
            false => STACKS_PATIENCE,
        }
    }

    fn wait_for_stacks(&mut self) -> Result<()> {
        let start = Instant::now();
        self.watch(Duration::ZERO)?;
        while !self.watcher.is_idle() && start.elapsed() < self.patience_for_stacks() {
            self.watch(COMMAND_POLL)?;
        }
        Ok(())
    }

    fn survivors<'c>(&'c self, suppressions: &Suppressions, after: &'c Capture) -> Growth<'c> {
        let (filter, watcher) = (Filtered(self.filter, after.now()), &self.watcher);
        let ours = Ours::new(filter, &watcher.run, &watcher.seen, suppressions, after);
        Growth::survivors(&self.before, after, &ours)
    }

    fn look(&mut self) -> Result<Ending> {
        self.wait_for_stacks()?;
        // First the processes: once none is left, no more can be born.
        let lingering = self.processes.lingering()?;
        self.wait_for_stacks()?;
        let totals = self.watcher.run.totals;
        let mut after = self.args.live.capture(&growth::PARTS)?;
        ensure!(
            self.before.same_load(&after),
            "rdma_reftrace was reloaded meanwhile; leave it loaded"
        );
        self.watcher.read_journal()?;
        self.note_killed();
        self.findings.update(after.text(Part::Findings));
        after.0.insert(Part::Findings, self.findings.text());
        Ok(Ending {
            after,
            totals,
            lingering,
            has_escaped: self.watcher.has_escaped()?,
        })
    }

    /// Waits for the command. Then waits until its processes and objects have gone, or the time is up.
    fn follow(&mut self) -> Result<Ending> {
        while self.processes.status.is_none() && !self.processes.must_stop() {
            self.watch(COMMAND_POLL)?;
            self.print_findings()?;
        }
        let ended = Instant::now();
        loop {
            let is_last = ended.elapsed() >= self.args.settle || self.processes.must_stop();
            let ending = self.look()?;
            // What is suppressed is waited for too, since it may hold what is not.
            let has_survivors = || {
                self.survivors(&Suppressions::default(), &ending.after)
                    .has_grown()
            };
            let is_quiet = ending.totals.born == self.watcher.run.totals.born
                && ending.totals.reclaimed == self.watcher.run.totals.reclaimed;
            if is_last || (ending.lingering.is_empty() && is_quiet && !has_survivors()) {
                return Ok(ending);
            }
            let looked = Instant::now();
            while looked.elapsed() < SETTLE_POLL && !self.processes.must_stop() {
                self.watch(COMMAND_POLL)?;
                self.print_findings()?;
            }
        }
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let suppressions = Suppressions::read(&args.suppressions)?;
    let mut filter = args.report.filter.clone();
    let cgroup = filter.cgroup.take().as_deref().map(Cgroup::named);
    let before = args.live.capture(&growth::PARTS)?;
    ensure!(
        lines_of(before.text(Part::Status), "category").any(|line| line.get("state") == Some("on")),
        "nothing is being recorded; write `default` to \
         /sys/module/rdma_reftrace/parameters/debug_mask"
    );
    let mut watcher = Watcher::new(Registration::begin(&args.live, cgroup.as_ref())?, &filter);
    // A module without tracepoints says so in `status`, and every run would repeat it.
    let tracepoint = BirthTracepoint::of(before.text(Part::Status)).ok();
    let failure =
        tracepoint.and_then(|tracepoint| watcher.take_stacks(tracepoint, args.sizes).err());
    if let Some(error) = &failure {
        note(format_args!("cannot follow the programs: {error:#}"));
    }
    let mut gate = Gate {
        args,
        filter: &filter,
        suppressions,
        had_cgroup: cgroup.as_ref().is_some_and(Cgroup::exists),
        cgroup,
        findings: OwnFindings::new(watcher.run.tag, before.text(Part::Findings)),
        findings_read: 0,
        findings_due: None,
        killed: HashSet::new(),
        before,
        watcher,
        lacks_perf: failure.is_some(),
        processes: Processes::start(&args.command, args.report.output.format.json)?,
    };
    let outcome = gate.follow().and_then(|ending| gate.report(&ending));
    gate.processes.forward_signal();
    let outcome = outcome?;
    if let Some(status) = gate.processes.status.filter(|status| !status.success()) {
        ensure!(outcome == Outcome::Found, "the command failed ({status})");
        note(format!("the command failed ({status})"));
    }
    Ok(outcome)
}
