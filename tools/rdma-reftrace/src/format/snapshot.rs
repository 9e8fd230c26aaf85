// SPDX-License-Identifier: GPL-2.0

//! The snapshot file. Documentation/snapshot.rst is its specification.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};

use anyhow::{anyhow, bail, ensure, Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::damage::damage;
use super::limits::{reserve, SizeLimit};
use super::line::{lines_of, Line};

const MAGIC: &str = "rdma-reftrace snapshot";
const VERSION: u32 = 1;

/// The `format` in the module's `status` that this program reads.
const MODULE_FORMAT: u32 = 1;

/// Far above any real line. It keeps a file of the wrong kind from filling memory.
const MAX_LINE: u64 = 1 << 20;

const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];

/// One file of a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Host,
    Status,
    Objects,
    Holders,
    Openers,
    Stacks,
    Graveyard,
    Findings,
    Counters,
    History,
    Ports,
    /// The kernel log's lines about RDMA.
    Log,
}

impl Part {
    /// In the order of reading: a file comes after those that refer to it.
    pub const ALL: [Part; 12] = {
        use Part::*;
        [
            Host, Status, Objects, Holders, Openers, Stacks, Graveyard, Findings, Counters,
            History, Ports, Log,
        ]
    };

    pub fn name(self) -> &'static str {
        match self {
            Part::Host => "host",
            Part::Status => "status",
            Part::Objects => "objects",
            Part::Holders => "holders",
            Part::Openers => "openers",
            Part::Stacks => "stacks",
            Part::Graveyard => "graveyard",
            Part::Findings => "findings",
            Part::Counters => "counters",
            Part::History => "history/all",
            Part::Ports => "ports",
            Part::Log => "log",
        }
    }
}

/// The text of some files at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capture(pub BTreeMap<Part, String>);

impl Capture {
    /// A part that was not captured is empty.
    pub fn text(&self, part: Part) -> &str {
        self.0.get(&part).map_or("", String::as_str)
    }

    pub fn host(&self) -> Line<'_> {
        lines_of(self.text(Part::Host), "host")
            .next()
            .unwrap_or_default()
    }

    /// The first line of `status` that starts with `kind`.
    pub fn status<'a>(&'a self, kind: &'a str) -> Line<'a> {
        lines_of(self.text(Part::Status), kind)
            .next()
            .unwrap_or_default()
    }

    pub fn module_version(&self) -> Option<&str> {
        self.status("version").get("module")
    }

    /// The name of each category that the module has, with its line of `status`.
    pub fn categories(&self) -> impl Iterator<Item = (&str, Line<'_>)> {
        let lines = lines_of(self.text(Part::Status), "category");
        lines.filter_map(|line| Some((line.get("name")?, line)))
    }

    /// The kernel's clock, in seconds.
    pub fn now(&self) -> f64 {
        self.status("clock").number("now").unwrap_or(0.0)
    }

    /// Whether both come from one load of the module, so that their serials can be compared.
    pub fn same_load(&self, other: &Capture) -> bool {
        let boots = self.host().get("boot_id").zip(other.host().get("boot_id"));
        boots.is_none_or(|(ours, theirs)| ours == theirs)
            && self.status("clock").get("loaded") == other.status("clock").get("loaded")
    }

    /// Whether the module says when it was blind, and which findings are open. 0.1.0 did not.
    pub fn reports_gaps(&self) -> bool {
        self.status("waits").get("overdue").is_some()
    }

    /// Refuses a file of this size before any of it is read.
    pub fn check_size(bytes: u64) -> Result<()> {
        SizeLimit::get()?.check(bytes)
    }

    pub fn check_format(&self) -> Result<()> {
        match self.status("version").number::<u32>("format") {
            Some(format) if format <= MODULE_FORMAT => Ok(()),
            Some(format) => bail!(
                "the module's files have format {format}, and this program reads format \
                 {MODULE_FORMAT}; install a newer rdma-reftrace"
            ),
            None => bail!("its status has no version, so it is damaged; get it again"),
        }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{MAGIC} version={VERSION}")?;
        for (part, text) in &self.0 {
            writeln!(
                out,
                "file name={} lines={}",
                part.name(),
                text.lines().count()
            )?;
            out.write_all(text.as_bytes())?;
            if !text.is_empty() && !text.ends_with('\n') {
                writeln!(out)?;
            }
        }
        writeln!(out, "end files={}", self.0.len())
    }

    /// Checks the whole snapshot, and keeps the `wanted` parts.
    pub fn read(input: impl Read, wanted: &[Part]) -> Result<Self> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .strip_bom(true);
        let input = BufReader::new(decoder.build(input));
        let mut reader = Reader {
            input,
            line: String::new(),
            number: 0,
            bytes: 0,
            limit: SizeLimit::get()?,
        };
        reader.header()?;

        let mut capture = Capture::default();
        for files in 0u64.. {
            let line = Line::parse(reader.next_filled()?);
            let (name, length) = match (line.word(0), line.get("name"), line.number::<u64>("lines"))
            {
                ("file", Some(name), Some(length)) => (name, length),
                ("end", ..) if line.number("files") == Some(files) => break,
                _ => return Err(reader.damage()),
            };
            let known = Part::ALL.into_iter().find(|part| part.name() == name);
            let part = known.filter(|part| wanted.contains(part));
            let mut text = String::new();
            for _ in 0..length {
                let line = reader.next()?.ok_or_else(truncated)?;
                if let Some(fault) = known.and_then(|part| damage(part, line)) {
                    return Err(reader.blame(fault));
                }
                if part.is_some() {
                    reserve(&mut text, line.len() + 1)?;
                    text.extend([line, "\n"]);
                }
            }
            if part.is_some_and(|part| capture.0.insert(part, text).is_some()) {
                return Err(reader.damage());
            }
        }
        while let Some(line) = reader.next()? {
            ensure!(
                line.is_empty(),
                "text follows its end; keep one snapshot to a file"
            );
        }
        Ok(capture)
    }
}

