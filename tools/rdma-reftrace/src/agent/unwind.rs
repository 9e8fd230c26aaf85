// SPDX-License-Identifier: GPL-2.0

//! Follows a copy of a program's stack from frame to frame.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::helper::rules::{Base, Rule, Value};
use super::helper::{Code, Describe, Identify, Job, Progress, Stamp};
use super::rings::Birth;
use super::spaces::{Mapping, Process};
use super::stack::MAX_FRAMES;
use crate::format::library::is_c_library;

/// Each file on a stack takes a helper or two. After this many, a stack stays as far as it got.
const MAX_TRIES: u32 = 64;

/// The most places that one helper is asked about.
const MAX_OFFSETS: usize = 2048;

const PERF_SAMPLE_REGS_ABI_64: u64 = 2;

#[derive(Clone, Copy)]
pub struct Registers {
    pc: u64,
    sp: u64,
    fp: Option<u64>,
    /// arm64's link register, which only the innermost frame knows.
    link: Option<u64>,
}

impl Registers {
    /// The registers to sample, by their numbers in the kernel's `asm/perf_regs.h`.
    pub const PERF_MASK: u64 = match cfg!(target_arch = "aarch64") {
        true => 0b1111 << 29,
        false => 0b111 << 6,
    };

    /// `None` for a 32-bit program, and on other architectures than these two.
    pub fn of(sampled: &perf_event::data::Registers) -> Option<Self> {
        let (fp, link, sp, pc) = match *sampled.regs {
            _ if sampled.abi.0 != PERF_SAMPLE_REGS_ABI_64 => return None,
            [fp, sp, pc] if cfg!(target_arch = "x86_64") => (fp, None, sp, pc),
            [fp, link, sp, pc] => (fp, Some(link), sp, pc),
            _ => return None,
        };
        let fp = Some(fp);
        Some(Registers { pc, sp, fp, link })
    }
}

/// A return address is that of the instruction after the call, which may be another line's.
fn call_before(return_address: u64) -> u64 {
    match cfg!(target_arch = "aarch64") {
        // The top bits may hold a signature.
        true => return_address & ((1 << 48) - 1),
        false => return_address,
    }
    .wrapping_sub(1)
}

/// A thread's state at a birth.
pub struct StackCopy {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub registers: Option<Registers>,
    /// From the stack pointer upwards.
    pub bytes: Box<[u8]>,
}

impl StackCopy {
    fn word(&self, address: u64) -> Option<u64> {
        let start = usize::try_from(address.checked_sub(self.registers?.sp)?).ok()?;
        let word = self.bytes.get(start..)?.first_chunk()?;
        Some(u64::from_ne_bytes(*word))
    }

    /// The caller's registers. `None` at the outermost frame, and where the copy ends.
    fn caller(&self, now: Registers, rule: &Rule) -> Option<Registers> {
        let evaluate = |value: Value, cfa: Option<u64>| {
            let base = match value.base {
                Base::StackPointer => now.sp,
                Base::FramePointer => now.fp?,
                Base::Link => now.link?,
                Base::Cfa => cfa?,
            };
            let sum = base.wrapping_add_signed(value.offset);
            match value.is_stored {
                true => self.word(sum),
                false => Some(sum),
            }
        };
        let sp = evaluate(rule.cfa, None)?;
        Some(Registers {
            pc: evaluate(rule.return_address, Some(sp))?,
            sp,
            fp: rule.frame_pointer.and_then(|it| evaluate(it, Some(sp))),
            link: None,
        })
    }

    /// Every word that could be a return address. Asking about all of them at once saves a helper
    /// for each frame.
    fn possible_calls(&self) -> impl Iterator<Item = u64> + '_ {
        let registers = self.registers.iter();
        let words = self.bytes.chunks_exact(8).flat_map(<[u8; 8]>::try_from);
        (registers.flat_map(|it| [it.pc, it.link.unwrap_or(0)]))
            .chain(words.map(u64::from_ne_bytes))
            .map(call_before)
    }
}

pub struct Frame {
    pub mapping: Rc<Mapping>,
    /// In the file.
    pub offset: u64,
    /// `None` if the file cannot be read.
    pub code: Option<Rc<Code>>,
}

impl Frame {
    fn key(&self) -> (*const Mapping, u64) {
        (Rc::as_ptr(&self.mapping), self.offset)
    }
}

