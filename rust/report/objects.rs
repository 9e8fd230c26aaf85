// SPDX-License-Identifier: GPL-2.0

//! The files that show the ledger: `objects`, `holders`, `graveyard` and `stacks`.

use super::{
    fields::Text,
    line::*,
    Records, //
};
use crate::{
    engine::{
        blame::Claim,
        inspect::{
            Among,
            Inspector, //
        },
        symbols::StackId,
        Recorder, //
    },
    os::error::Result, //
};
use core::fmt;

/// How much of a dead object's story is told.
const LAST_EVENTS: usize = 12;

pub(super) struct Objects<'a> {
    text: Text<'a>,
    recorder: &'a Recorder,
    among: Among,
    inspector: Inspector,
    claim: Option<Claim>,
}

impl<'a> Objects<'a> {
    pub(super) fn new(recorder: &'a Recorder, among: Among) -> Result<Self> {
        Ok(Self {
            text: Text::now(&recorder.symbols),
            recorder,
            among,
            inspector: Inspector::new(among)?,
            claim: None,
        })
    }
}

impl Records for Objects<'_> {
    fn advance(&mut self) -> bool {
        loop {
            if self.among == Among::Held {
                self.claim = self.inspector.next_claim();
            }
            if self.claim.is_some() {
                return true;
            }
            let found = self.inspector.advance(self.recorder);
            self.text = Text::now(self.text.symbols);
            if !found || self.among != Among::Held {
                return found;
            }
        }
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        let (text, object) = (&self.text, &self.inspector.summary);
        if let Some(claim) = &self.claim {
            let identity = &object.identity;
            out.write_str(identity.category.name())?;
            fields!(out, Serial = identity.serial);
            return text.claim(out, claim);
        }

        text.object(out, object)?;
        text.balance(out, object)?;
        list(out, Field::Parents, self.inspector.parents())?;
        text.stack(out, object.stack)?;
        text.end_at(out, object.site)?;
        for event in self.inspector.worksheet.events().take(LAST_EVENTS) {
            text.last_event(out, &event)?;
        }
        Ok(())
    }
}

pub(super) struct Stacks<'a> {
    text: Text<'a>,
    stack: StackId,
}

impl<'a> Stacks<'a> {
    pub(super) fn new(recorder: &'a Recorder) -> Self {
        let (text, stack) = (Text::now(&recorder.symbols), StackId::NONE);
        Self { text, stack }
    }
}

impl Records for Stacks<'_> {
    fn advance(&mut self) -> bool {
        let next = self.text.symbols.stack_after(self.stack);
        next.map(|next| self.stack = next).is_some()
    }

    fn show(&self, out: Out<'_>) -> fmt::Result {
        whole_line!(out, Stack, Id = self.stack.0);
        self.text.frames(out, " ", self.stack)
    }
}
