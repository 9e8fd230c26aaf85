// SPDX-License-Identifier: GPL-2.0

//! Picks the lines about RDMA from the kernel's log, for a snapshot.
//!
//! `/dev/kmsg` gives one record to each read, from a ring that has no lock, and with `O_NONBLOCK`
//! it never waits. So this works on a host that is hung. The kernel's
//! Documentation/ABI/testing/dev-kmsg has the format of a record.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::sysfs;
use crate::format::text::{decode, escape, quote};

pub const DEFAULT: &str = "/dev/kmsg";

/// The first lines have the drivers' start and often the first fault. The last have the present.
const FIRST_LINES: usize = 500;
const LAST_LINES: usize = 1500;
/// The longest record. A read with less room than its record needs would fail.
const RECORD_BYTES: usize = 8192;
/// More than the largest log that a kernel can be configured with. It ends the reading of a log
/// that is written as fast as we read.
const MAX_BYTES: u64 = 64 << 20;

const LEVELS: [&str; 8] = [
    "emerg", "alert", "crit", "err", "warn", "notice", "info", "debug",
];

/// A line is about RDMA if one of its words starts with one of these, or is an RDMA module's name.
const WORD_STARTS: [&str; 16] = [
    "bnxt_re",
    "hfi1",
    "ib_",
    "infiniband",
    "ipoib",
    "irdma",
    "iw_",
    "iwarp",
    "mlx4",
    "mlx5",
    "rdma",
    "roce",
    "rxe",
    "siw",
    "unregister_netdevice",
    "uverbs",
];

/// How the kernel starts and ends the report of a hung task, a warning or an oops. One RDMA frame
/// in its stack is a reason to keep all of it.
const REPORT_STARTS: [&str; 4] = [
    "INFO: task ",
    "------------[ cut here ]",
    "BUG: ",
    "watchdog: BUG: ",
];
const REPORT_ENDS: [&str; 2] = ["</TASK>", "---[ end trace"];
/// Some reports have no last line of their own. They end at this length, or after this long.
const REPORT_LINES: usize = 200;
const REPORT_MICROSECONDS: u64 = 2_000_000;

struct Message {
    microseconds: u64,
    level: &'static str,
    text: String,
}

impl Message {
    /// `None` for the `KEY=value` lines under a record, and for what a process has logged.
    fn parse(record: &str) -> Option<Self> {
        let (prefix, text) = record.trim_end().split_once(';')?;
        let mut numbers = prefix.split(',');
        // A process's messages have a facility in the higher bits, and so find no level here.
        let level = LEVELS.get(numbers.next()?.parse::<usize>().ok()?)?;
        Some(Message {
            microseconds: numbers.nth(1)?.parse().ok()?,
            level,
            text: decode(text).into(),
        })
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let words = self
            .text
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.filter(|word| !word.is_empty())
    }

    fn line(&self, module: Option<&str>) -> String {
        format!(
            "log time={}.{:06} level={} module={} msg={}\n",
            self.microseconds / 1_000_000,
            self.microseconds % 1_000_000,
            self.level,
            module.map_or("-".into(), escape),
            quote(&self.text),
        )
    }
}

fn modules_in(dir: PathBuf) -> BTreeSet<String> {
    sysfs::names(&dir).into_iter().collect()
}

#[derive(Default)]
struct Picker {
    /// Those that use `ib_core` or `rdma_cm`: the providers and the clients, whatever their names.
    rdma_modules: BTreeSet<String>,
    /// The report that is being read.
    report: Vec<Message>,
    first: Vec<Message>,
    left_out: u64,
    last: VecDeque<Message>,
}

impl Picker {
    fn is_about_rdma(&self, message: &Message) -> bool {
        let is_rdma_word = |word: &str| {
            let starts_with = |start: &&str| {
                (word.get(..start.len())).is_some_and(|head| head.eq_ignore_ascii_case(start))
            };
            WORD_STARTS.iter().any(starts_with) || self.rdma_modules.contains(word)
        };
        // Every warning lists all modules, whatever it is about.
        !message.text.starts_with("Modules linked in") && message.words().any(is_rdma_word)
    }

    fn keep(&mut self, message: Message) {
        if self.first.len() < FIRST_LINES {
            return self.first.push(message);
        }
        self.last.push_back(message);
        if self.last.len() > LAST_LINES {
            self.last.pop_front();
            self.left_out += 1;
        }
    }

    fn end_report(&mut self) {
        let report = std::mem::take(&mut self.report);
        if report.iter().any(|message| self.is_about_rdma(message)) {
            report.into_iter().for_each(|message| self.keep(message));
        }
    }

    fn add(&mut self, message: Message) {
        let starts_with = |marks: &[&str]| {
            let text = message.text.trim_start();
            marks.iter().any(|mark| text.starts_with(mark))
        };
        let (is_start, is_end) = (starts_with(&REPORT_STARTS), starts_with(&REPORT_ENDS));
        let is_late = self.report.first().is_some_and(|first| {
            message.microseconds.saturating_sub(first.microseconds) > REPORT_MICROSECONDS
        });
        if is_start || is_late || self.report.len() == REPORT_LINES {
            self.end_report();
        }
        if is_start || !self.report.is_empty() {
            self.report.push(message);
        } else if self.is_about_rdma(&message) {
            self.keep(message);
        }
        if is_end {
            self.end_report();
        }
    }

    fn text(mut self, all_modules: &BTreeSet<String>) -> String {
        self.end_report();
        let gap = self.last.front().filter(|_| self.left_out > 0);
        let gap = gap.map(|next| Message {
            microseconds: next.microseconds,
            level: "notice",
            text: format!("the snapshot leaves out {} lines here", self.left_out),
        });
        // `--redact` keeps this field, so it must not be a process's name that starts a message.
        let line = |message: &Message| {
            message.line(
                message
                    .words()
                    .next()
                    .filter(|word| all_modules.contains(*word)),
            )
        };
        (self.first.iter().chain(&gap).chain(&self.last))
            .map(line)
            .collect()
    }
}

/// The text of a snapshot's `log` file. `sysfs` stands for `/sys`.
pub fn read(kmsg: &Path, sysfs: &Path) -> io::Result<String> {
    let users_of = |core| modules_in(sysfs.join("module").join(core).join("holders"));
    let mut picker = Picker {
        rdma_modules: &users_of("ib_core") | &users_of("rdma_cm"),
        ..Picker::default()
    };
    let file = File::options()
        .read(true)
        .custom_flags(OFlags::NONBLOCK.bits() as i32)
        .open(kmsg)?;
    for record in BufReader::with_capacity(RECORD_BYTES, file)
        .take(MAX_BYTES)
        .split(b'\n')
    {
        match record {
            Ok(bytes) => {
                let record = String::from_utf8_lossy(&bytes[..bytes.len().min(RECORD_BYTES)]);
                if let Some(message) = Message::parse(&record) {
                    picker.add(message);
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            // The kernel overwrote the record that was next, and has moved us to its oldest.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            Err(error) => return Err(error),
        }
    }
    Ok(picker.text(&modules_in(sysfs.join("module"))))
}
