// SPDX-License-Identifier: GPL-2.0

//! The file `run`. Opening it begins a run, and each pass over it empties the run's journal.

use super::{
    fields::Text,
    line::*,
    Records, //
};
use crate::{
    engine::{
        runs::{
            Entry,
            Total, //
        },
        symbols::CORE_MODULES,
        Category,
        Reason,
        Recorder,
        Scope, //
        Trait,
    },
    os::{
        error::{
            Result,
            EBUSY, //
        },
        sync::Rcu,
        task,
        thread::Thread, //
    }, //
};
use core::fmt;

/// A run of the process that made this. It ends when this is dropped.
pub(crate) struct Run<'a> {
    recorder: &'a Recorder,
    number: u32,
}

impl<'a> Run<'a> {
    /// May sleep.
    pub(crate) fn begin(recorder: &'a Recorder) -> Result<Self> {
        let tool = Thread::running(&Rcu::lock()).facts().pid;
        let number = recorder
            .runs
            .begin(tool, task::process_clock())?
            .ok_or(EBUSY)?;
        Ok(Self { recorder, number })
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.recorder.runs.end(self.number);
    }
}

fn key_of(total: Total) -> Field {
    match total {
        Total::Born => Field::Born,
        Total::Destroyed => Field::Destroyed,
        Total::Reclaimed => Field::Reclaimed,
        Total::Forgotten => Field::Forgotten,
        Total::Missed => Field::Missed,
        Total::InCgroup => Field::InCgroup,
        Total::Strangers => Field::Strangers,
        Total::Findings => Field::Findings,
    }
}

enum Record {
    Totals,
    Entry(Entry),
}

/// The totals as they were when the pass began, and then the entries that those totals cover.
pub(super) struct Journal<'a> {
    recorder: &'a Recorder,
    text: Text<'a>,
    number: Option<u32>,
    totals: [u64; Total::COUNT],
    entries_left: usize,
    record: Option<Record>,
}

impl<'a> Journal<'a> {
    pub(super) fn new(recorder: &'a Recorder, run: Option<&Run<'_>>) -> Self {
        let number = run.map(|run| run.number);
        let totals = number.and_then(|number| recorder.runs.totals(number));
        let (totals, entries_left) = totals.unwrap_or_default();
        Self {
            recorder,
            text: Text::now(&recorder.symbols),
            number,
            totals,
            entries_left,
            record: None,
        }
    }

    fn totals(&self, out: Out<'_>, number: u32) -> fmt::Result {
        out.write_str(LineKind::Run.name())?;
        fields!(out, Number = number);
        for (total, count) in Total::ALL.into_iter().zip(self.totals) {
            field(out, key_of(total), &count)?;
        }
        list(out, Field::Core, CORE_MODULES.iter())?;
        writeln!(out)?;

        // A loss that stayed with one tenant counts as `missed`, if it was the run's own.
        let began = self.recorder.runs.began(number);
        for scope in [Scope::All, Scope::Kernel] {
            for category in Category::ALL {
                let gap = self.recorder.coverage.last_gap_in(scope, category);
                if let Some(gap) = gap.filter(|gap| gap.time >= began) {
                    let (name, reason) = (category.name(), gap.reason.map_or("off", Reason::name));
                    whole_line!(out, Gap, Name = name, Reason = reason, Scope = scope.name());
                }
            }
        }
        Ok(())
    }

    fn entry(&self, out: Out<'_>, entry: &Entry) -> fmt::Result {
        let (text, category) = (&self.text, entry.identity.category);
        let kind = match entry.is_reclaim {
            true => LineKind::Reclaimed,
            false => LineKind::Born,
        };
        write!(out, "{} {}", kind.name(), category.name())?;
        text.identity(out, &entry.identity)?;
        text.owner(out, &entry.owner)?;
        if entry.is_reclaim {
            fields!(out, Age = text.span(0, entry.age));
        }
        if entry.is_reclaim && (category.is(Trait::Keys) || entry.pinned.is_some()) {
            fields!(out, Pinned = Maybe(entry.pinned));
        }
        text.end_at(out, entry.site)
    }
}

impl Records for Journal<'_> {
    fn advance(&mut self) -> bool {
        self.record = self.number.and_then(|number| match self.record {
            None => Some(Record::Totals),
            Some(_) => {
                self.entries_left = self.entries_left.checked_sub(1)?;
                self.recorder.runs.take(number).map(Record::Entry)
            }
        });
        self.record.is_some()
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        match (&self.record, self.number) {
            (Some(Record::Totals), Some(number)) => self.totals(out, number),
            (Some(Record::Entry(entry)), _) => self.entry(out, entry),
            _ => Ok(()),
        }
    }
}
