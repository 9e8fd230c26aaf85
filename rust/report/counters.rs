// SPDX-License-Identifier: GPL-2.0

//! The file `counters`.

use super::{
    fields::{
        Out,
        Text,
        With, //
    },
    Records,
    Sources, //
};
use crate::{
    engine::{
        symbols::Name,
        text::Escaped,
        Category,
        Pinned, //
    },
    rdma::metrics::{
        self,
        describe, //
    }, //
};
use core::fmt;

/// One of a driver's counters. It shows as its line.
pub(crate) struct DriverCounter<'a> {
    pub(crate) group: &'a [u8],
    pub(crate) name: &'a [u8],
    pub(crate) value: u64,
}

impl fmt::Display for DriverCounter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (group, name) = (Escaped(self.group), Escaped(self.name));
        write!(f, "driver group={group} name={name} value={}", self.value)
    }
}

/// A record is one driver's group, one account of the stock stack, or what one process pins.
enum Place {
    Start,
    Group(usize),
    Account(u16),
    Process(u32),
}

pub(super) struct Counters<'a> {
    text: Text<'a>,
    sources: &'a dyn Sources,
    place: Place,
    pinned: Option<Pinned>,
}

impl<'a> Counters<'a> {
    pub(super) fn new(sources: &'a dyn Sources) -> Self {
        let (text, place) = (Text::now(&sources.recorder().symbols), Place::Start);
        Self {
            text,
            sources,
            place,
            pinned: None,
        }
    }

    fn group(&self, out: Out<'_>, index: usize) -> fmt::Result {
        let mut result = Ok(());
        self.sources.driver_counters(index, &mut |counter| {
            result = result.and_then(|()| writeln!(out, "{counter}"))
        });
        result
    }

    fn process(&self, out: Out<'_>, it: &Pinned) -> fmt::Result {
        write!(out, "process owner={}", Escaped(it.process.comm.text()))?;
        self.text.process(out, &it.process)?;
        writeln!(
            out,
            " name=pinned_bytes value={} unknown={}",
            it.bytes, it.unknown
        )
    }

    fn account(&self, out: Out<'_>, number: u16) -> fmt::Result {
        let recorder = self.sources.recorder();
        let Some(account) = recorder.accounts.get(number) else {
            return Ok(());
        };
        let (dev, owner) = (account.dev(), account.owner());
        let lead = With(|out| match owner {
            Name::NONE => write!(out, "stack dev={} owner=user name=", self.text.name(dev)),
            _ => write!(
                out,
                "stack dev={} owner={} name=",
                self.text.name(dev),
                self.text.name(owner)
            ),
        });
        let end = With(|out| self.text.device_index(out, dev));

        for category in Category::ALL {
            let counts = account.counts(category).filter(|it| it.is_used());
            for (what, value) in counts.iter().flat_map(|it| it.values()) {
                writeln!(out, "{lead}{}_{what} value={value}{end}", category.name())?;
            }
        }
        let traffic = recorder.traffic.get();
        let sums = (0..metrics::COUNT).filter_map(|it| Some((it, traffic?.sum(number, it)?)));
        for (metric, value) in sums.filter(|(_, value)| *value != 0) {
            match describe(metric) {
                Some((name, Some((key, kind)))) => {
                    writeln!(out, "{lead}{name} {key}={kind} value={value}{end}")?
                }
                Some((name, None)) => writeln!(out, "{lead}{name} value={value}{end}")?,
                None => {}
            }
        }
        Ok(())
    }
}

impl Records for Counters<'_> {
    fn advance(&mut self) -> bool {
        let recorder = self.sources.recorder();
        let account_after = |number| {
            let next = recorder.accounts.after(number).next();
            next.map(|(number, _)| Place::Account(number))
        };
        let group = |index| match self.sources.driver_counters(index, &mut |_| {}) {
            true => Some(Place::Group(index)),
            false => account_after(0),
        };
        let next = match self.place {
            Place::Start => group(0),
            Place::Group(index) => group(index.saturating_add(1)),
            Place::Account(number) => account_after(number),
            Place::Process(_) => None,
        };
        let next = next.or_else(|| {
            let (index, pinned) = recorder.pinned_after(match self.place {
                Place::Process(index) => index,
                _ => 0,
            })?;
            self.pinned = Some(pinned);
            Some(Place::Process(index))
        });
        next.map(|next| self.place = next).is_some()
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        match self.place {
            Place::Start => Ok(()),
            Place::Group(index) => self.group(out, index),
            Place::Account(number) => self.account(out, number),
            Place::Process(_) => self.pinned.iter().try_for_each(|it| self.process(out, it)),
        }
    }
}
