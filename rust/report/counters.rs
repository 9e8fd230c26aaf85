// SPDX-License-Identifier: GPL-2.0

//! The file `counters`.

use super::fields::{
    Escaped,
    Out,
    Text,
    With, //
};
use crate::{
    engine::{
        symbols::Name,
        traffic::METRICS,
        Category, //
    },
    observe::traffic::describe,
    sys::debugfs::Records, //
};
use core::fmt;

/// A record is one driver's group, or one account of the stock stack.
enum Place {
    Start,
    Group(usize),
    Account(u16),
}

pub(super) struct Counters {
    text: Text,
    place: Place,
}

impl Counters {
    pub(super) fn new(text: Text) -> Self {
        let place = Place::Start;
        Self { text, place }
    }

    fn group(&self, out: Out<'_>, index: usize) -> fmt::Result {
        let groups = self.text.state.groups.lock();
        let group = groups.get(index).ok_or(fmt::Error)?;
        for (name, value) in group.counters() {
            let (group, name) = (Escaped(group.name()), Escaped(name));
            writeln!(out, "driver group={group} name={name} value={value}")?;
        }
        Ok(())
    }

    fn account(&self, out: Out<'_>, number: u16) -> fmt::Result {
        let state = self.text.state;
        let account = state.recorder.accounts.get(number).ok_or(fmt::Error)?;
        let owner = match account.owner() {
            Name::NONE => Escaped(b"user"),
            module => self.text.name(module),
        };
        let dev = self.text.name(account.dev());
        let lead = With(|out| write!(out, "stack dev={dev} owner={owner} name="));

        for category in Category::ALL {
            let population = account.population(category).filter(|it| it.is_used());
            for (what, value) in population.iter().flat_map(|it| it.values()) {
                writeln!(out, "{lead}{}_{what} value={value}", category.name())?;
            }
        }
        let traffic = state.traffic.as_ref();
        let sums = (0..METRICS).filter_map(|it| Some((it, traffic?.sum(number, it)?)));
        for (metric, value) in sums.filter(|(_, value)| *value != 0) {
            match describe(metric) {
                Some((name, Some((key, kind)))) => {
                    writeln!(out, "{lead}{name} {key}={kind} value={value}")?
                }
                Some((name, None)) => writeln!(out, "{lead}{name} value={value}")?,
                None => {}
            }
        }
        Ok(())
    }
}

impl Records for Counters {
    fn advance(&mut self) -> bool {
        let state = self.text.state;
        self.place = match self.place {
            Place::Start => Place::Group(0),
            Place::Group(index) => Place::Group(index.saturating_add(1)),
            Place::Account(number) => Place::Account(number.saturating_add(1)),
        };
        match self.place {
            Place::Group(index) if state.groups.lock().get(index).is_some() => true,
            Place::Account(number) => state.recorder.accounts.get(number).is_some(),
            _ => {
                self.place = Place::Account(0);
                self.advance()
            }
        }
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        match self.place {
            Place::Start => Ok(()),
            Place::Group(index) => self.group(out, index),
            Place::Account(number) => self.account(out, number),
        }
    }
}
