// SPDX-License-Identifier: GPL-2.0

//! What is known of an object from its program's side: where that made it, and who cleaned it up.
//!
//! Documentation/ABI/testing/sysfs-module-rdma_reftrace has the format of the agent's reports.

use super::{
    object::{
        Handle,
        Object,
        Owner,
        Summary, //
    },
    Ledger, //
};
use crate::{
    engine::base::{
        kinds::Category,
        mask::Mask,
        symbols::{
            ProgramFrame,
            SiteId, //
        }, //
    },
    os::platform::{
        Os,
        Platform, //
    }, //
};
use core::{
    str::FromStr,
    sync::atomic::{
        AtomicU64,
        Ordering::Relaxed, //
    }, //
};

/// The most frames that a program's stack can have.
const FRAMES: usize = 48;

/// How many objects have been given their program's stack, and how many have not, by the reason.
#[derive(Default)]
pub(crate) struct AgentCounts {
    pub(crate) stacks: AtomicU64,
    /// The agent fell behind.
    pub(crate) lost: AtomicU64,
    /// It could not get past the RDMA libraries.
    pub(crate) unreadable: AtomicU64,
    pub(crate) no_room: AtomicU64,
}

/// The stack in a report, for as far as that has been read.
struct Stack<'a> {
    frames: [SiteId; FRAMES],
    len: usize,
    last: ProgramFrame<'a>,
    lead: Option<SiteId>,
    /// There was no room for one of its frames.
    is_lost: bool,
}

fn number<T: FromStr>(text: &[u8]) -> Option<T> {
    core::str::from_utf8(text).ok()?.trim_ascii().parse().ok()
}

fn handle(text: &[u8]) -> Option<Handle> {
    let mut parts = text.splitn(2, |it| *it == b':');
    Some(Handle {
        index: number(parts.next()?)?,
        serial: number(parts.next()?)?,
    })
}

impl Ledger {
    fn read_frame<'a>(
        &self,
        stack: &mut Stack<'a>,
        mut fields: impl Iterator<Item = &'a [u8]>,
    ) -> Option<SiteId> {
        let (path, build_id) = match (fields.next()?, fields.next()?) {
            (b"", _) => (stack.last.path, stack.last.build_id),
            other => other,
        };
        stack.last = ProgramFrame {
            path: path.starts_with(b"/").then_some(path)?,
            build_id,
            function: fields.next()?,
            file: fields.next()?,
            place: number(fields.next()?)?,
            size: number(fields.next()?)?,
        };
        let place = stack.frames.get_mut(stack.len)?;
        *place = self
            .symbols
            .add_program_frame(&stack.last)
            .unwrap_or_default();
        stack.is_lost |= *place == SiteId::NONE;
        stack.len = stack.len.saturating_add(1);
        Some(*place)
    }

    /// An object that has gone meanwhile needs no stack.
    fn give_stack(&self, handle: Handle, program: Option<SiteId>) {
        let object = self.index.lock(handle).map(|it| it.1);
        let is_waiting =
            |it: &Object| matches!(it.owner(), Owner::Process(_)) && it.program == SiteId::NONE;
        if let Some(mut object) = object.filter(|it| is_waiting(it)) {
            object.program = program.unwrap_or_default();
            let count = program.map_or(&self.agent.no_room, |_| &self.agent.stacks);
            count.fetch_add(1, Relaxed);
        }
    }

    /// Returns `None` if the line makes no sense.
    fn read_line<'a>(&self, stack: &mut Stack<'a>, line: &'a [u8]) -> Option<()> {
        let mut fields = line.split(|it| *it == b'\t');
        match fields.next()? {
            b"" => {}
            b"at" => drop(self.read_frame(stack, fields)?),
            b"lead" => stack.lead = Some(self.read_frame(stack, fields)?),
            b"for" => {
                let (lead, frames) = (stack.lead?, stack.frames.get(..stack.len)?);
                let program =
                    (!stack.is_lost).then(|| self.symbols.add_program_stack(lead, frames));
                for field in fields {
                    self.give_stack(handle(field)?, program.flatten());
                }
            }
            b"missed" => {
                let (lost, unreadable) = (number(fields.next()?)?, number(fields.next()?)?);
                self.agent.lost.fetch_add(lost, Relaxed);
                self.agent.unreadable.fetch_add(unreadable, Relaxed);
            }
            _ => return None,
        }
        Some(())
    }

    /// Takes one report of the agent's. An error is the number of the line that it stopped at.
    ///
    /// To a collection of symbols this has to count as one event.
    pub(crate) fn read_report(&self, text: &[u8]) -> Result<(), u32> {
        let mut stack = Stack {
            frames: [SiteId::NONE; FRAMES],
            len: 0,
            last: ProgramFrame::default(),
            lead: None,
            is_lost: false,
        };
        let mut lines = (1..=u32::MAX).zip(text.split(|it| *it == b'\n'));
        lines.try_for_each(|(number, line)| self.read_line(&mut stack, line).ok_or(number))
    }

    /// Gives a copy of an object the program's stack that has come since it was made.
    pub(crate) fn update_program(&self, copy: &mut Summary) {
        if copy.program == SiteId::NONE && copy.owner.process().is_some() {
            let (index, serial) = (copy.index, copy.identity.serial);
            let object = self.index.lock(Handle { index, serial });
            copy.program = object.map_or(SiteId::NONE, |it| it.1.program);
        }
    }

    /// Says that the kernel has destroyed a process's object, unless that still lives.
    pub(crate) fn set_reclaimed(&self, handle: Handle, tell_sink: bool) {
        let Some((_, mut object)) = self.index.lock(handle) else {
            return;
        };
        if !object.is_live() && matches!(object.owner(), Owner::Process(_)) {
            object.set(Object::RECLAIMED, true);
            if tell_sink {
                self.sink
                    .reclaimed(&self.symbols, &self.summary(handle.index, &object));
            }
        }
    }

    /// The key, category and serial of each live object in `mask` that a process owns. May sleep.
    pub(crate) fn of_processes(
        &self,
        mask: Mask,
    ) -> impl Iterator<Item = (usize, Category, u64)> + '_ {
        let high = self.graph.lock().slots.high();
        (1..=high).filter_map(move |index| {
            Os::relax();
            let slot = self.index.slots.get(index)?;
            let object = slot.object.lock();
            let is_wanted = object.is_live() && mask.has(object.category);
            let is_wanted = is_wanted && matches!(object.owner(), Owner::Process(_));
            is_wanted.then(|| (slot.key(), object.category, object.label.serial))
        })
    }
}
