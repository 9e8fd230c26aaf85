// SPDX-License-Identifier: GPL-2.0

//! What goes out as it happens: the kernel log, and tracepoints.

use super::fields::{
    Out,
    Text,
    With, //
};
use crate::{
    engine::{
        event::{
            MessageInfo,
            Record, //
        },
        finding::Headline,
        object::Summary,
        symbols::Symbols,
        Category,
        EventSink,
        FindingSink,
        Level,
        Recorder, //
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
    fmt::Display,
    sync::atomic::{
        AtomicU8,
        Ordering::Relaxed, //
    }, //
};

/// More lines than this would push a panic's own report off the console.
const LAST_WORDS: usize = 16;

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

/// The fields and the site that follow a finding's type and category in the log.
fn brief<'a>(symbols: &'a Symbols, headline: &'a Headline) -> impl Display + 'a {
    let text = Text::now(symbols);
    With(move |out: Out<'_>| {
        text.headline(out, headline)?;
        text.site(out, headline.culprit_site)
    })
}

/// Logs the open findings, which are about to be lost at this `occasion`. It waits for no lock.
pub(crate) fn log_open_findings(recorder: &Recorder, occasion: &str) {
    let mut headlines = recorder.findings.open_headlines();
    for headline in headlines.by_ref().take(LAST_WORDS) {
        let Some(headline) = headline else {
            return log::print(
                Severity::Warning,
                format_args!("findings may be open at {occasion}, but they are locked"),
            );
        };
        let (kind, category) = (headline.kind.name(), headline.subject.category.name());
        let (number, line) = (headline.number, brief(&recorder.symbols, &headline));
        log::print(
            Severity::Warning,
            format_args!("open at {occasion}: finding {number}: {kind} {category}{line}"),
        );
    }
    if let more @ 1.. = headlines.flatten().count() {
        log::print(
            Severity::Warning,
            format_args!("open at {occasion}: {more} more findings"),
        );
    }
}

impl FindingSink for Live {
    /// One line, and never a `WARN`, so that a host with `panic_on_warn` stays up.
    fn announce(&self, symbols: &Symbols, headline: &Headline) {
        let (kind, category) = (headline.kind.name(), headline.subject.category.name());
        let line = brief(symbols, headline);
        trace::emit(
            Point::Finding,
            category,
            kind,
            headline.number,
            format_args!("{line}"),
        );

        let limit = match headline.provoked {
            true => Limit::Provoked,
            false => Limit::Findings,
        };
        let lead = With(|out: Out<'_>| match headline.number {
            0 => out.write_str("no room to keep a finding"),
            number => write!(out, "finding {number}"),
        });
        if limit.allows() {
            log::print(
                Severity::Warning,
                format_args!("{lead}: {kind} {category}{line}"),
            );
        }
    }
}
