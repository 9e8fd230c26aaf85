// SPDX-License-Identifier: GPL-2.0

//! The perf rings of every CPU, read as one stream of events in the order of time.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use perf_event::data::Record;
use perf_event::events::{Software, Tracepoint};
use perf_event::{Builder, Clock, SampleFlag, Sampler};
use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};

use super::helper::{now, Region};
use super::module::Tracepoints;
use super::spaces::Change;
use super::unwind::{Registers, StackCopy};

const ONLINE: &str = "/sys/devices/system/cpu/online";
const ONLINE_POLL: Duration = Duration::from_secs(1);

/// Set in a record of a new task name if `exec` gave the name.
const PERF_RECORD_MISC_COMM_EXEC: u16 = 1 << 13;

/// A record of a mapping whose path is as long as they get.
const LONGEST_MAPPING_RECORD: usize = 4096 + 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    Host,
    /// The processes that this one starts, and all that the kernel reclaims.
    Descendants,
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
    /// The process id as the module knows it, whatever our namespace.
    pub owner: u32,
}

pub enum Event {
    Sample(Birth, StackCopy),
    Reclaim(u64, String),
    Space(Change),
    LostBirths(u64),
    LostReclaims,
}

/// Each kind has rings of its own, so that a flood of births costs us no record of a mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Births,
    Reclaims,
    Spaces,
}

struct Ring {
    kind: Kind,
    cpu: usize,
    sampler: Sampler,
    size: usize,
    /// Samples read, and samples known to be lost.
    accounted: u64,
    /// The kernel tells of a loss only with its next record, which may never come. So after a
    /// flood we compare with the event's counter, until the ring is quiet.
    is_flooded: bool,
    /// The time of the last record.
    last: u64,
}

pub struct Rings {
    tracepoints: Tracepoints,
    watch: Watch,
    sizes: Sizes,
    poll: Poll,
    rings: Vec<Ring>,
    cpus_checked: Instant,
    /// Events that were too new to be sure of their order.
    unread: Vec<(u64, Event)>,
}

fn online_cpus() -> Result<Vec<usize>> {
    let list = fs::read_to_string(ONLINE).context(ONLINE)?;
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<usize>()?..=last.parse()?);
    }
    Ok(cpus)
}

fn bytes_at<const N: usize>(raw: &[u8], offset: usize) -> Option<[u8; N]> {
    raw.get(offset..)?.first_chunk().copied()
}

