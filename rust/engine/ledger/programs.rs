// SPDX-License-Identifier: GPL-2.0

//! What is known of an object from its program's side: where that made it, and who cleaned it up.
//!
//! Documentation/ABI/testing/sysfs-module-rdma_reftrace has the format of the agent's reports.

use super::{
    object::{
        Handle,
        Object,
        Owner, //
    },
    summary::Summary,
    Ledger, //
};
use crate::{
    engine::base::{
        kinds::Category,
        mask::Mask,
        shares::{
            Shares,
            Tenant, //
        },
        symbols::{
            ProgramFrame,
            SiteId, //
        }, //
    },
    os::platform::NoMemory, //
};
use core::{
    str::FromStr,
    sync::atomic::{
        AtomicU32,
        AtomicU64,
        Ordering::Relaxed, //
    }, //
};

/// The most frames that a program's stack can have.
const FRAMES: usize = 48;

/// A tenant is in a burst once it has made this many objects in the last second or so, unless others
/// have made seven times as many.
const BURST: u32 = 64;

/// How many objects have been given their program's stack, and how many have not, by the reason.
pub(crate) struct AgentCounts {
    /// The births that the agent has been told of.
    pub(crate) births: AtomicU64,
    /// The recent ones, by tenant and in all.
    recent: Shares,
    all_recent: AtomicU32,
    pub(crate) stacks: AtomicU64,
    /// The agent fell behind.
    pub(crate) lost: AtomicU64,
    /// It could not get past the RDMA libraries.
    pub(crate) unreadable: AtomicU64,
    pub(crate) no_room: AtomicU64,
}

impl AgentCounts {
    pub(super) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            births: AtomicU64::new(0),
            recent: Shares::new()?,
            all_recent: AtomicU32::new(0),
            stacks: AtomicU64::new(0),
            lost: AtomicU64::new(0),
            unreadable: AtomicU64::new(0),
            no_room: AtomicU64::new(0),
        })
    }

    /// Notes a birth, and returns whether its tenant is in a burst. The agent has a second ring for
    /// those births, so that a flood of them overflows no ring that quiet tenants depend on.
    pub(crate) fn note_birth(&self, tenant: Tenant) -> bool {
        self.recent.add(tenant, 1);
        let all = self.all_recent.fetch_add(1, Relaxed);
        self.recent.usage(tenant).total() > BURST.max(all / 8)
    }

    pub(super) fn bytes(&self) -> usize {
        self.recent.bytes()
    }

    /// Lets the recent births count for half as much.
    pub(crate) fn fade(&self) {
        if let all @ 1.. = self.all_recent.load(Relaxed) {
            self.all_recent.store(all / 2, Relaxed);
            self.recent.fade();
        }
    }
}

/// The stack in a report, for as far as that has been read.
struct Stack<'a> {
    /// Whose share its names take.
    tenant: Tenant,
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
            .add_program_frame(stack.tenant, &stack.last)
            .unwrap_or_default();
        stack.is_lost |= *place == SiteId::NONE;
        stack.len = stack.len.saturating_add(1);
        Some(*place)
    }

    fn give_stack(&self, handle: Handle, program: Option<SiteId>) {
        // An object that has gone needs no stack, and counts so that every birth is accounted for.
        if let Some((slot, mut object)) = self.index.lock(handle) {
            let tenant = self.tenant(&object);
            let Some(tenant) = tenant.filter(|_| object.program == SiteId::NONE) else {
                return;
            };
            object.program = program.unwrap_or_default();
            // The stack is in its tenant's share of the symbols, until a collection after its death.
            if object.is_young() {
                drop(object);
                self.lock_and_settle(slot);
            } else if !object.is_live() {
                self.symbols.process_has_gone(tenant);
            }
        }
        let count = program.map_or(&self.agent.no_room, |_| &self.agent.stacks);
        count.fetch_add(1, Relaxed);
    }

    /// Returns `None` if the line makes no sense.
    fn read_line<'a>(&self, stack: &mut Stack<'a>, line: &'a [u8]) -> Option<()> {
        let mut fields = line.split(|it| *it == b'\t');
        match fields.next()? {
            b"" => {}
            b"tenant" => stack.tenant = Tenant::from_bits(number(fields.next()?)?),
            b"at" => drop(self.read_frame(stack, fields)?),
            b"lead" => stack.lead = Some(self.read_frame(stack, fields)?),
            b"for" => {
                let (lead, frames) = (stack.lead?, stack.frames.get(..stack.len)?);
                let program = (!stack.is_lost)
                    .then(|| self.symbols.add_program_stack(stack.tenant, lead, frames));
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
            tenant: Tenant::default(),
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

    /// Says that the kernel is about to destroy a process's object for it, or has failed to.
    pub(crate) fn set_reclaiming(&self, handle: Handle, is_reclaiming: bool) {
        if let Some((_, mut object)) = self.index.lock(handle) {
            if object.is_live() && matches!(object.owner(), Owner::Process(_)) {
                object.set(Object::RECLAIMED, is_reclaiming);
            }
        }
    }

    /// The key, category and serial of each live object in `mask` that a process owns. May sleep.
    pub(crate) fn of_processes(
        &self,
        mask: Mask,
    ) -> impl Iterator<Item = (usize, Category, u64)> + '_ {
        self.slots().filter_map(move |(_, slot)| {
            let object = slot.object.lock();
            let is_wanted = object.is_live() && mask.has(object.category);
            let is_wanted = is_wanted && matches!(object.owner(), Owner::Process(_));
            is_wanted.then(|| (slot.key(), object.category, object.label.serial))
        })
    }
}
