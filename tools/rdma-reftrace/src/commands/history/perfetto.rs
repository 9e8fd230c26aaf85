// SPDX-License-Identifier: GPL-2.0

//! Writes a timeline in Chrome's JSON trace format, which Perfetto opens.
//!
//! The format has processes, which have threads, on which spans must not overlap. Here a process
//! is a *group*, such as the objects of one owner, and a thread is a *row*. Spans of one category
//! share a row if one has ended before the next begins.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{json, Value};

use super::spans::{time_of, Bound, Life, Spans, Wait};
use crate::format::line::Line;
use crate::format::snapshot::Capture;
use crate::format::text::{decode, shown};
use crate::model::job::{tenant_suffix, Job};
use crate::model::ledger::Object;
use crate::render::View;

/// The group of what belongs to no one owner.
const HOST: &str = "Waits and findings";

/// A group, and a row in it. Perfetto puts these numbers after the names, so the names end in
/// "group" and "row": a row named just `qp` would read as QP 25.
#[derive(Clone, Copy, Serialize)]
struct Row {
    pid: usize,
    tid: usize,
}

#[derive(Serialize)]
struct Record<'a> {
    /// `X` for a span, `i` for an instant, and `M` for the name of a group or a row.
    ph: &'static str,
    name: &'a str,
    cat: &'a str,
    #[serde(flatten)]
    row: Row,
    /// In microseconds, as `dur` is.
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    args: Value,
}

/// The rows of one name in one group, with the one that has been free for longest on top. Each has
/// the end of its last span, in nanoseconds, and its `tid`.
type Rows = BinaryHeap<Reverse<(u64, usize)>>;

struct Writer<'a, W> {
    out: W,
    view: &'a View,
    groups: HashMap<String, usize>,
    rows: HashMap<(usize, &'a str), Rows>,
    /// The last `pid` or `tid`. They share one range, as Linux's do.
    last_id: usize,
    is_empty: bool,
}

