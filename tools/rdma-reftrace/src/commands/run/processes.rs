// SPDX-License-Identifier: GPL-2.0

//! Starts the command, does init's job for its orphans, and catches the signals that end a run.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result};
use rustix::io::{retry_on_intr, Errno};
use rustix::process::{getpid, kill_process, set_child_subreaper, wait, Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::flag;

pub struct Processes {
    command: Pid,
    /// Set once the command has ended.
    pub status: Option<ExitStatus>,
    has_ended: Arc<AtomicBool>,
    /// The signal that asks us to stop, or 0.
    stop: Arc<AtomicUsize>,
    /// Children that we inherited through `exec`, such as the `tee` of `> >(tee log)`.
    inherited: Vec<String>,
}

/// The id of each of our children, and its `name[pid]`. `None` if /proc does not show us.
fn children() -> Option<Vec<(String, String)>> {
    let own = fs::read_link("/proc/self").ok()?;
    let child = |entry: fs::DirEntry| {
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (pid, rest) = stat.split_once(" (")?;
        let (name, fields) = rest.rsplit_once(") ")?;
        let mut fields = fields.split(' ');
        let is_ours = fields.nth(1)? == own.as_os_str();
        is_ours.then(|| (pid.to_owned(), format!("{name}[{pid}]")))
    };
    Some(
        fs::read_dir("/proc")
            .ok()?
            .flatten()
            .filter_map(child)
            .collect(),
    )
}

/// Whether we were started with this signal ignored, as `nohup` does. The command must inherit that.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal - 1)) != 0)
}

impl Processes {
    pub fn start(words: &[OsString], keeps_stdout_free: bool) -> Result<Self> {
        // A daemon that the command leaves behind stays our descendant.
        set_child_subreaper(Some(getpid()))?;
        let (has_ended, stop) = (Arc::default(), Arc::default());
        // Ctrl-C ends the command, and the report still follows.
        for signal in [SIGINT, SIGQUIT] {
            flag::register_conditional_default(signal, Arc::clone(&has_ended))?;
        }
        for signal in [SIGTERM, SIGHUP]
            .into_iter()
            .filter(|signal| !is_ignored(*signal))
        {
            flag::register_usize(signal, Arc::clone(&stop), signal as usize)?;
        }
        let has_children = !matches!(wait(WaitOptions::NOHANG), Err(Errno::CHILD));
        let inherited = has_children.then(children).flatten().unwrap_or_default();

        let (program, arguments) = words.split_first().context("name a command")?;
        let mut command = Command::new(program);
        if keeps_stdout_free {
            command.stdout(io::stderr());
        }
        let child = command.args(arguments).spawn();
        let child = child.with_context(|| format!("cannot run {}", program.to_string_lossy()))?;
        Ok(Processes {
            command: Pid::from_child(&child),
            status: None,
            has_ended,
            stop,
            inherited: inherited.into_iter().map(|(pid, _)| pid).collect(),
        })
    }

    /// Collects the children that have ended. Returns whether any is left.
    pub fn reap(&mut self) -> Result<bool> {
        loop {
            match retry_on_intr(|| wait(WaitOptions::NOHANG)) {
                Ok(Some((pid, status))) if pid == self.command && self.status.is_none() => {
                    self.status = Some(ExitStatus::from_raw(status.as_raw()));
                    self.has_ended.store(true, Ordering::SeqCst);
                }
                Ok(Some(_)) => {}
                Ok(None) => return Ok(true),
                Err(Errno::CHILD) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The names of the command's processes that still run, without their descendants.
    pub fn lingering(&mut self) -> Result<Vec<String>> {
        if !self.reap()? {
            return Ok(Vec::new());
        }
        // A child that has ended since is a zombie, so /proc shows at least one unless it hides them.
        let all = children().filter(|all| !all.is_empty());
        let mut all = all.unwrap_or_else(|| vec![("?".into(), "a process".into())]);
        all.retain(|(pid, _)| !self.inherited.contains(pid));
        Ok(all.into_iter().map(|(_, name)| name).collect())
    }

    pub fn must_stop(&self) -> bool {
        self.stop.load(Ordering::SeqCst) != 0
    }

    /// Passes on the signal that has stopped us.
    pub fn forward_signal(&self) {
        let signal = Signal::from_named_raw(self.stop.load(Ordering::SeqCst) as i32);
        if let Some(signal) = signal.filter(|_| self.status.is_none()) {
            kill_process(self.command, signal).ok();
        }
    }
}
