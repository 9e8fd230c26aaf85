// SPDX-License-Identifier: GPL-2.0

//! `history`.

mod perfetto;
mod spans;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{ensure, Context, Result};
use clap::{ValueEnum, ValueHint};
use rustix::event::{poll, PollFd, PollFlags, Timespec};

use self::spans::Spans;
use super::group::{Groups, Key};
use crate::analysis::filter::{self, Filter};
use crate::analysis::follow::Cursor;
use crate::format::line::{lines, Line};
use crate::format::snapshot::{Capture, Part};
use crate::model::ledger::{Object, Stacks};
use crate::render::{note, print, print_json_list, SiteFormat, View, ALARM};
use crate::source::file;
use crate::source::Source;

/// Each object that is alive at one time takes a row of its own in Perfetto.
const MANY_SPANS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Export {
    /// A timeline in Chrome's JSON trace format, for ui.perfetto.dev
    #[value(alias = "chrome")]
    Perfetto,
}

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Go on printing events as they come; with --json, one JSON object a line
    #[arg(short, long, conflicts_with_all = ["from", "group_by"])]
    follow: bool,
    /// Export them, with a span for each object's life and each wait
    #[arg(long, ignore_case = true, conflicts_with_all = ["follow", "group_by"])]
    format: Option<Export>,
    /// With --follow, append to this file; with --format, replace it
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// With --follow, the time between reads
    #[arg(short, long, value_name = "TIME", default_value = "1s", value_parser = filter::period)]
    interval: Duration,
    /// Count them instead
    #[arg(short, long, value_name = "KEY", ignore_case = true)]
    group_by: Option<Key>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    style: SiteFormat,
    #[command(flatten)]
    filter: Filter,
}

/// An event does not say who owns its object; the ledger does.
struct Subjects<'a>(HashMap<u64, Object<'a>>);

impl<'a> Subjects<'a> {
    fn new(capture: &'a Capture) -> Self {
        let files = [Part::Objects, Part::Graveyard].map(|part| capture.text(part));
        let objects = files.into_iter().flat_map(Object::parse_all);
        Subjects(objects.map(|object| (object.serial, object)).collect())
    }

    fn of(&self, event: &Line) -> Option<&Object<'a>> {
        self.0.get(&event.number("serial")?)
    }
}

impl Args {
    fn capture(&self) -> Result<Capture> {
        let by_subject = matches!(
            self.group_by,
            Some(Key::Owner | Key::Cgroup | Key::Job | Key::Uid | Key::Stack)
        );
        let files = vec![Part::History, Part::Objects, Part::Graveyard];
        match self.filter.needs_subjects() || by_subject {
            true => self
                .source
                .capture(&[files, Key::parts(self.group_by)].concat()),
            false => self.source.capture(&[Part::History]),
        }
    }
}

fn is_gap(line: &Line) -> bool {
    line.word(2) == "lost"
}

fn text(view: &View, line: &Line) -> String {
    match is_gap(line) {
        true => view.paint(ALARM, view.line(line)),
        false => view.line(line),
    }
}

fn export_timeline(args: &Args) -> Result<()> {
    let parts = [
        Part::History,
        Part::Objects,
        Part::Graveyard,
        Part::Findings,
    ];
    let capture = args.source.capture(&parts)?;
    let view = View::plain(&args.style, &capture)?;
    let spans = Spans::new(&capture, &args.filter);
    if spans.lives.len() > MANY_SPANS {
        note(format_args!(
            "the timeline has {} objects, and Perfetto is slow with so many; a filter such as \
             --cgroup, --category or --newer-than leaves fewer",
            spans.lives.len()
        ));
    }
    match args.output.as_deref().and_then(file::named) {
        Some(path) => file::replace(path, 0o600, |out| {
            perfetto::write(out, &spans, &view, &capture)
        }),
        None => print(|out| perfetto::write(out, &spans, &view, &capture)),
    }
}

