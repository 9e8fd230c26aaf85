// SPDX-License-Identifier: GPL-2.0

//! The files in `history`.

use super::{
    details,
    fields::Text,
    line::*,
    Records, //
};
use crate::{
    engine::{
        event::{
            MessageInfo,
            Notice,
            Op,
            Record,
            MESSAGE_MAX,
            UNKNOWN, //
        },
        merge::{
            Line,
            Merge,
            Run, //
        },
        text::Quoted,
        Category,
        Mask,
        Recorder, //
        Trait,
    },
    os::error::Result, //
};
use core::fmt;

impl Text<'_> {
    /// What an event says of its object, and of itself.
    pub(super) fn event(
        &self,
        out: Out<'_>,
        category: Category,
        record: &Record,
        text: &[u8],
    ) -> fmt::Result {
        let label = &record.label;
        if label.serial != 0 {
            let key = match category.is(Trait::OwnName) {
                true => Field::Name,
                false => Field::Dev,
            };
            field(out, key, &self.name(label.name()))?;
            if category != Category::Driver || label.id().is_some() {
                fields!(out, Id = Maybe(label.id()));
            }
            fields!(out, Serial = label.serial);
        } else if record.op == Op::Fail {
            fields!(out, Dev = self.name(label.name()));
        }
        if record.op == Op::Message {
            fields!(out, Msg = Quoted(text));
            return flag(out, Field::Cut, MessageInfo::unpack(record.value).cut);
        }
        match (record.op, Notice::unpack(record.value)) {
            (Op::Fail | Op::State | Op::Event, Some(it)) => {
                details::notice(out, category, record.op, it)?
            }
            (Op::Create | Op::Found | Op::Destroy, _) if record.value != UNKNOWN => {
                fields!(out, Key = format_args!("{:#x}", record.value))
            }
            _ => self.before(out, record.value)?,
        }
        self.tag(out, record.site)?;
        self.stack(out, self.symbols.site(record.site).stack)
    }
}

pub(super) struct History<'a> {
    text: Text<'a>,
    merge: Merge,
    started: bool,
}

impl<'a> History<'a> {
    pub(super) fn new(recorder: &'a Recorder, mask: Mask) -> Result<Self> {
        Ok(Self {
            merge: recorder.history.read(mask)?,
            text: Text::now(&recorder.symbols),
            started: false,
        })
    }

    fn run(&self, out: Out<'_>, category: Category, run: &Run) -> fmt::Result {
        let (text, record) = (&self.text, &run.record);
        let mut buffer = [0; MESSAGE_MAX];
        let mut message = None;
        out.write_str(run.put_site.map_or(record.op.name(), |_| "get+put"))?;
        if record.op == Op::Message {
            fields!(out, Level = MessageInfo::unpack(record.value).level.name());
            message = self.merge.text(&mut buffer);
        }
        text.event(out, category, record, message.unwrap_or(&[]))?;
        optional(out, Field::PutSite, run.put_site.map(|put| text.place(put)))?;
        if run.repeat > 1 {
            fields!(out, Repeat = run.repeat, Until = text.time(run.until));
        }
        text.task(out, &record.stamp)?;
        fields!(out, Seq = run.seq);
        text.end_at(out, record.site)
    }
}

impl Records for History<'_> {
    fn advance(&mut self) -> bool {
        if core::mem::replace(&mut self.started, true) {
            self.merge.advance();
        }
        self.merge.line().is_some()
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        let (category, line) = self.merge.line().ok_or(fmt::Error)?;
        write!(out, "{} {} ", self.text.time(line.time()), category.name())?;
        match line {
            Line::Run(run) => self.run(out, category, run),
            Line::Lost { cpu, events, .. } => {
                out.write_str("lost")?;
                fields!(out, Events = events, Cpu = cpu);
                writeln!(out)
            }
        }
    }
}
