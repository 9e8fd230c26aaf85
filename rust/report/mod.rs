// SPDX-License-Identifier: GPL-2.0

//! Text for debugfs, the kernel log and tracepoints, as Documentation/files.rst describes it.

mod counters;
mod details;
mod fields;
mod findings;
mod history;
mod line;
mod live;
mod objects;
mod openers;
mod run;
mod sentence;
mod status;

use crate::{
    engine::{
        inspect::Among,
        object::Process,
        Category,
        Mask,
        Recorder,
        Trait, //
    },
    os::{
        debugfs::Folder,
        error::Result, //
    }, //
};
use core::fmt;

pub(crate) use counters::DriverCounter;
pub(crate) use live::{
    log_open_findings,
    Live, //
};
pub(crate) use run::Run;
pub(crate) use status::{
    ModuleNames,
    Probes,
    Settings, //
};

/// What the files are made from.
pub(crate) trait Sources: Sync {
    fn recorder(&self) -> &Recorder;

    fn settings(&self) -> Settings;

    /// `None` if it has ended.
    fn process(&self, _pid: u32) -> Option<Process> {
        None
    }

    /// May sleep.
    fn probes(&self) -> Result<Probes>;

    /// Visits the counters of one of the drivers' groups. Returns false past the last. May sleep.
    fn driver_counters(&self, group: usize, visit: &mut dyn FnMut(DriverCounter<'_>)) -> bool;
}

/// One pass over a file's records.
pub(crate) trait Records {
    /// Moves to the next record, or at first to the first. Returns false at the end. May sleep.
    fn advance(&mut self) -> bool;

    /// May be called more than once for a record.
    fn show(&self, out: &mut dyn fmt::Write) -> fmt::Result;
}

#[derive(Clone, Copy)]
pub(crate) enum File {
    Objects(Among),
    Stacks,
    Openers,
    Findings,
    Counters,
    Status,
    Run,
    History(Mask),
}

static TOP: [(&str, File); 9] = [
    ("objects", File::Objects(Among::Live)),
    ("holders", File::Objects(Among::Held)),
    ("graveyard", File::Objects(Among::Dead)),
    ("stacks", File::Stacks),
    ("openers", File::Openers),
    ("findings", File::Findings),
    ("counters", File::Counters),
    ("status", File::Status),
    ("run", File::Run),
];

static ALL_HISTORY: File = File::History(Mask::ALL);

#[expect(clippy::indexing_slicing, reason = "it is evaluated when compiling")]
static HISTORIES: [File; Category::COUNT] = {
    let mut files = [File::Status; Category::COUNT];
    let mut index = 0;
    while index < Category::COUNT {
        files[index] = File::History(Mask::of(&[Category::ALL[index]]));
        index += 1;
    }
    files
};

impl File {
    /// Every file, with its folder and its name.
    pub(crate) fn all() -> impl Iterator<Item = (Folder, &'static str, &'static Self)> {
        let top = TOP.iter().map(|(name, file)| (Folder::Top, *name, file));
        let histories = Category::ALL
            .into_iter()
            .zip(&HISTORIES)
            .filter(|(category, _)| !category.is(Trait::Receipt))
            .map(|(category, file)| (category.name(), file));
        let histories = histories.chain([("all", &ALL_HISTORY)]);
        top.chain(histories.map(|(name, file)| (Folder::History, name, file)))
    }

    /// The file at `path` within our directory.
    pub(crate) fn at(path: &[u8]) -> Option<Self> {
        let wanted = match path.strip_prefix(b"history/") {
            Some(name) => (Folder::History, name),
            None => (Folder::Top, path),
        };
        Self::all()
            .find(|it| (it.0, it.1.as_bytes()) == wanted)
            .map(|it| *it.2)
    }

    /// The file `run` tells of a run, and is empty without one.
    pub(crate) fn open<'a>(
        self,
        sources: &'a dyn Sources,
        run: Option<&Run<'_>>,
    ) -> Result<Pass<'a>> {
        let recorder = sources.recorder();
        Ok(Pass(match self {
            Self::Objects(among) => Any::Objects(objects::Objects::new(recorder, among)?),
            Self::Stacks => Any::Stacks(objects::Stacks::new(recorder)),
            Self::Openers => Any::Openers(openers::Openers::new(sources)?),
            Self::Findings => Any::Findings(findings::Findings::new(recorder)?),
            Self::Counters => Any::Counters(counters::Counters::new(sources)),
            Self::Status => Any::Status(status::Status::new(sources)?),
            Self::Run => Any::Run(run::Journal::new(recorder, run)),
            Self::History(mask) => Any::History(history::History::new(recorder, mask)?),
        }))
    }

    /// Writes the whole file. May sleep.
    pub(crate) fn write(self, sources: &dyn Sources, out: &mut dyn fmt::Write) -> Result {
        let mut pass = self.open(sources, None)?;
        while pass.records().advance() && pass.records().show(out).is_ok() {}
        Ok(())
    }
}

/// A pass over any of the files.
pub(crate) struct Pass<'a>(Any<'a>);

enum Any<'a> {
    Objects(objects::Objects<'a>),
    Stacks(objects::Stacks<'a>),
    Openers(openers::Openers<'a>),
    Findings(findings::Findings<'a>),
    Counters(counters::Counters<'a>),
    Status(status::Status<'a>),
    Run(run::Journal<'a>),
    History(history::History<'a>),
}

impl Pass<'_> {
    pub(crate) fn records(&mut self) -> &mut dyn Records {
        match &mut self.0 {
            Any::Objects(it) => it,
            Any::Stacks(it) => it,
            Any::Openers(it) => it,
            Any::Findings(it) => it,
            Any::Counters(it) => it,
            Any::Status(it) => it,
            Any::Run(it) => it,
            Any::History(it) => it,
        }
    }
}
