// SPDX-License-Identifier: GPL-2.0

//! The perf rings of every CPU, read as one stream of events in the order of time.

use std::ffi::CString;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use perf_event::data::Record;
use perf_event::events::{Software, Tracepoint};
use perf_event::{Builder, Clock, Counter, SampleFlag, Sampler};
use perf_event_open_sys::ioctls::SET_FILTER;
use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};

use super::cpus::{self, Cpu};
use super::helper::{now, Region};
use super::module::BirthTracepoint;
use super::spaces::Change;
use super::unwind::{Registers, StackCopy};

/// Set in a record of a new task name if `exec` gave the name.
const PERF_RECORD_MISC_COMM_EXEC: u16 = 1 << 13;

/// A record of a mapping whose path is as long as they get.
const LONGEST_MAPPING_RECORD: usize = 4096 + 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    Host,
    /// The objects that the run with this number has claimed.
    Run(u32),
}

impl Watch {
    /// How often to look for CPUs that have come online.
    fn cpu_poll(self) -> Duration {
        match self {
            Watch::Host => Duration::from_secs(1),
            Watch::Run(_) => Duration::from_millis(100),
        }
    }

    fn kinds(self) -> Vec<Kind> {
        match self {
            Watch::Host => vec![Kind::Spaces, Kind::QuietBirths, Kind::BurstBirths],
            Watch::Run(number) => vec![Kind::Spaces, Kind::BirthsOfRun(number)],
        }
    }
}

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct Sizes {
    /// KiB of a program's stack to copy at each birth; more reaches further, and costs more
    #[arg(long, value_name = "KIB", default_value_t = 8,
          value_parser = clap::value_parser!(u32).range(1..=60))]
    stack_kb: u32,
    /// KiB for each CPU's copies to wait in [default: 16 MiB over all CPUs, 256 to 4096 each]
    #[arg(long, value_name = "KIB", value_parser = clap::value_parser!(u32).range(64..=1 << 20))]
    buffer_kb: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Birth {
    pub serial: u64,
    /// The object's place in the module's table.
    pub slot: u32,
    /// The module's number for the user and the job.
    pub tenant: u32,
}

pub enum Event {
    Sample(Birth, StackCopy),
    Space(Change),
}

/// Each kind has rings of its own, so that a flood of births costs us no record of a mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    QuietBirths,
    /// The births of tenants that make many at once. If they overflow this ring, nobody else loses.
    BurstBirths,
    BirthsOfRun(u32),
    Spaces,
}

impl Kind {
    /// Which births belong in the ring, in the language of the kernel's event filters.
    fn filter(self) -> Option<String> {
        match self {
            Kind::QuietBirths => Some("burst == 0".into()),
            Kind::BurstBirths => Some("burst != 0".into()),
            Kind::BirthsOfRun(number) => Some(claimed_by(number)),
            Kind::Spaces => None,
        }
    }
}

fn claimed_by(run: u32) -> String {
    format!("runs & {}", 1u64.wrapping_shl(run))
}

