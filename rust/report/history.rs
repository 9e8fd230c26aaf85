// SPDX-License-Identifier: GPL-2.0

//! The files in `history`.

use super::{
    details,
    fields::{
        Maybe,
        Out,
        Text, //
    },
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
            let key = if category.has_own_name() {
                "name"
            } else {
                "dev"
            };
            write!(out, " {key}={}", self.name(label.name()))?;
            if category != Category::Driver || label.id().is_some() {
                write!(out, " id={}", Maybe(label.id()))?;
            }
            write!(out, " serial={}", label.serial)?;
        } else if record.op == Op::Fail {
            write!(out, " dev={}", self.name(label.name()))?;
        }
        if record.op == Op::Message {
            write!(out, " msg={}", Quoted(text))?;
            let cut = MessageInfo::unpack(record.value).cut;
            return out.write_str(if cut { " cut=1" } else { "" });
        }
        match (record.op, Notice::unpack(record.value)) {
            (Op::Fail | Op::State | Op::Event, Some(it)) => {
                details::notice(out, category, record.op, it)?
            }
            (Op::Create | Op::Found | Op::Destroy, _) if record.value != UNKNOWN => {
                write!(out, " key={:#x}", record.value)?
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
            write!(
                out,
                " level={}",
                MessageInfo::unpack(record.value).level.name()
            )?;
            message = self.merge.text(&mut buffer);
        }
        text.event(out, category, record, message.unwrap_or(&[]))?;
        if let Some(put) = run.put_site {
            write!(out, " put_site={}", text.place(put))?;
        }
        if run.repeat > 1 {
            write!(out, " repeat={} until={}", run.repeat, text.time(run.until))?;
        }
        text.task(out, &record.stamp)?;
        write!(out, " seq={}", run.seq)?;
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
            Line::Lost { cpu, events, .. } => writeln!(out, "lost events={events} cpu={cpu}"),
        }
    }
}
