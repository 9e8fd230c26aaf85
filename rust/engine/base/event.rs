// SPDX-License-Identifier: GPL-2.0

//! One event, and the eight words in which a ring keeps it.

use super::{
    level::Level,
    named::named_enum,
    shares::Tenant,
    symbols::{
        Name,
        SiteId,
        SITE_BITS, //
    }, //
};
use crate::os::platform::{
    Comm,
    Stamp,
    Task,
    Ticks, //
};

/// A count that could not be read.
pub(crate) const UNKNOWN: i32 = i32::MIN;

/// Longer messages are cut.
pub(crate) const MESSAGE_MAX: usize = 192;

/// Serials wrap at this many bits. A million births a second take twelve days to get there.
pub(crate) const SERIAL_BITS: u32 = 40;

/// A ring keeps a [`Task`] in the rest of the serial's word.
const TASK_BITS: u32 = u64::BITS - SERIAL_BITS;

/// The bits of a slot's title that tell tenants apart.
pub(crate) const TENANT_TAG: u64 = 0xff << 56;

named_enum! {
    /// What happened.
    Op {
        Create = "create",
        Found = "found",
        Destroy = "destroy",
        Busy = "busy",
        Get = "get",
        Put = "put",
        Wait = "wait",
        Message = "message",
        Fail = "fail",
        State = "state",
        Event = "event",
    }
}

/// The value of a `fail`, `state` or `event`. What its parts mean is the RDMA stack's business.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Notice {
    pub(crate) kind: u8,
    /// An error, a status or a port. It keeps 24 bits.
    pub(crate) number: i32,
}

impl Notice {
    /// Its low byte is not zero.
    pub(crate) fn pack(self) -> i32 {
        self.number << 8 | i32::from(self.kind.saturating_add(1))
    }

    pub(crate) fn unpack(value: i32) -> Option<Self> {
        Some(Self {
            kind: (value as u8).checked_sub(1)?,
            number: value >> 8,
        })
    }
}

/// A site and the count before its event, in one register.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct SiteCount(u64);

impl SiteCount {
    #[inline(always)]
    pub(crate) fn new(site: SiteId, value: i32) -> Self {
        Self(u64::from(value as u32) << 32 | u64::from(site.0))
    }

    #[inline(always)]
    pub(crate) fn site(self) -> SiteId {
        SiteId(self.0 as u32)
    }

    #[inline(always)]
    pub(crate) fn value(self) -> i32 {
        (self.0 >> 32) as i32
    }

    /// The site and the [`Op`] in one word, which folding compares.
    #[inline(always)]
    pub(crate) fn action(self, op: Op) -> u32 {
        self.site().0 | (op as u32) << SITE_BITS
    }
}

/// What history shows of an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Label {
    /// Zero for no object.
    pub(crate) serial: u64,
    /// Its [`TENANT_TAG`] above its name above its id, as a slot keeps them.
    title: u64,
}

impl Label {
    pub(crate) fn new(serial: u64, id: Option<u32>, name: Name) -> Self {
        // Zero is none.
        let id = id.map_or(0, |id| id.wrapping_add(1));
        let title = u64::from(name.0) << 32 | u64::from(id);
        Self { serial, title }
    }

    /// Marks it as a tenant's, so that other tenants' events leave its last lines in history.
    pub(crate) fn set_tenant(&mut self, tenant: Tenant) {
        let tag = u64::from(tenant.queue()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.title = self.title & !TENANT_TAG | tag & TENANT_TAG;
    }

    /// Takes the serial, the id and the name of `other`, and keeps its own tenant.
    pub(crate) fn rename(&mut self, other: Self) {
        (self.serial, self.title) = (other.serial, self.title & TENANT_TAG | other.title);
    }

    pub(crate) fn id(&self) -> Option<u32> {
        (self.title as u32).checked_sub(1)
    }

    /// Its own name for a netdev or a driver's object, and otherwise its device's.
    pub(crate) fn name(&self) -> Name {
        Name(((self.title & !TENANT_TAG) >> 32) as u32)
    }

    #[inline(always)]
    pub(crate) fn title(&self) -> u64 {
        self.title
    }

    /// The word that folding compares besides the action.
    #[inline(always)]
    pub(crate) fn who(&self, task: Task) -> u64 {
        self.serial << TASK_BITS | u64::from(task.0)
    }
}

/// An event as it is written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub(crate) stamp: Stamp,
    pub(crate) op: Op,
    pub(crate) site: SiteId,
    pub(crate) label: Label,
    /// The count before a get or a put. Otherwise a [`MessageInfo`], a [`Notice`] or an MR's key.
    pub(crate) value: i32,
}

impl Record {
    /// How many slots of text come before its own.
    pub(crate) fn pieces(&self) -> usize {
        match self.op {
            Op::Message => usize::from(MessageInfo::unpack(self.value).len).div_ceil(TEXT_BYTES),
            _ => 0,
        }
    }
}

/// The level and the length of a message.
#[derive(Clone, Copy)]
pub(crate) struct MessageInfo {
    pub(crate) level: Level,
    pub(crate) len: u8,
    pub(crate) cut: bool,
}

impl MessageInfo {
    pub(crate) fn pack(self) -> i32 {
        i32::from_le_bytes([self.level as u8, self.len, self.cut.into(), 0])
    }

    pub(crate) fn unpack(value: i32) -> Self {
        let [level, len, cut, _] = value.to_le_bytes();
        Self {
            level: Level::from_number(level.into()).unwrap_or(Level::Error),
            len,
            cut: cut != 0,
        }
    }
}

/// The contents of a ring's slot.
///
/// It has no repeat count: that is the next slot's `seq` less its own.
#[derive(Clone, Copy, Default)]
pub(crate) struct Words {
    /// How many events the ring had taken before this one.
    pub(crate) seq: u64,
    pub(crate) process: u32,
    /// The value, the flags below, the [`Op`] and the site.
    pub(crate) what: u64,
    /// For an event: time, time of its last repeat, serial and task, id and name, and comm.
    /// Under [`TEXT`]: a piece of the message whose own slot follows.
    pub(crate) body: [u64; 6],
}

/// On a put: it and the get before it stand for a run of pairs.
pub(crate) const PAIRED: u64 = 1 << 31;
pub(crate) const TEXT: u64 = 1 << 30;
pub(crate) const TEXT_BYTES: usize = 48;

impl Words {
    pub(crate) fn until(&self) -> Ticks {
        self.body[1]
    }

    /// `None` for a piece of text.
    pub(crate) fn decode(&self, cpu: u32) -> Option<Record> {
        let [time, _, who, title, comm_low, comm_high] = self.body;
        Some(Record {
            stamp: Stamp {
                time,
                cpu,
                process: self.process,
                task: Task(who as u32 & ((1 << TASK_BITS) - 1)),
                comm: Comm((u128::from(comm_high) << 64 | u128::from(comm_low)).to_le_bytes()),
            },
            op: Op::from_number(((self.what & !PAIRED) as u32 >> SITE_BITS) as usize)?,
            site: SiteId(self.what as u32 & ((1 << SITE_BITS) - 1)),
            label: Label {
                serial: who >> TASK_BITS,
                title,
            },
            value: (self.what >> 32) as i32,
        })
    }
}
