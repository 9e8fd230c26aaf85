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
            Record,
            MESSAGE_MAX, //
        },
        finding::Headline,
        symbols::{
            Site,
            SiteId, //
        },
        Category,
        Level, //
    },
    settings,
    state,
    sys::{
        buffer::Buffer,
        log::Limit,
        trace::{
            self,
            Point, //
        }, //
    }, //
};
use core::{
    fmt,
    panic::Location, //
};
use kernel::prelude::*;

#[cold]
#[inline(never)]
pub(crate) fn trace_event(category: Category, record: Record) -> Option<()> {
    let text = Text::now(state()?);
    let line = With(|out: Out<'_>| {
        text.event(out, category, &record, &[])?;
        text.site(out, record.site)
    });
    trace::emit(
        Point::Event,
        category,
        record.op.name(),
        record.label.serial,
        format_args!("{line}"),
    );
    Some(())
}

/// One line, and never a `WARN`, so that a host with `panic_on_warn` stays up.
pub(crate) fn announce(headline: &Headline) -> Option<()> {
    let text = Text::now(state()?);
    let (number, kind, category) = (
        headline.number,
        headline.kind.name(),
        headline.subject.category,
    );
    let line = With(|out: Out<'_>| {
        text.headline(out, headline)?;
        text.site(out, headline.culprit_site)
    });
    trace::emit(
        Point::Finding,
        category,
        kind,
        number,
        format_args!("{line}"),
    );

    let limit = match headline.provoked {
        true => Limit::Provoked,
        false => Limit::Findings,
    };
    let category = category.name();
    match number {
        _ if !limit.allows() => {}
        0 => pr_warn!(
            "{}\n",
            format_args!("no room to keep a finding: {kind} {category}{line}")
        ),
        _ => pr_warn!(
            "{}\n",
            format_args!("finding {number}: {kind} {category}{line}")
        ),
    }
    Some(())
}

/// Records a message, and passes it on to the log if `debug_level` says so.
pub(crate) fn message(
    category: Category,
    level: Level,
    site: SiteId,
    key: usize,
    words: &[u8],
) -> Option<()> {
    let text = Text::now(state().filter(|it| it.recorder.shown().has(category))?);
    let record = text
        .state
        .recorder
        .message(category, level, site, key, words);
    let line = With(|out: Out<'_>| {
        text.event(
            out,
            category,
            &record,
            words.get(..MESSAGE_MAX).unwrap_or(words),
        )?;
        text.site(out, site)
    });
    if trace::messages_wanted() {
        trace::emit(
            Point::Message,
            category,
            level.name(),
            record.label.serial,
            format_args!("{line}"),
        );
    }
    if level <= settings::debug_level() && Limit::Messages.allows() {
        let line = With(|out: Out<'_>| writeln!(out, "{} {}{line}", category.name(), level.name()));
        match level {
            Level::Off | Level::Error => pr_err!("{}", format_args!("{line}")),
            Level::Warn => pr_warn!("{}", format_args!("{line}")),
            Level::Info | Level::Debug => pr_info!("{}", format_args!("{line}")),
        }
    }
    Some(())
}

/// Reports an error of our own, as a driver would, in the `driver` category.
#[macro_export]
macro_rules! own_error {
    ($($text:tt)+) => {{
        $crate::report::live::own_error(::core::format_args!($($text)+));
    }};
}

#[cold]
#[track_caller]
pub(crate) fn own_error(words: fmt::Arguments<'_>) -> Option<()> {
    let recorder = state()?.recorder;
    let location = Location::caller();
    let file = location
        .file()
        .rsplit_once("/rust/")
        .map_or(location.file(), |it| it.1);
    let site = recorder.site(&Site {
        module: recorder.name(b"rdma_reftrace"),
        file: recorder.name(file.as_bytes()),
        place: location.line(),
        ..Site::default()
    });
    let mut buffer = [0; MESSAGE_MAX + 2];
    message(
        Category::Driver,
        Level::Error,
        site,
        0,
        Buffer::format(&mut buffer, words).bytes(),
    )
}

/// An error that the user is waiting to hear, so it goes to the log whatever `debug_level` is.
#[track_caller]
pub(crate) fn refusal(words: fmt::Arguments<'_>) {
    if own_error(words).is_none() || settings::debug_level() == Level::Off {
        pr_err!("{}\n", words);
    }
}
