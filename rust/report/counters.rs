// SPDX-License-Identifier: GPL-2.0

//! The file `counters`.

use super::{
    fields::Text,
    line::*,
    Records,
    Sources, //
};
use crate::{
    engine::{
        object::Owner,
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
        f.write_str(LineKind::Driver.name())?;
        fields!(f, Group = group, Name = name, Value = self.value);
        Ok(())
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

    fn process(&self, out: Out<'_>, pinned: &Pinned) -> fmt::Result {
        out.write_str(LineKind::Process.name())?;
        self.text.owner(out, &Owner::Process(pinned.process))?;
        fields!(
            out,
            Name = "pinned_bytes",
            Value = pinned.bytes,
            Unknown = pinned.unknown
        );
        writeln!(out)
    }

    fn account(&self, out: Out<'_>, number: u16) -> fmt::Result {
        let recorder = self.sources.recorder();
        let Some(account) = recorder.accounts.get(number) else {
            return Ok(());
        };
        let (dev, owner) = (account.dev(), account.owner());
        let mut line =
            |name: fmt::Arguments<'_>, detail: Option<(Field, &str)>, value: &dyn fmt::Display| {
                out.write_str(LineKind::Stack.name())?;
                match owner {
                    Name::NONE => fields!(out, Dev = self.text.name(dev), Owner = "user"),
                    _ => fields!(
                        out,
                        Dev = self.text.name(dev),
                        Owner = self.text.name(owner)
                    ),
                }
                fields!(out, Name = name);
                detail.map_or(Ok(()), |(key, word)| field(out, key, &word))?;
                fields!(out, Value = value);
                self.text.device_index(out, dev)?;
                writeln!(out)
            };

        for category in Category::ALL {
            let counts = account.counts(category).filter(|counts| counts.is_used());
            for (what, value) in counts.iter().flat_map(|counts| counts.values()) {
                line(format_args!("{}_{what}", category.name()), None, &value)?;
            }
        }
        let traffic = recorder.traffic.get();
        for metric in 0..metrics::COUNT {
            let sum = traffic.and_then(|traffic| traffic.sum(number, metric));
            if let (Some(value @ 1..), Some((name, detail))) = (sum, describe(metric)) {
                line(format_args!("{name}"), detail, &value)?;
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
