// SPDX-License-Identifier: GPL-2.0

//! Starts helper processes, and collects their replies without ever waiting for one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rustix::fs::{memfd_create, MemfdFlags};

use super::helper::{self, Job, Reply};

const AT_ONCE: usize = 4;

/// A helper that is stuck in the kernel outlives its SIGKILL. With this many, we start no more.
const MAX_UNDEAD: usize = 256;

struct Running<K> {
    key: K,
    job: Job,
    started: Instant,
    /// The helper and the file for its replies. `None` if it could not be started.
    process: Option<(Child, File)>,
}

/// Each job has a key of type `K`, which comes back with the reply.
pub struct Helpers<K> {
    running: Vec<Running<K>>,
    undead: Vec<Child>,
}

impl<K> Default for Helpers<K> {
    fn default() -> Self {
        Helpers {
            running: Vec::new(),
            undead: Vec::new(),
        }
    }
}

/// Files in memory take the place of pipes, so that neither side can block the other.
fn spawn(job: &Job) -> io::Result<(Child, File)> {
    let memory = || memfd_create(helper::COMMAND, MemfdFlags::CLOEXEC).map(File::from);
    let (mut input, output) = (memory()?, memory()?);
    input.write_all(&serde_json::to_vec(job)?)?;
    input.rewind()?;
    let child = Command::new("/proc/self/exe")
        .arg0("rdma-reftrace")
        .arg(helper::COMMAND)
        .stdin(input)
        .stdout(output.try_clone()?)
        .stderr(Stdio::null())
        // Ctrl-C is meant for the command under `run`.
        .process_group(0)
        .spawn()?;
    Ok((child, output))
}

/// An error means that `run` has reaped it, along with the orphans of its command.
fn is_alive(child: &mut Child) -> bool {
    matches!(child.try_wait(), Ok(None))
}

/// A helper replies as often as it has learnt more. The last whole line is its best.
fn best_reply(mut output: File) -> Option<Reply> {
    output.rewind().ok()?;
    let lines = BufReader::new(output).lines().map_while(Result::ok);
    lines
        .filter_map(|line| serde_json::from_str(&line).ok())
        .last()
}

impl<K> Helpers<K> {
    pub fn has_room(&self) -> bool {
        self.running.len() < AT_ONCE
    }

    pub fn start(&mut self, key: K, job: Job) {
        let may_start = self.undead.len() < MAX_UNDEAD;
        self.running.push(Running {
            key,
            process: may_start.then(|| spawn(&job).ok()).flatten(),
            job,
            started: Instant::now(),
        });
    }

    /// The jobs that have ended or run out of time.
    pub fn finished(&mut self) -> Vec<(K, Job, Option<Reply>)> {
        self.undead.retain_mut(is_alive);
        let mut finished = Vec::new();
        for mut it in std::mem::take(&mut self.running) {
            let is_at_work = it.process.as_mut().is_some_and(|it| is_alive(&mut it.0));
            if is_at_work && it.started.elapsed() < helper::TIME_LIMIT {
                self.running.push(it);
                continue;
            }
            let reply = it.process.and_then(|(mut child, output)| {
                if is_at_work && child.kill().is_ok() {
                    self.undead.push(child);
                }
                best_reply(output)
            });
            finished.push((it.key, it.job, reply));
        }
        finished
    }
}
