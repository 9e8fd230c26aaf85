// SPDX-License-Identifier: GPL-2.0

//! What the agent and the kernel module tell each other.
//!
//! `Documentation/ABI/testing/sysfs-module-rdma_reftrace` has the format of `program_stacks`.

use std::fs::{self, File};
use std::io::{self, Write};

use anyhow::{Context, Result};

use super::stack::{Call, Stack};
use super::{Birth, News};
use crate::format::line::{lines_of, Line};
use crate::source::TOO_OLD;
use crate::symbols::names::Place;

const PROGRAM_STACKS: &str = "/sys/module/rdma_reftrace/parameters/program_stacks";

/// sysfs takes a page at a time. The frames leave some of it for the objects.
const MAX_WRITE: usize = 4095;
const MAX_FRAME_BYTES: usize = MAX_WRITE - 512;
const MAX_NAME: usize = 512;

/// The tracepoint `reftrace_birth`.
#[derive(Clone, Copy)]
pub struct BirthTracepoint {
    pub id: u64,
    /// Where its own fields begin in a record.
    pub offset: usize,
}

impl BirthTracepoint {
    /// From the module's `status`, so that tracefs need not be mounted.
    pub fn of(status: &str) -> Result<Self> {
        let mut lines = lines_of(status, "tracepoint");
        let line = lines.find(|line| line.get("name") == Some("reftrace_birth"));
        let place = line.and_then(|line| line.number("id").zip(line.number("offset")));
        let (id, offset) = place.context(
            "the loaded rdma_reftrace has no tracepoints; it is older than this tool, or the \
             kernel lacks CONFIG_EVENT_TRACING",
        )?;
        Ok(BirthTracepoint { id, offset })
    }
}

/// What the module has counted since it was loaded.
#[derive(Clone, Copy)]
pub struct Counts {
    /// The births that it has announced through the tracepoint.
    pub births: u64,
    /// Its findings about the kernel's own objects.
    pub kernel_findings: u64,
}

impl Counts {
    pub fn read() -> Result<Self> {
        let text = fs::read_to_string(PROGRAM_STACKS).context(PROGRAM_STACKS)?;
        let line = Line::parse(&text);
        let counts = line.number("births").zip(line.number("kernel_findings"));
        let (births, kernel_findings) = counts.context(TOO_OLD)?;
        Ok(Counts {
            births,
            kernel_findings,
        })
    }
}

/// Makes a name fit between tabs. One that is too long loses its middle.
fn field(name: &str) -> String {
    let name = name.replace(['\t', '\n', '\0'], "?");
    if name.len() <= MAX_NAME {
        return name;
    }
    let half = MAX_NAME / 2 - 8;
    let cut = |from| (from..).find(|&at| name.is_char_boundary(at));
    let (head, tail) = (cut(half), cut(name.len() - half));
    format!(
        "{}...{}",
        &name[..head.unwrap_or(0)],
        &name[tail.unwrap_or(0)..]
    )
}

/// `None` if a number is past what the module takes.
fn frame_line(call: &Call, previous: Option<&Call>, is_lead: bool) -> Option<String> {
    let is_same_file = previous.is_some_and(|it| it.path == call.path);
    let (path, build_id) = match is_same_file {
        true => (String::new(), ""),
        false => (field(&call.path), call.build_id.as_str()),
    };
    let (file, place, size) = match &call.name.place {
        Place::Line { file, line } => (field(file), u64::from(*line), 0),
        Place::Offset { offset, size } => (String::new(), *offset, *size),
        Place::Address(address) => (String::new(), *address, 0),
    };
    let (place, size) = (u32::try_from(place).ok()?, u32::try_from(size).ok()?);
    let word = if is_lead { "lead" } else { "at" };
    let function = field(&call.name.function);
    Some(format!(
        "{word}\t{path}\t{build_id}\t{function}\t{file}\t{place}\t{size}\n"
    ))
}

/// As many frames as fit. Outer ones go first, and then those inside the lead.
fn frame_lines(stack: &Stack) -> Option<String> {
    (0..=stack.lead).find_map(|first| {
        let (mut text, mut previous) = (String::new(), None);
        for (index, call) in stack.calls.iter().enumerate().skip(first) {
            match frame_line(call, previous, index == stack.lead) {
                Some(line) if text.len() + line.len() <= MAX_FRAME_BYTES => text += &line,
                _ => return (index > stack.lead).then_some(text),
            }
            previous = Some(call);
        }
        Some(text)
    })
}

/// The way to hand stacks to the module.
pub struct Module(File);

impl Module {
    pub fn open() -> Result<Self> {
        let file = File::options().write(true).open(PROGRAM_STACKS);
        Ok(Module(file.context(PROGRAM_STACKS)?))
    }

    fn give(&mut self, frames: &str, births: &[Birth]) -> io::Result<()> {
        let tenant = births.first().map_or(0, |birth| birth.tenant);
        let mut objects = births
            .iter()
            .map(|it| format!("\t{}:{}", it.slot, it.serial));
        let mut next = objects.next();
        while next.is_some() {
            let mut text = format!("tenant\t{tenant}\n{frames}for");
            while let Some(object) = next.take_if(|it| text.len() + it.len() < MAX_WRITE) {
                text += &object;
                next = objects.next();
            }
            self.0.write_all((text + "\n").as_bytes())?;
        }
        Ok(())
    }

    pub fn tell(&mut self, news: &News) -> Result<()> {
        let mut unreadable = news.unreadable;
        for (stack, births) in &news.stacks {
            // A stack that the module refuses is one program's loss, and must not end the agent.
            if frame_lines(stack).is_none_or(|frames| self.give(&frames, births).is_err()) {
                unreadable += births.len() as u64;
            }
        }
        if news.lost + unreadable > 0 {
            let text = format!("missed\t{}\t{unreadable}\n", news.lost);
            self.0.write_all(text.as_bytes()).context(PROGRAM_STACKS)?;
        }
        Ok(())
    }
}
