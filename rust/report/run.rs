// SPDX-License-Identifier: GPL-2.0

//! The file `run`. Opening it begins a run, and each pass over it empties the run's journal.

use super::{
    fields::{
        Maybe,
        Out,
        Text, //
    },
    Records, //
};
use crate::{
    engine::{
        object::Owner,
        runs::{
            Entry,
            Total, //
        },
        symbols::CORE_MODULES,
        text::Escaped,
        Category,
        Reason,
        Recorder,
        Scope, //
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
        write!(out, "run number={number}")?;
        for (total, count) in Total::ALL.into_iter().zip(self.totals) {
            write!(out, " {}={count}", total.name())?;
        }
        let leads = core::iter::once(" core=").chain(core::iter::repeat(","));
        leads
            .zip(CORE_MODULES)
            .try_for_each(|(lead, name)| write!(out, "{lead}{name}"))?;
        writeln!(out)?;

        // A loss that stayed with one tenant counts as `missed`, if it was the run's own.
        let began = self.recorder.runs.began(number);
        for scope in [Scope::All, Scope::Kernel] {
            for category in Category::ALL {
                let gap = self.recorder.coverage.last_gap_in(scope, category);
                if let Some(gap) = gap.filter(|gap| gap.time >= began) {
                    let (name, reason) = (category.name(), gap.reason.map_or("off", Reason::name));
                    writeln!(
                        out,
                        "gap name={name} reason={reason} scope={}",
                        scope.name()
                    )?;
                }
            }
        }
        Ok(())
    }

    fn entry(&self, out: Out<'_>, entry: &Entry) -> fmt::Result {
        let (text, category) = (&self.text, entry.identity.category);
        let word = if entry.is_reclaim {
            "reclaimed"
        } else {
            "born"
        };
        write!(out, "{word} {}", category.name())?;
        text.identity(out, &entry.identity)?;
        match &entry.owner {
            Owner::Module(module) => write!(out, " owner={}", text.name(*module))?,
            Owner::Process(process) => {
                write!(out, " owner={}", Escaped(process.comm.text()))?;
                text.process(out, process)?;
            }
        }
        if entry.is_reclaim {
            write!(out, " age={}", text.span(0, entry.age))?;
        }
        if entry.is_reclaim && (category == Category::Mr || entry.pinned.is_some()) {
            write!(out, " pinned={}", Maybe(entry.pinned))?;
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