/// Turns a record into its time and event. The tracepoints' fields are as in `rust/helpers/trace.h`.
fn decode(record: &perf_event::Record, kind: Kind, at: &Tracepoints) -> Option<(u64, Event)> {
    let change = match record.parse_record().ok()? {
        Record::Sample(sample) if kind == Kind::Births => {
            let raw = sample.raw()?.get(at.birth.offset..)?;
            let birth = Birth {
                serial: u64::from_ne_bytes(bytes_at(raw, 0)?),
                slot: u32::from_ne_bytes(bytes_at(raw, 16)?),
                owner: u32::from_ne_bytes(bytes_at(raw, 20)?),
            };
            let copy = StackCopy {
                pid: sample.pid()?,
                tid: sample.tid()?,
                time: sample.time()?,
                registers: sample.regs_user().and_then(Registers::of),
                bytes: sample.stack_user().unwrap_or_default().into(),
            };
            return Some((copy.time, Event::Sample(birth, copy)));
        }
        Record::Sample(sample) => {
            let raw = sample.raw()?;
            let serial = u64::from_ne_bytes(bytes_at(raw, at.reclaim.offset)?);
            let start = u32::from_ne_bytes(bytes_at(raw, at.reclaim.offset + 8)?) & 0xffff;
            let text = raw.get(start as usize..)?.split(|&byte| byte == 0).next()?;
            let text = String::from_utf8_lossy(text).into_owned();
            return Some((sample.time()?, Event::Reclaim(serial, text)));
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
    fn read(&mut self, at: &Tracepoints, events: &mut Vec<(u64, Event)>) -> io::Result<()> {
        let fired = match self.is_flooded {
            true => self.sampler.read()?,
            false => 0,
        };
        let mut bytes = 0;
        // A writer that is as fast as we are must not keep us from the other rings.
        while bytes < self.size {
            let Some(record) = self.sampler.next_record() else {
                break;
            };
            bytes += record.len() + size_of::<u64>();
            if let Some((time, event)) = decode(&record, self.kind, at) {
                self.accounted += 1;
                self.last = time;
                events.push((time, event));
            }
        }
        if self.kind == Kind::Spaces {
            if bytes + LONGEST_MAPPING_RECORD > self.size {
                events.push((self.last, Event::Space(Change::Unknown)));
            }
            return Ok(());
        }
        self.is_flooded = bytes > self.size / 4 || (self.is_flooded && bytes > 0);
        if fired > self.accounted && bytes < self.size {
            let loss = match self.kind {
                Kind::Births => Event::LostBirths(fired - self.accounted),
                _ => Event::LostReclaims,
            };
            events.push((self.last, loss));
            self.accounted = fired;
        }
        Ok(())
    }
}

impl Rings {
    pub fn open(tracepoints: Tracepoints, watch: Watch, sizes: Sizes) -> Result<Self> {
        let mut rings = Rings {
            tracepoints,
            watch,
            sizes,
            poll: Poll::new()?,
            rings: Vec::new(),
            cpus_checked: Instant::now(),
            unread: Vec::new(),
        };
        rings.follow_cpus()?;
        Ok(rings)
    }

    fn open_ring(&self, kind: Kind, cpu: usize, cpus: usize) -> io::Result<Ring> {
        let shared = ((16 << 10) / cpus).clamp(256, 4096);
        let kib = self.sizes.buffer_kb.map_or(shared, |kib| kib as usize);
        let (mut builder, kib) = match kind {
            Kind::Births => {
                let mut builder = Builder::new(Tracepoint::with_id(self.tracepoints.birth.id));
                builder
                    .sample(SampleFlag::RAW | SampleFlag::REGS_USER | SampleFlag::STACK_USER)
                    .sample_regs_user(Registers::PERF_MASK)
                    .sample_stack_user(self.sizes.stack_kb << 10);
                (builder, kib.max(4 * self.sizes.stack_kb as usize))
            }
            Kind::Reclaims => {
                let mut builder = Builder::new(Tracepoint::with_id(self.tracepoints.reclaim.id));
                builder.sample(SampleFlag::RAW);
                (builder, kib)
            }
            Kind::Spaces => {
                let mut builder = Builder::new(Software::DUMMY);
                builder.mmap(true).mmap2(true).task(true);
                builder.comm(true).comm_exec(true).sample_id_all(true);
                (builder, (kib / 8).max(64))
            }
        };
        let size = 1 << (kib << 10).ilog2();
        // A kernel worker may do the reclaiming, long after the process has ended.
        match self.watch == Watch::Descendants && kind != Kind::Reclaims {
            true => builder.observe_self().inherit(true),
            false => builder.any_pid(),
        };
        builder
            .one_cpu(cpu)
            .include_kernel()
            .sample(SampleFlag::TID | SampleFlag::TIME)
            .sample_period(1)
            .clockid(Clock::MONOTONIC)
            .wakeup_watermark(size / 4)
            .enabled(true);
        let sampler = builder.build()?.sampled(size)?;
        let descriptor = sampler.as_raw_fd();
        let mut source = SourceFd(&descriptor);
        let registry = self.poll.registry();
        registry.register(&mut source, Token(0), Interest::READABLE)?;
        Ok(Ring {
            kind,
            cpu,
            sampler,
            size,
            accounted: 0,
            is_flooded: false,
            last: 0,
        })
    }

    /// Opens the rings of new CPUs. Those of a CPU that went offline would stay dead on its return.
    fn follow_cpus(&mut self) -> Result<()> {
        self.cpus_checked = Instant::now();
        let online = online_cpus()?;
        self.rings.retain(|ring| online.contains(&ring.cpu));
        let mut new = online.clone();
        new.retain(|&cpu| self.rings.iter().all(|ring| ring.cpu != cpu));
        if new.is_empty() {
            return Ok(());
        }
        let kinds: &[Kind] = match self.watch {
            Watch::Host => &[Kind::Spaces, Kind::Births],
            Watch::Descendants => &[Kind::Spaces, Kind::Births, Kind::Reclaims],
        };
        allow_descriptors(kinds.len() * online.len())?;
        for &kind in kinds {
            for &cpu in &new {
                let ring = self.open_ring(kind, cpu, online.len());
                self.rings.push(ring.context(
                    "cannot open perf events; that takes root, and a kernel with \
                     CONFIG_PERF_EVENTS and CONFIG_EVENT_TRACING",
                )?);
            }
        }
        self.unread.push((now(), Event::Space(Change::Unknown)));
        Ok(())
    }

    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty() || self.rings.iter().any(|ring| ring.is_flooded)
    }

    /// Returns early when a ring is a quarter full, or at a signal.
    pub fn wait(&mut self, patience: Duration) -> Result<()> {
        let mut woken = Events::with_capacity(self.rings.len());
        match self.poll.poll(&mut woken, Some(patience)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub fn read(&mut self) -> Result<Vec<Event>> {
        // Whatever led to an event before this moment is in some ring by now.
        let settled = now();
        for ring in &mut self.rings {
            ring.read(&self.tracepoints, &mut self.unread)?;
        }
        self.unread.sort_by_key(|&(time, _)| time);
        let count = self.unread.partition_point(|&(time, _)| time <= settled);
        let events = self.unread.drain(..count).map(|(_, it)| it).collect();
        if self.cpus_checked.elapsed() > ONLINE_POLL {
            self.follow_cpus()?;
        }
        Ok(events)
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
