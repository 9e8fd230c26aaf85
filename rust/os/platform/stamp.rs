// SPDX-License-Identifier: GPL-2.0

//! When something happened, and who was running.

/// Time in the platform's own units, which never go backwards from one CPU to another.
pub(crate) type Ticks = u64;

/// The id of a thread, with the kind of interrupt that it was running under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Task(pub(crate) u32);

impl Task {
    pub(crate) const PID_BITS: u32 = 22;

    pub(crate) fn pid(self) -> u32 {
        self.0 & ((1 << Self::PID_BITS) - 1)
    }

    pub(crate) fn interrupt(self) -> Option<&'static str> {
        match self.0 >> Self::PID_BITS {
            0 => None,
            1 => Some("softirq"),
            _ => Some("hardirq"),
        }
    }
}

/// A task's name, padded with NULs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Comm(pub(crate) [u8; 16]);

impl Comm {
    pub(crate) fn text(&self) -> &[u8] {
        self.0.split(|byte| *byte == 0).next().unwrap_or(&[])
    }
}

/// When, where and in which task.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stamp {
    pub(crate) time: Ticks,
    pub(crate) cpu: u32,
    pub(crate) task: Task,
    /// The id of the process that the task is a thread of.
    pub(crate) process: u32,
    pub(crate) comm: Comm,
}

/// A [`Stamp`] that fits in registers. The name is fetched only if the event needs a new slot in a ring.
#[derive(Clone, Copy)]
pub(crate) struct PackedStamp<C> {
    pub(crate) time: Ticks,
    /// The id of the process in the high half, and the [`Task`] in the low.
    pub(crate) actor: u64,
    pub(crate) cpu: u32,
    pub(crate) comm: C,
}

impl<C> PackedStamp<C> {
    #[inline(always)]
    pub(crate) fn task(&self) -> Task {
        Task(self.actor as u32)
    }

    #[inline(always)]
    pub(crate) fn process(&self) -> u32 {
        (self.actor >> 32) as u32
    }
}

impl PackedStamp<()> {
    #[inline(always)]
    pub(crate) fn of(stamp: &Stamp) -> PackedStamp<impl Fn() -> Comm + Copy> {
        let comm = stamp.comm;
        PackedStamp {
            time: stamp.time,
            actor: u64::from(stamp.process) << 32 | u64::from(stamp.task.0),
            cpu: stamp.cpu,
            comm: move || comm,
        }
    }
}
