// SPDX-License-Identifier: GPL-2.0

//! Starts helper processes, and collects their replies without ever waiting for one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rustix::fs::{memfd_create, MemfdFlags};

use super::helper::{self, Job, Reply};

/// Beyond this many helpers, only a tenant that has none gets one.
const AT_ONCE: usize = 4;
const MOST_AT_ONCE: usize = 16;

/// How often a job is begun if its helper is killed, or cannot be started.
const ATTEMPTS: u32 = 3;

/// A helper that is stuck in the kernel outlives its SIGKILL. With this many for one tenant, or
/// in all, we start no more.
const MAX_UNDEAD_OF_TENANT: usize = 32;
const MAX_UNDEAD: usize = 256;

struct Running<K> {
    key: K,
    tenant: u32,
    job: Job,
    attempts: u32,
    started: Instant,
    /// The helper and the file for its replies. `None` if it could not be started.
    process: Option<(Child, File)>,
}

/// Each job has a key of type `K`, which comes back with the reply.
pub struct Helpers<K> {
    running: Vec<Running<K>>,
    undead: Vec<(u32, Child)>,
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

/// A helper replies as often as it has learnt more. Returns its best reply, and whether it got to
/// its end.
fn read_replies(mut output: File) -> (Option<Reply>, bool) {
    let rewound = output.rewind().map(|()| BufReader::new(output).lines());
    let lines = rewound.into_iter().flatten().map_while(Result::ok);
    let mut replies: Vec<Reply> = lines.flat_map(|line| serde_json::from_str(&line)).collect();
    let is_done = matches!(replies.last(), Some(Reply::Done));
    replies.truncate(replies.len() - usize::from(is_done));
    (replies.pop(), is_done)
}

impl<K> Helpers<K> {
    pub fn has_room(&self, tenant: u32) -> bool {
        let has_none = self.running.iter().all(|helper| helper.tenant != tenant);
        self.running.len() < if has_none { MOST_AT_ONCE } else { AT_ONCE }
    }

    pub fn start(&mut self, key: K, tenant: u32, job: Job) {
        self.attempt(key, tenant, job, 1);
    }

    fn attempt(&mut self, key: K, tenant: u32, job: Job, attempts: u32) {
        let of_tenant = self.undead.iter().filter(|(owner, _)| *owner == tenant);
        let may_start = of_tenant.count() < MAX_UNDEAD_OF_TENANT && self.undead.len() < MAX_UNDEAD;
        self.running.push(Running {
            key,
            tenant,
            process: may_start.then(|| spawn(&job).ok()).flatten(),
            job,
            attempts,
            started: Instant::now(),
        });
    }

    /// The jobs that have ended or run out of time.
    pub fn finished(&mut self) -> Vec<(K, Job, Option<Reply>)> {
        self.undead.retain_mut(|(_, child)| is_alive(child));
        let mut finished = Vec::new();
        for mut helper in std::mem::take(&mut self.running) {
            let is_at_work = (helper.process.as_mut()).is_some_and(|(child, _)| is_alive(child));
            if is_at_work && helper.started.elapsed() < helper::TIME_LIMIT {
                self.running.push(helper);
                continue;
            }
            let (reply, is_done) = helper.process.map_or((None, false), |(mut child, output)| {
                if is_at_work && child.kill().is_ok() {
                    self.undead.push((helper.tenant, child));
                }
                read_replies(output)
            });
            if is_done || is_at_work || helper.attempts == ATTEMPTS {
                finished.push((helper.key, helper.job, reply));
            } else {
                self.attempt(helper.key, helper.tenant, helper.job, helper.attempts + 1);
            }
        }
        finished
    }
}
