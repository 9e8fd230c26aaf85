// SPDX-License-Identifier: GPL-2.0

//! The file `openers`: the processes that have each context and CM id open now.
//!
//! A descriptor can be inherited or passed on without any RDMA code running. So it is looked for
//! among those of all processes, when somebody asks.

use super::{
    fields::Text,
    line::*,
    Records,
    Sources, //
};
use crate::{
    engine::{
        object::Process,
        text::Escaped,
        Category,
        Mask, //
    },
    os::{
        error::Result,
        platform::{
            Array,
            Os,
            Platform, //
        },
        task, //
    },
    rdma::open_files, //
};
use core::fmt;

/// So many objects can be born between counting them and listing them.
const NEWCOMERS: usize = 256;

/// The end of a chain.
const END: usize = usize::MAX;

struct Object {
    file: usize,
    category: Category,
    serial: u64,
    /// The next one in its bucket.
    next: usize,
    /// The next one that the present process has open.
    next_open: usize,
    /// The last process that was seen to have it open, or zero.
    opener: u32,
}

pub(super) struct Openers<'a> {
    text: Text<'a>,
    sources: &'a dyn Sources,
    objects: Array<Option<Object>>,
    /// The first object of each chain, by the hash of its file.
    buckets: Array<usize>,
    pids: Array<u32>,
    /// How many of `pids` have been looked at.
    done: usize,
    /// A mapping keeps a file open too. A second round looks at those, for what no descriptor holds.
    mapped: bool,
    process: Process,
    /// The object of the present line.
    line: usize,
}

fn bucket(buckets: &mut [usize], file: usize) -> Option<&mut usize> {
    let hash = file.wrapping_mul(0x61c8_8646_80b5_83eb) >> 32;
    buckets.get_mut(hash.checked_rem(buckets.len())?)
}

impl<'a> Openers<'a> {
    pub(super) fn new(sources: &'a dyn Sources) -> Result<Self> {
        let recorder = sources.recorder();
        let mask =
            Mask::of(&[Category::Context, Category::Cm]).within(recorder.coverage.shown.get());
        let len = recorder
            .of_processes(mask)
            .count()
            .saturating_add(NEWCOMERS);
        let (mut objects, mut buckets) = (Array::new(len, || None)?, Array::new(len, || END)?);
        let places = objects.iter_mut().enumerate();
        for ((index, place), (key, category, serial)) in places.zip(recorder.of_processes(mask)) {
            let file = match category {
                Category::Cm => open_files::of_cm_id(key),
                _ => open_files::of_context(key),
            };
            *place = file.filter(|it| *it != 0).and_then(|file| {
                Some(Object {
                    file,
                    category,
                    serial,
                    next: core::mem::replace(bucket(&mut buckets, file)?, index),
                    next_open: END,
                    opener: 0,
                })
            });
        }
        Ok(Self {
            text: Text::now(&recorder.symbols),
            sources,
            objects,
            buckets,
            pids: task::process_ids()?,
            done: 0,
            mapped: false,
            process: Process::default(),
            line: END,
        })
    }

    fn next_pid(&mut self) -> Option<u32> {
        if self.pids.get(self.done).is_none_or(|it| *it == 0) {
            let has_orphan = self.objects.iter().flatten().any(|it| it.opener == 0);
            if self.mapped || !has_orphan {
                return None;
            }
            (self.done, self.mapped) = (0, true);
        }
        let pid = *self.pids.get(self.done)?;
        self.done = self.done.saturating_add(1);
        Some(pid)
    }

    /// Chains the objects that a process has open, from `line` on.
    fn search(&mut self, pid: u32) {
        let mapped = self.mapped;
        open_files::for_each(pid, mapped, |file| {
            let mut index = bucket(&mut self.buckets, file).map_or(END, |it| *it);
            while let Some(Some(it)) = self.objects.get_mut(index) {
                let is_news = if mapped {
                    it.opener == 0
                } else {
                    it.opener != pid
                };
                if it.file == file && is_news {
                    (it.opener, it.next_open) = (pid, core::mem::replace(&mut self.line, index));
                }
                index = it.next;
            }
        });
        if self.line != END {
            match self.sources.process(pid) {
                Some(process) => self.process = process,
                None => self.line = END,
            }
        }
    }

    fn object(&self) -> Option<&Object> {
        self.objects.get(self.line)?.as_ref()
    }
}

impl Records for Openers<'_> {
    fn advance(&mut self) -> bool {
        self.line = self.object().map_or(END, |it| it.next_open);
        while self.line == END {
            let Some(pid) = self.next_pid() else {
                return false;
            };
            Os::relax();
            self.search(pid);
        }
        true
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        let (object, task) = (
            self.object().ok_or(fmt::Error)?,
            Escaped(self.process.comm.text()),
        );
        out.write_str(object.category.name())?;
        fields!(out, Serial = object.serial, Task = task);
        self.text.process(out, &self.process)?;
        fields!(out, By = if self.mapped { "mapping" } else { "descriptor" });
        writeln!(out)
    }
}