fn truncated() -> anyhow::Error {
    anyhow!("the snapshot is truncated; copy it again, or take a new one")
}

struct Reader<R> {
    input: R,
    line: String,
    number: u64,
    bytes: u64,
    limit: SizeLimit,
}

impl<R: BufRead> Reader<R> {
    /// The next line, without its line end or trailing spaces.
    fn next(&mut self) -> Result<Option<&str>> {
        let mut bytes = std::mem::take(&mut self.line).into_bytes();
        bytes.clear();
        let length = self
            .input
            .by_ref()
            .take(MAX_LINE)
            .read_until(b'\n', &mut bytes)?;
        self.number += 1;
        self.bytes += length as u64;
        self.limit.check(self.bytes)?;
        ensure!(
            (length as u64) < MAX_LINE || self.number == 1,
            "the snapshot is damaged: line {} is too long, at over 1 MiB; copy it again unedited",
            self.number
        );
        // Only the limit can cut a character in two, and then the header will be refused.
        self.line = String::from_utf8(bytes).unwrap_or_else(|_| "?".into());
        if !self.line.is_ascii() {
            // Mail and chat programs turn spaces into these. The module escapes the real ones.
            self.line = self.line.replace(NO_BREAK_SPACES, " ");
        }
        Ok((length > 0).then(|| self.line.trim_ascii_end()))
    }

    /// The next line that is not blank.
    fn next_filled(&mut self) -> Result<&str> {
        while self.next()?.ok_or_else(truncated)?.is_empty() {}
        Ok(self.line.trim_ascii())
    }

    fn header(&mut self) -> Result<()> {
        let header = self.next_filled()?;
        let is_start = MAGIC.starts_with(header);
        ensure!(
            is_start || header.starts_with(MAGIC),
            "this is not a snapshot; decompress it, or make one with `rdma-reftrace snapshot FILE`"
        );
        ensure!(
            !header.contains('\r'),
            "its lines end in CR alone; convert them with `tr '\\r' '\\n'`"
        );
        ensure!(
            !header.contains("file name=") && (header.len() as u64) < MAX_LINE / 2,
            "it is all one long line, so it has lost its line ends; copy it again unedited"
        );
        let version: u32 = Line::parse(header)
            .number("version")
            .with_context(|| self.damage())?;
        ensure!(
            version <= VERSION,
            "the snapshot has version {version}, and this program reads version {VERSION}; \
             install a newer rdma-reftrace"
        );
        Ok(())
    }

    /// The present line has this fault, unless the file merely ends in the middle of it.
    fn blame(&self, fault: &str) -> anyhow::Error {
        match self.line.ends_with('\n') {
            true => anyhow!(
                "the snapshot is damaged: line {} {fault}; copy it again unedited, or take a new one",
                self.number
            ),
            false => truncated(),
        }
    }

    fn damage(&self) -> anyhow::Error {
        if !self.line.ends_with('\n') {
            return truncated();
        }
        anyhow!(
            "the snapshot is damaged at or before line {}; copy it again unedited, or take a new one",
            self.number
        )
    }
}