fn nanoseconds(seconds: f64) -> u64 {
    (seconds * 1e9).round() as u64
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

fn group_of(object: &Object) -> String {
    match (object.owner, object.line.get("task").zip(object.pid)) {
        (Some(_), _) => {
            let job = object.cgroup.and_then(Job::of);
            object.owner_label() + &tenant_suffix(object.uid, job.as_ref())
        }
        // Its line is an event's, which has the task that ran but not the owner.
        (None, Some((task, pid))) => format!("Owner forgotten, seen in {}[{pid}]", shown(task)),
        (None, None) => "No owner".into(),
    }
}

impl<'a, W: Write> Writer<'a, W> {
    fn record(&mut self, record: &Record) -> io::Result<()> {
        let is_first = std::mem::take(&mut self.is_empty);
        self.out.write_all(if is_first { b"\n" } else { b",\n" })?;
        Ok(serde_json::to_writer(&mut self.out, record)?)
    }

    fn name(&mut self, what: &str, row: Row, name: String) -> io::Result<()> {
        self.record(&Record {
            ph: "M",
            name: what,
            cat: "__metadata",
            row,
            ts: 0.0,
            dur: None,
            args: json!({"name": name}),
        })
    }

    fn new_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    /// A row of this name that is free from `start`, which it then holds until `end`.
    fn row(&mut self, group: &str, name: &'a str, start: u64, end: u64) -> io::Result<Row> {
        let pid = match self.groups.get(group) {
            Some(&pid) => pid,
            None => {
                let pid = self.new_id();
                self.groups.insert(group.into(), pid);
                self.name(
                    "process_name",
                    Row { pid, tid: pid },
                    format!("{group}, group"),
                )?;
                pid
            }
        };
        let rows = self.rows.entry((pid, name)).or_default();
        let is_free = |Reverse((busy_until, _)): &Reverse<(u64, usize)>| *busy_until < start;
        let free = rows.peek().is_some_and(is_free).then(|| rows.pop());
        let tid = match free.flatten() {
            Some(Reverse((_, tid))) => tid,
            None => {
                let tid = self.new_id();
                self.name(
                    "thread_name",
                    Row { pid, tid },
                    format!("{}, row", shown(name)),
                )?;
                tid
            }
        };
        let rows = self.rows.entry((pid, name)).or_default();
        rows.push(Reverse((end, tid)));
        Ok(Row { pid, tid })
    }

    /// `place` is the group and the name of the row.
    fn span(
        &mut self,
        place: (&str, &'a str),
        name: &str,
        (start, end): (Bound, Bound),
        mut args: Value,
    ) -> io::Result<Row> {
        let from = nanoseconds(start.time());
        let until = nanoseconds(end.time()).max(from);
        let row = self.row(place.0, place.1, from, until)?;
        args["start"] = start.word().into();
        args["end"] = end.word().into();
        self.record(&Record {
            ph: "X",
            name,
            cat: place.1,
            row,
            ts: microseconds(from),
            dur: Some(microseconds(until - from)),
            args,
        })?;
        Ok(row)
    }

    fn instant(
        &mut self,
        row: Row,
        cat: &str,
        name: &str,
        time: f64,
        args: Value,
    ) -> io::Result<()> {
        self.record(&Record {
            ph: "i",
            name,
            cat,
            row,
            ts: microseconds(nanoseconds(time)),
            dur: None,
            args,
        })
    }

    fn event(&mut self, row: Row, event: &Line) -> io::Result<()> {
        let name = match event.get("state").or(event.get("type")) {
            Some(detail) => format!("{} {detail}", event.word(2)),
            None => event.word(2).into(),
        };
        self.instant(
            row,
            "event",
            &shown(&name),
            time_of(event),
            self.details(event),
        )
    }

    /// A line's fields as text, which is how Perfetto lists them for a span that is clicked on.
    fn details(&self, line: &Line) -> Value {
        let field = |(key, value): (&str, &str)| match key {
            "program_site" | "blame_site" => (key.to_owned(), self.view.site(&decode(value))),
            _ => (key.to_owned(), shown(value).into_owned()),
        };
        let site = line.site.map(|site| ("site".into(), self.view.site(site)));
        line.fields().map(field).chain(site).collect()
    }

    fn life(&mut self, life: &Life<'a>) -> io::Result<()> {
        let object = &life.object;
        let (place, bounds) = (
            (&*group_of(object), object.category),
            (life.start, life.end),
        );
        let row = self.span(place, &object.label(), bounds, self.details(&object.line))?;
        life.events
            .iter()
            .try_for_each(|event| self.event(row, event))
    }

    fn wait(&mut self, wait: &Wait<'a>) -> io::Result<()> {
        let name = match wait.finding {
            Some(number) => format!("wait for {} (stuck, finding {number})", wait.object.label()),
            None => format!("wait for {}", wait.object.label()),
        };
        let args = self.details(&wait.object.line);
        self.span((HOST, "wait"), &name, (wait.start, wait.end), args)?;
        Ok(())
    }

    fn spans(&mut self, spans: &Spans<'a>) -> io::Result<()> {
        spans.waits.iter().try_for_each(|wait| self.wait(wait))?;
        if !spans.findings.is_empty() {
            let row = self.row(HOST, "finding", 0, u64::MAX)?;
            for finding in &spans.findings {
                let line = finding.block.line;
                let label = Object::named_by(finding.category, line).label();
                let name = format!(
                    "finding {}: {} {label}",
                    finding.number,
                    shown(finding.kind)
                );
                let time = line.number("time").unwrap_or(0.0);
                self.instant(row, "finding", &name, time, self.details(&line))?;
            }
        }
        if !spans.other_events.is_empty() {
            let row = self.row(HOST, "other events", 0, u64::MAX)?;
            for event in &spans.other_events {
                self.event(row, event)?;
            }
        }
        spans.lives.iter().try_for_each(|life| self.life(life))
    }
}

pub fn write(
    out: &mut impl Write,
    spans: &Spans,
    view: &View,
    capture: &Capture,
) -> io::Result<()> {
    write!(out, "{{\"traceEvents\": [")?;
    let mut writer = Writer {
        out,
        view,
        groups: HashMap::new(),
        rows: HashMap::new(),
        last_id: 0,
        is_empty: true,
    };
    writer.spans(spans)?;
    let host = writer.details(&capture.host());
    writeln!(writer.out, "\n], \"otherData\": {host}}}")
}
