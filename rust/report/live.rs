// SPDX-License-Identifier: GPL-2.0

//! What goes out as it happens: the kernel log, and tracepoints.

use super::{
    fields::Text,
    line::*,
    sentence::{
        warnings,
        ChainEnd, //
    }, //
};
use crate::{
    engine::{
        event::{
            MessageInfo,
            Record, //
        },
        finding::{
            Facts,
            Finding, //
        },
        symbols::Symbols,
        text::{
            Escaped,
            EscapedCgroup, //
        },
        Category,
        EventSink,
        FindingSink,
        Level,
        Recorder, //
        Summary,
    },
    os::{
        log::{
            self,
            Limit,
            Severity, //
        },
        trace::{
            self,
            Point, //
        }, //
    }, //
};
use core::{
    fmt::{
        self,
        Display, //
    },
    sync::atomic::{
        AtomicU8,
        Ordering::Relaxed, //
    }, //
};

/// At a panic or an unload, so many open findings are logged, and the first few of them with their
/// sentences. More would push a panic's own report off the console.
const LAST_FINDINGS: usize = 16;
const LAST_SENTENCES: usize = 3;

pub(crate) struct Live {
    /// The least severe message that goes to the log.
    level: AtomicU8,
}

impl Live {
    pub(crate) const fn new() -> Self {
        Self {
            level: AtomicU8::new(Level::Off as u8),
        }
    }

    pub(crate) fn level(&self) -> Level {
        Level::from_number(self.level.load(Relaxed).into()).unwrap_or(Level::Off)
    }

    pub(crate) fn set_level(&self, level: Level) {
        self.level.store(level as u8, Relaxed);
    }
}

impl EventSink for Live {
    fn event(&self, symbols: &Symbols, category: Category, record: &Record) {
        let text = Text::now(symbols);
        let line = With(|out: Out<'_>| {
            text.event(out, category, record, &[])?;
            text.site(out, record.site)
        });
        trace::emit(
            Point::Event,
            category.name(),
            record.op.name(),
            record.label.serial,
            format_args!("{line}"),
        );
    }

    fn reclaimed(&self, symbols: &Symbols, describe: &dyn Fn() -> Summary) {
        if !trace::reclaims_wanted() {
            return;
        }
        let (text, object) = (Text::now(symbols), &describe());
        let line = With(|out: Out<'_>| text.reclaimed(out, object));
        trace::reclaim(object.identity.serial, format_args!("{line}"));
    }

    fn message(&self, symbols: &Symbols, category: Category, record: &Record, words: &[u8]) {
        let (text, level) = (Text::now(symbols), MessageInfo::unpack(record.value).level);
        let line = With(|out: Out<'_>| {
            text.event(out, category, record, words)?;
            text.site(out, record.site)
        });
        if trace::messages_wanted() {
            trace::emit(
                Point::Message,
                category.name(),
                level.name(),
                record.label.serial,
                format_args!("{line}"),
            );
        }
        if level <= self.level() && Limit::Messages.allows() {
            let severity = match level {
                Level::Off | Level::Error => Severity::Error,
                Level::Warn => Severity::Warning,
                Level::Info | Level::Debug => Severity::Info,
            };
            log::print(
                severity,
                format_args!("{} {}{line}", category.name(), level.name()),
            );
        }
    }
}

/// The fields and the site that follow a finding's type and category, in the log and in its tracepoint.
fn brief<'a>(text: &'a Text<'a>, facts: &'a Facts) -> impl Display + 'a {
    With(move |out: Out<'_>| {
        text.headline(out, facts)?;
        optional(
            out,
            Field::Errno,
            facts.subject.failure.map(|failure| failure.errno),
        )?;
        text.site(out, facts.blame.site)
    })
}

/// Never a `WARN`, so that a host with `panic_on_warn` stays up.
fn warn(line: fmt::Arguments<'_>) {
    log::print(Severity::Warning, line);
}

/// Logs a finding's line of fields, which is what scripts look for.
fn log_fields(text: &Text<'_>, lead: &dyn Display, facts: &Facts) {
    let (kind, category) = (facts.kind().name(), facts.subject.identity.category.name());
    warn(format_args!(
        "{lead}: {kind} {category}{}",
        brief(text, facts)
    ));
}

/// Logs what follows that line for people: the sentence, the process and any warning.
fn log_words(text: &Text<'_>, facts: &Facts, end: &ChainEnd) {
    warn(format_args!(
        "  {}",
        With(|out| text.sentence(out, facts, end))
    ));
    if let Some(process) = facts.process() {
        let (name, cgroup) = (
            Escaped(process.comm.text()),
            EscapedCgroup(text.symbols, process.cgroup),
        );
        let (pid, uid) = (process.pid, process.uid);
        warn(format_args!(
            "  Process: {name}[{pid}], uid {uid}, cgroup {cgroup}"
        ));
    }
    for warning in warnings(facts) {
        warn(format_args!("  Warning: {}.", warning.text()));
    }
}

/// Logs the open findings, which are about to be lost at this `occasion`. It waits for no lock.
pub(crate) fn log_open_findings(recorder: &Recorder, occasion: &str) {
    let text = Text::now(&recorder.symbols);
    let mut open = recorder
        .findings
        .open(|finding| (finding.facts, ChainEnd::of(finding)));
    for (index, copy) in open.by_ref().take(LAST_FINDINGS).enumerate() {
        let Some((facts, end)) = &copy else {
            return warn(format_args!(
                "findings may be open at {occasion}, but they are locked"
            ));
        };
        log_fields(
            &text,
            &format_args!("open at {occasion}: finding {}", facts.number),
            facts,
        );
        if index < LAST_SENTENCES {
            log_words(&text, facts, end);
        }
    }
    if let more @ 1.. = open.flatten().count() {
        warn(format_args!("open at {occasion}: {more} more findings"));
    }
}

impl FindingSink for Live {
    fn announce(&self, symbols: &Symbols, finding: &Finding) {
        let (text, facts) = (Text::now(symbols), &finding.facts);
        let (kind, category) = (facts.kind().name(), facts.subject.identity.category.name());
        trace::emit(
            Point::Finding,
            category,
            kind,
            facts.number,
            format_args!("{}", brief(&text, facts)),
        );

        let limit = match facts.cause.is_provoked() {
            true => Limit::Provoked,
            false => Limit::Findings,
        };
        let lead = With(|out: Out<'_>| match facts.number {
            0 => out.write_str("no room to keep a finding"),
            number => write!(out, "finding {number}"),
        });
        if limit.allows() {
            log_fields(&text, &lead, facts);
            log_words(&text, facts, &ChainEnd::of(finding));
        }
    }
}
