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
#[repr(transparent)]
pub(crate) struct Comm(pub(crate) [u8; 16]);

impl Comm {
    #[inline(always)]
    pub(crate) fn words(&self) -> [u64; 2] {
        let bits = u128::from_le_bytes(self.0);
        [bits as u64, (bits >> 64) as u64]
    }

    pub(crate) fn text(&self) -> &[u8] {
        self.0.split(|byte| *byte == 0).next().unwrap_or(&[])
    }
}

/// When, where and in which task. It is `struct rr_stamp`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Stamp {
    pub(crate) time: Ticks,
    pub(crate) task: Task,
    /// The id of the process that the task is a thread of.
    pub(crate) process: u32,
    pub(crate) comm: Comm,
    pub(crate) cpu: u32,
}
