// SPDX-License-Identifier: GPL-2.0

//! Runs the tool, and prints what that cost.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use nix::sys::resource::{getrusage, UsageWho};
use nix::sys::time::TimeValLike;
use tempfile::TempDir;

/// The least CPU time of so many runs is shown.
const RUNS: usize = 3;

pub struct Bench {
    tool: PathBuf,
    dir: TempDir,
}

/// User and system time of all the children that have ended. Other work on the host adds little to it.
fn cpu_micros() -> i64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds()
}

/// A child's `ru_maxrss` starts from its parent's, so its own peak is read while it runs.
fn peak_kib(child: &Child) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    rest.split_whitespace().next()?.parse().ok()
}

impl Bench {
    pub fn new() -> Self {
        let tool = env::var_os("RDMA_REFTRACE");
        println!("{:<32}{:<40}{:>8}{:>6}", "input", "command", "CPU s", "MiB");
        Bench {
            tool: tool.map_or(env!("CARGO_BIN_EXE_rdma-reftrace").into(), PathBuf::from),
            dir: TempDir::new().unwrap(),
        }
    }

    /// Where the tool runs.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The tool with these arguments, and `input` on its standard input.
    pub fn command(&self, words: &str, input: &str) -> Command {
        let path = self.dir().join("input");
        fs::write(&path, input).unwrap();
        let mut command = Command::new(&self.tool);
        command.args(words.split(' ')).current_dir(self.dir());
        command.stdin(File::open(path).unwrap());
        command
    }

    /// Microseconds and KiB. An error has the first line of the tool's complaint.
    fn run(&self, words: &str, input: &str) -> Result<(i64, u64), String> {
        let complaints = self.dir().join("complaints");
        let mut command = self.command(words, input);
        command.stdout(Stdio::null());
        command.stderr(File::create(&complaints).unwrap());
        let (start, mut child, mut peak) = (cpu_micros(), command.spawn().unwrap(), 0);
        while child.try_wait().unwrap().is_none() {
            peak = peak_kib(&child).unwrap_or(peak);
            thread::sleep(Duration::from_millis(1));
        }
        // Status 1 means that something was found.
        if matches!(child.wait().unwrap().code(), Some(0 | 1)) {
            return Ok((cpu_micros() - start, peak));
        }
        let text = fs::read_to_string(complaints).unwrap();
        Err(text.lines().next().unwrap_or_default().to_owned())
    }

    pub fn row(&self, subject: &str, title: &str, words: &str, input: &str) {
        if env::var("ONLY").is_ok_and(|only| !title.contains(&only)) {
            return;
        }
        let runs: Result<Vec<_>, _> = (0..RUNS).map(|_| self.run(words, input)).collect();
        let cost = match runs.map(|runs| runs.into_iter().min().unwrap()) {
            Ok((micros, kib)) => format!("{:>8.3}{:>6}", micros as f64 / 1e6, kib / 1024),
            Err(complaint) => format!("  failed: {complaint}"),
        };
        println!("{subject:<32}{title:<40}{cost}");
    }
}