impl PartialEq for Frame {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Frame {}

impl Hash for Frame {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// What a helper has to find out before a sample can be unwound.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Need {
    /// What the process with this life had mapped before we watched.
    Maps(u64),
    /// Which files are behind its mappings.
    Files(u64),
    Code(Stamp),
}

pub struct Sample {
    pub birth: Birth,
    copy: StackCopy,
    pub process: Process,
    pub tries: u32,
}

impl Sample {
    pub fn new(birth: Birth, copy: StackCopy, process: Process) -> Self {
        Sample {
            birth,
            copy,
            process,
            tries: 0,
        }
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + self.copy.bytes.len()
    }

    fn frame_at(&self, address: u64) -> Option<Frame> {
        let mapping = self.process.space.at(address);
        let mapping = mapping.filter(|it| it.made <= self.copy.time)?;
        let offset = (address - mapping.region.start).wrapping_add(mapping.region.offset);
        let binary = mapping.binary();
        Some(Frame {
            code: binary.and_then(|it| it.code.borrow().get(&offset).cloned()),
            mapping: Rc::clone(mapping),
            offset,
        })
    }

    fn need(&self, frame: &Frame) -> Option<Need> {
        if frame.code.is_some() || !frame.mapping.may_be_opened() {
            return None;
        }
        match frame.mapping.binary() {
            None => Some(Need::Files(self.process.life)),
            Some(binary) => (binary.reach() > Progress::Opened).then_some(Need::Code(binary.stamp)),
        }
    }

    /// Adds frames, innermost first, up to the first one that something is missing for.
    fn walk(&self, frames: &mut Vec<Frame>) -> Option<Need> {
        let mut registers = self.copy.registers?;
        if !self.process.space.is_whole {
            return Some(Need::Maps(self.process.life));
        }
        while frames.len() < MAX_FRAMES {
            let frame = self.frame_at(call_before(registers.pc))?;
            let need = self.need(&frame);
            let rule = frame.code.as_ref().and_then(|code| code.rule);
            frames.push(frame);
            if need.is_some() {
                return need;
            }
            registers = self.copy.caller(registers, &rule?)?;
        }
        None
    }

    pub fn unwind(&self) -> Result<Vec<Frame>, Need> {
        let mut frames = Vec::new();
        match self.walk(&mut frames) {
            Some(need) if self.tries < MAX_TRIES => Err(need),
            _ => Ok(frames),
        }
    }

    /// The frame that the walk stops at.
    fn last_frame(&self) -> Option<Frame> {
        let mut frames = Vec::new();
        self.walk(&mut frames);
        frames.pop()
    }

    /// Asks about `stop`, and about what else in its file the `samples` are likely to need.
    fn describe(&self, stop: &Frame, stamp: Stamp, samples: &VecDeque<Sample>) -> Describe {
        let guesses = self
            .copy
            .possible_calls()
            .filter_map(|it| self.frame_at(it));
        let stops = samples.iter().filter_map(Sample::last_frame);
        let mut offsets = BTreeSet::from([stop.offset]);
        for frame in stops.chain(guesses) {
            if offsets.len() < MAX_OFFSETS && self.need(&frame) == Some(Need::Code(stamp)) {
                offsets.insert(frame.offset);
            }
        }
        let reach = stop.mapping.binary().map(|binary| binary.reach());
        let region = stop.mapping.region.clone();
        Describe {
            tasks: [self.copy.pid, self.copy.tid],
            // Nobody looks for a leak in the C library, and its debug information is large.
            wants_lines: reach == Some(Progress::Lines) && !is_c_library(&region.shown_path()),
            region,
            stamp,
            offsets: offsets.into_iter().collect(),
        }
    }
}

impl Need {
    /// The job that gets the first of `samples` further, and with luck the others.
    pub fn job(self, samples: &VecDeque<Sample>) -> Job {
        let Some(first) = samples.front() else {
            return Job::Nothing;
        };
        let tasks = [first.copy.pid, first.copy.tid];
        match (self, first.last_frame()) {
            (Need::Maps(_), _) => Job::Maps(tasks),
            (Need::Files(_), _) => {
                let mappings = first.process.space.mappings.iter();
                let unknown = mappings
                    .filter(|mapping| mapping.binary().is_none() && mapping.may_be_opened());
                let regions = unknown.map(|it| it.region.clone()).collect();
                Job::Identify(Identify { tasks, regions })
            }
            (Need::Code(stamp), Some(stop)) if first.need(&stop) == Some(self) => {
                Job::Describe(first.describe(&stop, stamp, samples))
            }
            (Need::Code(_), _) => Job::Nothing,
        }
    }
}