pub fn run(args: &Args) -> Result<()> {
    if let Some(Export::Perfetto) = args.format {
        return export_timeline(args);
    }
    ensure!(
        args.follow || args.output.is_none(),
        "--output goes with --follow or --format; otherwise redirect with >FILE"
    );
    let capture = args.capture()?;
    if args.follow {
        return follow(args, capture);
    }
    let view = View::new(&args.style, &capture)?;
    let (json, now, subjects) = (
        args.style.format.json,
        capture.now(),
        Subjects::new(&capture),
    );
    let all = lines(capture.text(Part::History));
    let mut events = all.filter(|line| args.filter.accepts_event(*line, subjects.of(line), now));
    if let Some(key) = args.group_by {
        let items = events.filter(|line| !is_gap(line)).map(|line| {
            let subject = subjects.of(&line).copied();
            let mut object = Object::named_by(line.word(1), line);
            let owner = subject
                .and_then(|subject| subject.owner)
                .filter(|_| key != Key::Pid);
            let module = line.module().filter(|_| key != Key::Pid);
            object.owner = owner.or(module).or(line.get("task"));
            // The task that an event happened in need not be its object's owner.
            let tenant = subject.filter(|_| key != Key::Pid).unwrap_or_default();
            (object.cgroup, object.uid) = (tenant.cgroup, tenant.uid);
            object = subject.filter(|_| key == Key::Stack).unwrap_or(object);
            object.age = now - line.word(0).parse().unwrap_or(now);
            (object, crate::analysis::follow::events_in(&line))
        });
        let stacks = Stacks::new(capture.text(Part::Stacks));
        Groups::new(key, &stacks, items).print(&view, json, None)
    } else if json {
        print_json_list("events", events.map(|line| view.event_json(&line)))
    } else {
        print(|out| events.try_for_each(|line| writeln!(out, "{}", text(&view, &line))))
    }
}

/// Waits for `time`, unless the reader of standard output goes away first.
fn reader_stays(time: Duration) -> bool {
    let stdout = io::stdout();
    let (start, timeout) = (Instant::now(), Timespec::try_from(time).ok());
    let events = poll(
        &mut [PollFd::new(&stdout, PollFlags::empty())],
        timeout.as_ref(),
    );
    if events.is_err() {
        std::thread::sleep(time.saturating_sub(start.elapsed()));
    }
    events != Ok(1)
}

fn follow(args: &Args, mut capture: Capture) -> Result<()> {
    let path = args.output.as_deref().and_then(file::named);
    let (mut out, view): (Box<dyn Write>, _) = match path {
        Some(path) => {
            let file = File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(path);
            let file = file.with_context(|| format!("cannot write to {}", path.display()))?;
            (Box::new(file), View::plain(&args.style, &capture)?)
        }
        None => (Box::new(io::stdout()), View::new(&args.style, &capture)?),
    };
    let mut cursor = Cursor::default();
    loop {
        let (now, subjects) = (capture.now(), Subjects::new(&capture));
        for line in cursor.advance(capture.text(Part::History)) {
            let line = Line::parse(&line);
            if !args.filter.accepts_event(line, subjects.of(&line), now) {
                continue;
            }
            let record = match args.style.format.json {
                true => view.event_json(&line).to_string(),
                false => text(&view, &line),
            };
            // One write for each record, so that a crash leaves whole ones.
            match out
                .write_all((record + "\n").as_bytes())
                .and_then(|()| out.flush())
            {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                result => result.context("cannot write the output")?,
            }
        }
        if path.is_some() {
            std::thread::sleep(args.interval);
        } else if !reader_stays(args.interval) {
            return Ok(());
        }
        let next = args.capture()?;
        if !next.same_load(&capture) {
            note("the module was loaded again; its last events before that may be missing");
            cursor = Cursor::default();
        }
        capture = next;
    }
}
