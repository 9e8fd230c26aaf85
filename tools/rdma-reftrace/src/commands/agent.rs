// SPDX-License-Identifier: GPL-2.0

//! `agent`.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{ensure, Result};
use clap::ValueHint;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{saved, Outcome};
use crate::agent::backoff::Backoff;
use crate::agent::module::{BirthTracepoint, Counts, Module};
use crate::agent::{Sizes, Tracer, Watch};
use crate::format::snapshot::Part;
use crate::render::note;
use crate::source::evidence;
use crate::source::Live;

/// How long a stack may wait in a ring that is far from full.
const PATIENCE: Duration = Duration::from_millis(100);

/// The host's own PID namespace, whose number is fixed.
const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Where to save a snapshot at each new finding about the kernel
    #[arg(long, value_name = "DIR", default_value = evidence::FOLDER, value_hint = ValueHint::DirPath)]
    save_dir: PathBuf,
    /// Save no snapshots
    #[arg(long, conflicts_with = "save_dir")]
    no_save: bool,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    live: Live,
}

/// Saves snapshots in a child process, so that the rings are read meanwhile.
#[derive(Default)]
struct Saver {
    /// How many of the kernel's findings the last snapshot has.
    saved: u64,
    /// The child at work, and how many its snapshot will have.
    saving: Option<(Child, u64)>,
    backoff: Backoff,
}

impl Saver {
    fn keep_up(&mut self, args: &Args, findings: u64) -> io::Result<()> {
        if let Some((child, covered)) = &mut self.saving {
            match child.try_wait()? {
                None => return Ok(()),
                Some(status) if status.success() => {
                    (self.saved, self.backoff) = (*covered, Backoff::default())
                }
                Some(_) => self.backoff.fail(),
            }
            self.saving = None;
        }
        if findings > self.saved && !args.no_save && !self.backoff.is_paused() {
            let mut command = Command::new("/proc/self/exe");
            command.arg(saved::SAVE).arg(&args.save_dir);
            command.args([OsStr::new("--debugfs"), args.live.debugfs.as_os_str()]);
            let child = command.spawn().inspect_err(|_| self.backoff.fail())?;
            self.saving = Some((child, findings));
        }
        Ok(())
    }
}

struct Agent {
    module: Module,
    tracer: Tracer,
    saver: Saver,
    /// The module's births that cannot reach us any more: those before we began, and those we lost.
    written_off: u64,
}

impl Agent {
    fn step(&mut self, args: &Args, patience: Duration) -> Result<()> {
        // Each birth that is counted here is in a ring by now, or lost.
        let counts = Counts::read()?;
        let mut news = self.tracer.step(patience)?;
        let lost = (counts.births).saturating_sub(self.written_off + self.tracer.births());
        self.written_off += lost;
        news.lost += lost;
        self.module.tell(&news)?;
        Ok(self.saver.keep_up(args, counts.kernel_findings)?)
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let capture = args.live.capture(&[Part::Status])?;
    let tracepoint = BirthTracepoint::of(capture.text(Part::Status))?;
    ensure!(
        fs::read_link("/proc/self/ns/pid")
            .is_ok_and(|link| link.as_os_str() == FIRST_PID_NAMESPACE),
        "the agent has to see every process; start it in the host's PID namespace"
    );
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_stopped))?;
    }
    let mut agent = Agent {
        module: Module::open()?,
        written_off: Counts::read()?.births,
        tracer: Tracer::open(tracepoint, Watch::Host, args.sizes)?,
        saver: Saver::default(),
    };
    note("the agent is ready; objects made from now on get their program's stack");
    let complaints = Backoff::default();
    while !is_stopped.load(Ordering::SeqCst) {
        if let Err(error) = agent.step(args, PATIENCE) {
            if !complaints.is_paused() {
                note(format_args!("{error:#}; the agent goes on"));
            }
            complaints.fail();
            thread::sleep(PATIENCE);
        }
    }
    agent.step(args, Duration::ZERO)?;
    agent.module.tell(&agent.tracer.finish()?)?;
    if let Some((mut child, _)) = agent.saver.saving {
        child.wait()?;
    }
    Ok(Outcome::Clean)
}
