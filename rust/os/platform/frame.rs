// SPDX-License-Identifier: GPL-2.0

//! A frame of the running stack, and what the kernel's unwinder knows of its shape.

/// Where a caller goes on when its call returns. It is `struct rr_frame`.
///
/// # Invariants
///
/// It is used only during the event that it was made for, in which the task cannot be preempted.
/// `sp` is in the stack that this event runs on, or is zero if only `ip` is known.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Frame {
    pub(crate) ip: usize,
    sp: usize,
    pub(crate) fp: usize,
}

impl Frame {
    /// # Safety
    ///
    /// The caller keeps the type's invariants.
    #[inline(always)]
    pub(crate) unsafe fn new(ip: usize, sp: usize, fp: usize) -> Self {
        Self { ip, sp, fp }
    }

    #[inline(always)]
    pub(crate) fn sp(&self) -> usize {
        self.sp
    }
}

/// How to get from a frame to its caller's. The low 16 bits are the frame's size in bytes, or one of the
/// four kinds below. Above them are [`Self::place`] and [`Self::OURS`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Step(pub(crate) u32);

impl Step {
    /// What lies beyond is user space, or whatever an interrupt happened to hit.
    pub(crate) const LAST: Self = Self(1);
    /// The frame pointer leads to it.
    pub(crate) const LINKED: Self = Self(2);
    /// The address is a tracer's, in place of the true one.
    pub(crate) const TRACER: Self = Self(3);
    /// Only the unwinder can pass the frame.
    pub(crate) const UNKNOWN: Self = Self(4);

    pub(crate) const PLACE_SHIFT: u32 = 16;
    /// The place of a frame pointer that has been saved, we do not know where.
    pub(crate) const LOST: u8 = 0x7f;
    /// The frame is that of a thunk of ours, which no stack shows.
    pub(crate) const OURS: u32 = 1 << 23;

    #[inline(always)]
    pub(crate) fn kind(self) -> Self {
        Self(self.0 & 0xffff)
    }

    #[inline(always)]
    pub(crate) fn size(self) -> Option<usize> {
        Some(self.kind().0 as usize).filter(|size| *size > Self::UNKNOWN.0 as usize)
    }

    /// For a frame with a size: it has saved its caller's frame pointer so many words below its end. Zero
    /// says that it has left the register alone.
    ///
    /// For a linked frame: the address of its end is kept so many words below its frame pointer, which
    /// GCC does in some functions that align their stack. Zero says that it ends two words above.
    #[inline(always)]
    pub(crate) fn place(self) -> u8 {
        (self.0 >> Self::PLACE_SHIFT) as u8 & Self::LOST
    }

    #[inline(always)]
    pub(crate) fn is_ours(self) -> bool {
        self.0 & Self::OURS != 0
    }
}
