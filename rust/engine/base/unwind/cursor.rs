// SPDX-License-Identifier: GPL-2.0

//! Reads return addresses from the running stack, and never reads outside it.

use crate::os::platform::{
    Frame,
    Os,
    Platform, //
};
use core::marker::PhantomData;

pub(super) const WORD: usize = size_of::<usize>();

/// Where the frame pointer of a frame can be read.
///
/// # Invariants
///
/// It is [`Self::REGISTER`], or a multiple of [`WORD`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Link(u16);

impl Link {
    /// The cursor has it: no frame has saved the register since the start, or since the cursor read it.
    pub(super) const REGISTER: Self = Self(u16::MAX);

    /// A frame has saved it at this offset from the cursor.
    pub(super) fn at(offset: usize) -> Option<Self> {
        let offset = u16::try_from(offset).ok()?;
        (usize::from(offset) % WORD == 0).then_some(Self(offset))
    }
}

/// How a [`Cursor`] finds the next return address.
///
/// # Invariants
///
/// Unless one of its two top bits is set, it is a multiple of [`WORD`]. The low half of a linked move is a
/// [`Link`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Move(pub(super) u32);

impl Move {
    /// There is no next address.
    pub(super) const END: Self = Self(u32::MAX);

    const LINKED: u32 = 1 << 31;
    const TRACED: u32 = 1 << 30;

    /// Reads the address at this offset from the cursor.
    pub(super) fn read(offset: usize) -> Option<Self> {
        // INVARIANT: `Link::at` accepts only multiples of `WORD`.
        Link::at(offset).map(|aligned| Self(aligned.0.into()))
    }

    /// Moves the cursor to the end of a frame, by the frame pointer. See `Step::place`.
    pub(super) fn linked(link: Link, place: u8) -> Self {
        Self(Self::LINKED | u32::from(place) << 16 | u32::from(link.0))
    }

    /// Asks the kernel what a tracer has replaced with the address that was read last. That address
    /// lies just below the offset `top`.
    pub(super) fn traced(top: usize) -> Option<Self> {
        Self::read(top).map(|read| Self(Self::TRACED | read.0))
    }
}

/// A place in the running stack, from which offsets are counted. Only a linked move changes it.
///
/// # Invariants
///
/// `room` is a multiple of [`WORD`], and so many bytes from `base` on are in the running stack.
pub(super) struct Cursor<'a> {
    base: usize,
    room: usize,
    /// Whether `room` reaches to the end of the stack.
    is_whole: bool,
    /// The return address that was found last.
    address: usize,
    /// See [`Link::REGISTER`].
    fp: usize,
    _event: PhantomData<&'a Frame>,
}

impl<'a> Cursor<'a> {
    /// A cursor that makes no call, and gives up where it would have to. It sees only as far as the
    /// next page boundary, which is enough for most call paths.
    #[inline(always)]
    pub(super) fn near(first: &'a Frame) -> Self {
        // INVARIANT: By the invariant of `Frame`, `sp` is in the running stack, which does not end
        // before the next multiple of `STACK_UNIT`. Or else it is zero, which leaves no room.
        let room = first.sp().wrapping_neg() & Os::STACK_UNIT.wrapping_sub(WORD);
        Self::new(first, room, false)
    }

    /// `None` if this stack cannot be walked.
    #[inline(always)]
    pub(super) fn whole(first: &'a Frame) -> Option<Self> {
        // INVARIANT: `Platform` promises that all up to that end can be read.
        let room = Os::stack_end(first.sp()).saturating_sub(first.sp()) & !(WORD - 1);
        (room != 0).then(|| Self::new(first, room, true))
    }

    #[inline(always)]
    fn new(first: &'a Frame, room: usize, is_whole: bool) -> Self {
        Self {
            base: first.sp(),
            room,
            is_whole,
            address: first.ip,
            fp: first.fp,
            _event: PhantomData,
        }
    }

    #[inline(always)]
    pub(super) fn address_at(&self, offset: usize) -> usize {
        self.base.wrapping_add(offset)
    }

    /// # Safety
    ///
    /// `offset` is a multiple of [`WORD`], or else at least `room`.
    #[inline(always)]
    unsafe fn word(&self, offset: usize) -> Option<usize> {
        let word = self.address_at(offset) as *const usize;
        // SAFETY: The whole word is within `room`, so by the type invariant it is in the stack.
        (offset < self.room).then(|| unsafe { word.read_unaligned() })
    }

    /// The offset of `address`, if that is aligned.
    #[inline(always)]
    fn offset_of(&self, address: usize) -> Option<usize> {
        Some(address.wrapping_sub(self.base)).filter(|offset| offset % WORD == 0)
    }

    #[inline(always)]
    fn word_at(&self, address: usize) -> Option<usize> {
        // SAFETY: `offset_of` gives only multiples of `WORD`.
        unsafe { self.word(self.offset_of(address)?) }
    }

    /// Makes a plain move that stays within the room. This is all that most frames need.
    #[inline(always)]
    pub(super) fn read(&mut self, next: Move) -> Option<usize> {
        // SAFETY: By the invariant of `Move` it is aligned, or larger than any stack.
        self.address = unsafe { self.word(next.0 as usize) }?;
        Some(self.address)
    }

    /// Makes a move that `read` has refused. It gives zero if the stack has no more frames, and `None`
    /// if only a whole cursor can tell.
    #[inline(always)]
    pub(super) fn leap(&mut self, next: Move) -> Option<usize> {
        let offset = next.0 as u16;
        let found = if next.0 >> 16 == Move::LINKED >> 16 {
            self.link(Link(offset)).and_then(|fp| self.follow(fp))
        } else if !self.is_whole {
            None
        } else if next.0 & Move::LINKED != 0 {
            self.follow_aligned(Link(offset), (next.0 >> 16) as u8)
        } else if next.0 & Move::TRACED != 0 {
            let sp = self.address_at(offset.into());
            Some(Os::true_caller(self.address, sp))
        } else {
            None
        };
        self.address = found.or(self.is_whole.then_some(0))?;
        Some(self.address)
    }

    #[inline(always)]
    fn link(&self, link: Link) -> Option<usize> {
        match link {
            Link::REGISTER => Some(self.fp),
            // SAFETY: By the invariant of `Link` it is aligned.
            Link(offset) => unsafe { self.word(offset.into()) },
        }
    }

    /// For a frame that keeps the address of its end so many words below its frame pointer.
    #[inline(always)]
    fn follow_aligned(&mut self, link: Link, place: u8) -> Option<usize> {
        let fp = self.link(link)?;
        let end = self.word_at(fp.wrapping_sub(usize::from(place).wrapping_mul(WORD)))?;
        self.fp = self.word_at(fp)?;
        self.follow(end.wrapping_sub(2 * WORD))
    }

    /// Moves to `fp`, which has the two last words of a frame: the saved frame pointer, and the return
    /// address. It fails at an interrupt's frame pointer, which is not aligned.
    #[inline(always)]
    fn follow(&mut self, fp: usize) -> Option<usize> {
        // INVARIANT: The room shrinks by as much as the base grows, which is a multiple of `WORD`.
        self.room = self.room.checked_sub(self.offset_of(fp)?)?;
        self.base = fp;
        // SAFETY: It is a multiple of `WORD`.
        unsafe { self.word(WORD) }
    }
}
