// SPDX-License-Identifier: GPL-2.0

//! Passes events and messages on: to history, and to whoever listens.

use super::{
    object::Object,
    summary::Summary,
    Ledger, //
};
use crate::{
    engine::base::{
        event::{
            Label,
            MessageInfo,
            Op,
            Record,
            SiteCount,
            MESSAGE_MAX, //
        },
        kinds::{
            Category,
            Trait, //
        },
        level::Level,
        symbols::{
            Name,
            Site,
            SiteId,
            Symbols, //
        }, //
    },
    os::platform::{
        Buffer,
        Os,
        Platform,
        Stamp, //
    }, //
};
use core::{
    fmt,
    panic::Location, //
};

/// Sees events as they go into a ring, in any context.
pub(crate) trait EventSink: Sync {
    /// Called only while [`Platform::is_tracing`], with the object locked.
    fn event(&self, _: &Symbols, _: Category, _: &Record) {}

    fn message(&self, _: &Symbols, _: Category, _: &Record, _text: &[u8]) {}

    /// The kernel has destroyed a process's object for it. Called with the object locked.
    fn reclaimed(&self, _: &Symbols, _describe: &dyn Fn() -> Summary) {}
}

impl Ledger {
    /// Adds an event to the history of a locked object.
    pub(crate) fn record(&self, object: &Object, stamp: &Stamp, op: Op, site: SiteId, value: i32) {
        self.record_quickly(object.category, &object.label, stamp, op, site, value);
    }

    /// The same, for a frequent event, which gets its own copy of the ring's writer.
    #[inline(always)]
    pub(super) fn record_quickly(
        &self,
        category: Category,
        label: &Label,
        stamp: &Stamp,
        op: Op,
        site: SiteId,
        value: i32,
    ) {
        if !matches!(op, Op::Get | Op::Put) && !self.coverage.shown.has(category) {
            return;
        }
        if !Os::is_tracing() {
            return self
                .history
                .write(category, stamp, label, op, SiteCount::new(site, value));
        }
        let record = Record {
            stamp: *stamp,
            op,
            site,
            label: *label,
            value,
        };
        self.pass_on(category, &record);
    }

    /// The caller has had this CPU to itself since it made the record's stamp.
    #[cold]
    #[inline(never)]
    pub(super) fn pass_on(&self, category: Category, record: &Record) {
        self.history.push(category, record);
        if Os::is_tracing() {
            self.sink.event(&self.symbols, category, record);
        }
    }

    /// Records a driver's message about the object at `key`, if there is one.
    pub(crate) fn message(
        &self,
        category: Category,
        level: Level,
        site: SiteId,
        key: usize,
        text: &[u8],
    ) {
        if !self.coverage.shown.has(category) {
            return;
        }
        let kept = text.get(..MESSAGE_MAX).unwrap_or(text);
        let label = self.lock(key).map_or(Label::default(), |(_, object)| {
            match object.category.is(Trait::OwnName) == category.is(Trait::OwnName) {
                true => object.label,
                false => Label::new(object.label.serial, object.label.id(), Name::NONE),
            }
        });
        let info = MessageInfo {
            level,
            len: kept.len() as u8,
            cut: kept.len() < text.len(),
        };
        let record = Os::alone(|| {
            let record = Record {
                stamp: Os::stamp(),
                op: Op::Message,
                site,
                label,
                value: info.pack(),
            };
            self.history.push_message(category, &record, kept);
            record
        });
        self.sink.message(&self.symbols, category, &record, kept);
    }

    /// Reports an error of our own, as a driver would, in the `driver` category.
    #[cold]
    #[track_caller]
    pub(crate) fn own_error(&self, words: fmt::Arguments<'_>) {
        let location = Location::caller();
        let file = location.file().rsplit("rust/").next().unwrap_or_default();
        let site = self.site(&Site {
            module: self.name(b"rdma_reftrace"),
            file: self.name(file.as_bytes()),
            place: location.line(),
            ..Site::default()
        });
        let mut buffer = [0; MESSAGE_MAX + 2];
        let text = Buffer::format(&mut buffer, words);
        self.message(Category::Driver, Level::Error, site, 0, text.bytes());
    }
}