/// Starts a counter of a tracepoint, for the events that pass `filter`.
#[allow(unsafe_code)]
fn start(counter: &mut Counter, filter: Option<String>) -> io::Result<()> {
    if let Some(filter) = filter {
        let (descriptor, text) = (counter.as_raw_fd(), CString::new(filter)?);
        // SAFETY: `descriptor` is an open perf event. The kernel only reads `text`, which ends in NUL.
        if unsafe { SET_FILTER(descriptor, text.as_ptr().cast_mut()) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    counter.enable()
}

/// Counts the births in processes that this one starts from now on, and that `run` does not claim.
/// A process that has entered another PID namespace gets a new parent there if it is orphaned.
pub fn count_unclaimed(tracepoint: BirthTracepoint, run: u32) -> io::Result<Counter> {
    let mut builder = Builder::new(Tracepoint::with_id(tracepoint.id));
    let mut counter = builder.include_kernel().inherit(true).build()?;
    start(&mut counter, Some(format!("!({})", claimed_by(run))))?;
    Ok(counter)
}

struct Ring {
    kind: Kind,
    cpu: Cpu,
    sampler: Sampler,
    size: usize,
    /// The time of the last record.
    last: u64,
}

pub struct Rings {
    tracepoint: BirthTracepoint,
    watch: Watch,
    sizes: Sizes,
    poll: Poll,
    rings: Vec<Ring>,
    cpus_checked: Instant,
    /// Events that were too new to be sure of their order.
    unread: Vec<(u64, Event)>,
    /// How many births have been taken out of the rings.
    pub births: u64,
}

fn bytes_at<const N: usize>(raw: &[u8], offset: usize) -> Option<[u8; N]> {
    raw.get(offset..)?.first_chunk().copied()
}

/// Turns a record into its time and event. The tracepoint's fields are as in `rust/helpers/trace.h`.
fn decode(record: &perf_event::Record, kind: Kind, at: BirthTracepoint) -> Option<(u64, Event)> {
    let change = match record.parse_record().ok()? {
        Record::Sample(sample) => {
            let raw = sample.raw()?.get(at.offset..)?;
            let birth = Birth {
                serial: u64::from_ne_bytes(bytes_at(raw, 0)?),
                slot: u32::from_ne_bytes(bytes_at(raw, 16)?),
                tenant: u32::from_ne_bytes(bytes_at(raw, 36)?),
            };
            let copy = StackCopy {
                pid: sample.pid()?,
                tid: sample.tid()?,
                time: sample.time()?,
                // Every process outside our PID namespace has the id 0, so its mappings are unknown.
                registers: (sample.regs_user().and_then(Registers::of))
                    .filter(|_| sample.pid() != Some(0)),
                bytes: sample.stack_user().unwrap_or_default().into(),
            };
            return Some((copy.time, Event::Sample(birth, copy)));
        }
        Record::Mmap2(map) => Change::Map(
            map.pid,
            Region {
                start: map.addr,
                end: map.addr.checked_add(map.len)?,
                offset: map.pgoff,
                inode: map.ino()?,
                path: map.filename_os().to_owned(),
                seen: time_of(record)?,
            },
        ),
        Record::Comm(comm) if record.misc() & PERF_RECORD_MISC_COMM_EXEC != 0 => {
            Change::Exec(comm.pid)
        }
        Record::Fork(fork) if fork.pid == fork.tid => Change::Fork(fork.ppid, fork.pid),
        Record::Exit(exit) if exit.pid == exit.tid => Change::Exit(exit.pid),
        Record::Lost(_) if kind == Kind::Spaces => Change::Unknown,
        _ => return None,
    };
    Some((time_of(record)?, Event::Space(change)))
}

/// A record that is no sample ends with its time.
fn time_of(record: &perf_event::Record) -> Option<u64> {
    let time = record.to_contiguous().last_chunk().copied();
    time.map(u64::from_ne_bytes)
}

impl Ring {
    /// Takes all that was in the ring at the call, and returns how many births that was.
    fn read(&mut self, at: BirthTracepoint, events: &mut Vec<(u64, Event)>) -> u64 {
        let (mut bytes, mut births) = (0, 0);
        // A writer that is as fast as we are must not keep us from the other rings.
        while bytes < self.size {
            let Some(record) = self.sampler.next_record() else {
                break;
            };
            bytes += record.len() + size_of::<u64>();
            if let Some((time, event)) = decode(&record, self.kind, at) {
                births += u64::from(matches!(event, Event::Sample(..)));
                self.last = time;
                events.push((time, event));
            }
        }
        // The kernel tells of a loss only with its next record, which may never come.
        if self.kind == Kind::Spaces && bytes + LONGEST_MAPPING_RECORD > self.size {
            events.push((self.last, Event::Space(Change::Unknown)));
        }
        births
    }
}

impl Rings {
    pub fn open(tracepoint: BirthTracepoint, watch: Watch, sizes: Sizes) -> Result<Self> {
        let mut rings = Rings {
            tracepoint,
            watch,
            sizes,
            poll: Poll::new()?,
            rings: Vec::new(),
            cpus_checked: Instant::now(),
            unread: Vec::new(),
            births: 0,
        };
        rings.follow_cpus()?;
        Ok(rings)
    }

    fn open_ring(&self, kind: Kind, cpu: Cpu, cpus: usize) -> io::Result<Ring> {
        let shared = ((16 << 10) / cpus).clamp(256, 4096);
        let kib = self.sizes.buffer_kb.map_or(shared, |kib| kib as usize);
        let (mut builder, kib) = if kind == Kind::Spaces {
            let mut builder = Builder::new(Software::DUMMY);
            builder.mmap(true).mmap2(true).task(true);
            builder.comm(true).comm_exec(true).sample_id_all(true);
            (builder, (kib / 8).max(64))
        } else {
            let mut builder = Builder::new(Tracepoint::with_id(self.tracepoint.id));
            builder
                .sample(SampleFlag::RAW | SampleFlag::REGS_USER | SampleFlag::STACK_USER)
                .sample_regs_user(Registers::PERF_MASK)
                .sample_stack_user(self.sizes.stack_kb << 10);
            (builder, kib.max(4 * self.sizes.stack_kb as usize))
        };
        let size = 1 << (kib << 10).ilog2();
        // Even a run watches every process: a set-id program drops the events that it inherited.
        builder
            .any_pid()
            .one_cpu(cpu.number)
            .include_kernel()
            .sample(SampleFlag::TID | SampleFlag::TIME)
            .sample_period(1)
            .clockid(Clock::MONOTONIC)
            .wakeup_watermark(size / 4);
        let mut sampler = builder.build()?.sampled(size)?;
        start(&mut sampler, kind.filter())?;
        let descriptor = sampler.as_raw_fd();
        let mut source = SourceFd(&descriptor);
        let registry = self.poll.registry();
        registry.register(&mut source, Token(0), Interest::READABLE)?;
        Ok(Ring {
            kind,
            cpu,
            sampler,
            size,
            last: 0,
        })
    }

    /// Closes the rings of CPUs that have been offline, and opens those that are missing.
    fn follow_cpus(&mut self) -> Result<()> {
        self.cpus_checked = Instant::now();
        let (online, kinds) = (cpus::online()?, self.watch.kinds());
        self.rings.retain(|ring| online.contains(&ring.cpu));
        if self.rings.len() == kinds.len() * online.len() {
            return Ok(());
        }
        allow_descriptors(kinds.len() * online.len())?;
        let (had, mut result) = (self.rings.len(), Ok(()));
        for kind in kinds {
            for &cpu in &online {
                if !self
                    .rings
                    .iter()
                    .any(|ring| ring.cpu == cpu && ring.kind == kind)
                {
                    let ring = self.open_ring(kind, cpu, online.len());
                    result = result.and(ring.map(|ring| self.rings.push(ring)));
                }
            }
        }
        if self.rings[had..]
            .iter()
            .any(|ring| ring.kind == Kind::Spaces)
        {
            self.unread.push((now(), Event::Space(Change::Unknown)));
        }
        // A CPU that went offline just now is no reason to give up.
        if cpus::online()? != online {
            return Ok(());
        }
        result.context(
            "cannot open perf events; that takes root, and a kernel with CONFIG_PERF_EVENTS and \
             CONFIG_EVENT_TRACING",
        )
    }

    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// Returns early when a ring is a quarter full, or at a signal.
    pub fn wait(&mut self, patience: Duration) -> Result<()> {
        let mut woken = Events::with_capacity(self.rings.len());
        match self.poll.poll(&mut woken, Some(patience)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub fn read(&mut self) -> Vec<Event> {
        // Whatever led to an event before this moment is in some ring by now.
        let settled = now();
        for ring in &mut self.rings {
            self.births += ring.read(self.tracepoint, &mut self.unread);
        }
        self.unread.sort_by_key(|&(time, _)| time);
        let count = self.unread.partition_point(|&(time, _)| time <= settled);
        let events = self.unread.drain(..count).map(|(_, event)| event).collect();
        if self.cpus_checked.elapsed() > self.watch.cpu_poll() {
            // What fails now is tried again next time. Births that have no ring are counted as lost.
            self.follow_cpus().ok();
        }
        events
    }
}

/// Raises the limit on open files only where it is in the way, since `run`'s command inherits it.
fn allow_descriptors(rings: usize) -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    let wanted = rings as u64 + 64;
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(wanted);
        setrlimit(Resource::Nofile, Rlimit { current, ..limit })?;
    }
    Ok(())
}
