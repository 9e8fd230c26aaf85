// SPDX-License-Identifier: GPL-2.0

//! The process that reads programs' files for the agent: one job from standard input, and replies
//! to standard output, all as JSON.

mod open;
pub mod rules;

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::time::Duration;

use anyhow::{Context, Result};
use object::{Object, ObjectSegment};
use rustix::process::{set_parent_process_death_signal, setrlimit, Resource, Rlimit, Signal};
use rustix::time::{clock_gettime, ClockId};
use serde::{Deserialize, Serialize};

pub use self::open::Stamp;
use self::rules::{Rule, Tables};
use crate::symbols::elf::{self, Elf};
use crate::symbols::names::{Name, Names};

/// The hidden command that runs a helper.
pub const COMMAND: &str = "read-program";

pub const TIME_LIMIT: Duration = Duration::from_secs(20);
const MEMORY_LIMIT: u64 = 2 << 30;
const REPLY_LIMIT: u64 = 8 << 20;

/// A process id and the id of one of its threads. Either may have ended while the other lives.
pub type Tasks = [u32; 2];

/// An executable mapping.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    /// Of `start`, in the file.
    pub offset: u64,
    pub inode: u64,
    pub path: OsString,
    /// When it was known to be there, by [`now`].
    pub seen: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Identify {
    pub tasks: Tasks,
    pub regions: Vec<Region>,
}

#[derive(Serialize, Deserialize)]
pub struct Describe {
    pub tasks: Tasks,
    pub region: Region,
    pub stamp: Stamp,
    /// Of call instructions, in the file.
    pub offsets: Vec<u64>,
    pub wants_lines: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    Nothing,
    Maps(Tasks),
    Identify(Identify),
    Describe(Describe),
}

/// One place in a file.
#[derive(Serialize, Deserialize)]
pub struct Code {
    pub rule: Option<Rule>,
    /// Innermost first; several where functions were inlined.
    pub names: Vec<Name>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Progress {
    Opened,
    Symbols,
    Lines,
}

#[derive(Serialize, Deserialize)]
pub struct Description {
    pub progress: Progress,
    pub build_id: String,
    /// One for each offset.
    pub code: Vec<Code>,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Maps(Vec<Region>),
    Stamps(Vec<Option<Stamp>>),
    Code(Description),
    /// The last reply, unless the helper is killed.
    Done,
}

/// Nanoseconds on the clock of the perf records.
pub fn now() -> u64 {
    let time = Duration::try_from(clock_gettime(ClockId::Monotonic));
    time.map_or(0, |time| time.as_nanos() as u64)
}

impl Region {
    /// perf calls memory without a file `//anon`.
    pub fn is_file(&self) -> bool {
        self.inode != 0 && self.path.as_bytes().starts_with(b"/")
    }

    pub fn shown_path(&self) -> String {
        let path = self.path.to_string_lossy();
        path.strip_suffix(" (deleted)").unwrap_or(&path).to_owned()
    }

    /// From a line of /proc/PID/maps, if it is executable.
    fn parse(line: &[u8], seen: u64) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || std::str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = text()?.split_once('-')?;
        let (access, offset, _device, inode) = (text()?, text()?, text()?, text()?);
        access.contains('x').then_some(Region {
            start: hex(start)?,
            end: hex(end)?,
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: OsString::from_vec(fields.next()?.trim_ascii_start().into()),
            seen,
        })
    }
}

impl Code {
    /// Roughly the bytes that it takes to keep.
    pub fn size(&self) -> usize {
        2 * size_of::<Self>() + self.names.iter().map(Name::size).sum::<usize>()
    }
}

fn reply(reply: &Reply) -> Result<()> {
    let mut line = serde_json::to_vec(reply)?;
    line.push(b'\n');
    Ok(io::stdout().write_all(&line)?)
}

fn maps(tasks: Tasks) -> Option<Vec<Region>> {
    let mut texts = tasks
        .iter()
        .flat_map(|id| fs::read(format!("/proc/{id}/maps")));
    let text = texts.find(|text| !text.is_empty())?;
    let (lines, seen) = (text.split(|&byte| byte == b'\n'), now());
    Some(lines.filter_map(|it| Region::parse(it, seen)).collect())
}

/// The address that the file's own tables have for the byte at `offset`.
fn address_of(elf: &Elf, offset: u64) -> Option<u64> {
    elf.segments().find_map(|segment| {
        let (start, size) = segment.file_range();
        let within = offset.checked_sub(start).filter(|&within| within < size)?;
        segment.address().checked_add(within)
    })
}

/// Replies after each step, since the next one may take more time or memory than we have.
fn describe(job: &Describe) -> Result<()> {
    let found = open::mapped(job.tasks, &job.region, Some(job.stamp)).context("it is gone")?;
    let file = found.read()?;
    let tell = |progress, build_id: &str, code| {
        reply(&Reply::Code(Description {
            progress,
            build_id: build_id.to_owned(),
            code,
        }))
    };
    tell(Progress::Opened, "", Vec::new())?;

    let elf = elf::parse(file).context("it is not an ELF file")?;
    let build_id = elf::build_id(&elf).unwrap_or_default();
    let code = |tables: &Tables, names: &Names| {
        let at = |&offset: &u64| match address_of(&elf, offset) {
            Some(address) => Code {
                rule: tables.rule(address),
                names: names.at(address),
            },
            None => Code {
                rule: None,
                names: vec![Name::bare(offset.wrapping_add(1))],
            },
        };
        job.offsets.iter().map(at).collect()
    };
    let mut tables = Tables::of(&elf);
    let mut names = Names::of(&elf);
    if job.wants_lines {
        tell(Progress::Symbols, &build_id, code(&tables, &names))?;
        let separate = found.debug_file(&elf);
        if let Some(separate) = &separate {
            tables.add_debug_frame(separate);
            names.add_symbols(separate);
        }
        names.add_lines(separate.as_ref().unwrap_or(&elf));
    }
    tell(Progress::Lines, &build_id, code(&tables, &names))
}

pub fn run() -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    for (resource, limit) in [
        (Resource::Data, MEMORY_LIMIT),
        (Resource::Fsize, REPLY_LIMIT),
        (Resource::Core, 0),
    ] {
        let (current, maximum) = (Some(limit), Some(limit));
        // This fails only where the limit is lower already.
        setrlimit(resource, Rlimit { current, maximum }).ok();
    }
    let result = work(serde_json::from_str(&io::read_to_string(io::stdin())?)?);
    reply(&Reply::Done)?;
    result
}

fn work(job: Job) -> Result<()> {
    match job {
        Job::Nothing => Ok(()),
        Job::Maps(tasks) => reply(&Reply::Maps(maps(tasks).context("it has ended")?)),
        Job::Identify(job) => {
            let stamp = |region| Some(open::mapped(job.tasks, region, None)?.stamp);
            reply(&Reply::Stamps(job.regions.iter().map(stamp).collect()))
        }
        Job::Describe(job) => describe(&job),
    }
}
