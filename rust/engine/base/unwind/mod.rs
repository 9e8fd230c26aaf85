// SPDX-License-Identifier: GPL-2.0

//! Finds the return addresses on the running stack, at a small part of the unwinder's cost.
//!
//! There are three ways, and each teaches the one before it:
//!
//! 1. [`Routes`] knows a stack that it has seen before, for about six instructions a frame.
//! 2. [`Unwinder::walk`] looks up the size of each frame by its return address, for about fifty.
//! 3. The kernel's unwinder takes about a thousand. It is asked once about each address, and for the whole
//!    stack where the walk cannot go.

mod cursor;
mod routes;

use super::storage::Cache;
use crate::os::platform::{
    Boxed,
    Frame,
    NoMemory,
    Os,
    Platform,
    Step, //
};
use core::sync::atomic::{
    AtomicBool,
    AtomicU64,
    Ordering::Relaxed, //
};
use cursor::{
    Cursor,
    Link,
    Move,
    WORD, //
};

pub(crate) use routes::{
    Question,
    Route,
    Routes,
    Ticket, //
};

/// The most frames that a stack keeps.
pub(crate) const FRAMES: usize = 14;

/// The most frames that we, and the kernel's probes, put on top of those.
const OWN_FRAMES: usize = 14;

/// What `check_walks` has found.
#[derive(Default)]
pub(crate) struct WalkCounts {
    pub(crate) checked: AtomicU64,
    /// Those that a known route answered.
    pub(crate) cached: AtomicU64,
    pub(crate) differed: AtomicU64,
}

impl WalkCounts {
    pub(crate) fn count(&self, cached: bool, differed: bool) {
        self.checked.fetch_add(1, Relaxed);
        self.cached.fetch_add(cached.into(), Relaxed);
        self.differed.fetch_add(differed.into(), Relaxed);
    }
}

pub(crate) struct Unwinder {
    steps: Cache,
    /// Whether each walk is compared with the unwinder's.
    pub(crate) checking: AtomicBool,
    pub(crate) counts: Boxed<WalkCounts>,
}

/// The key under which what is known of these words is cached, such as the id of a path.
#[inline(always)]
pub(crate) fn hash(seed: usize, words: &[usize]) -> usize {
    words.iter().fold(seed, |hash, word| {
        let mixed = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed.rotate_left(29)
    })
}

/// The kernel's own answer. Returns how many addresses it found.
#[cold]
#[inline(never)]
fn unwind(from: &Frame, addresses: &mut [usize]) -> usize {
    let mut buffer = [0; FRAMES + OWN_FRAMES];
    let found = Os::stack(from, addresses.len(), &mut buffer).iter();
    let copies = addresses.iter_mut().zip(found);
    copies.map(|(to, from)| *to = *from).count()
}

/// Whether the kernel's unwinder finds these `addresses` too.
#[cold]
#[inline(never)]
pub(crate) fn is_confirmed(from: &Frame, addresses: &[usize]) -> bool {
    let mut buffer = [0; FRAMES];
    let expected = buffer.get_mut(..addresses.len()).unwrap_or(&mut []);
    unwind(from, expected);
    expected == addresses
}

/// A walk that has got as far as one frame.
struct Walk<'a> {
    cursor: Cursor<'a>,
    /// The frame's stack pointer, as an offset from the cursor.
    top: usize,
    /// Where the frame's frame pointer is, if that is known.
    link: Option<Link>,
    route: &'a mut Route,
}

impl Walk<'_> {
    /// Returns the address that the move finds, or zero at the end of the stack.
    #[inline(always)]
    fn make(&mut self, next: Move) -> usize {
        let address = self.cursor.read(next).or_else(|| self.cursor.leap(next));
        self.route.push(next, address.unwrap_or(0));
        address.unwrap_or(0)
    }

    /// The move that leads out of the frame. `None` if only the kernel's unwinder knows the way.
    #[inline(always)]
    fn leave(&mut self, step: Step) -> Option<Move> {
        if step.kind() == Step::LINKED {
            let next = Move::linked(self.link?, step.place());
            self.top = 2 * WORD;
            self.link = match step.place() {
                0 => Link::at(0),
                _ => Some(Link::REGISTER),
            };
            return Some(next);
        }
        self.top = self.top.checked_add(step.size()?)?;
        self.link = match step.place() {
            0 => self.link,
            Step::LOST => None,
            words => Link::at(self.top.wrapping_sub(usize::from(words).wrapping_mul(WORD))),
        };
        Move::read(self.top.wrapping_sub(WORD))
    }
}

impl Unwinder {
    pub(crate) fn new() -> Result<Self, NoMemory> {
        Ok(Self {
            steps: Cache::new()?,
            checking: AtomicBool::new(false),
            counts: Boxed::new(|| Ok(WalkCounts::default()))?,
        })
    }

    /// Call it when code comes or goes, since other code may have its addresses next.
    pub(crate) fn forget(&self) {
        self.steps.clear();
    }

    pub(crate) fn bytes(&self) -> usize {
        self.steps.bytes()
    }

    #[inline(always)]
    fn step(&self, address: usize, sp: usize) -> Step {
        Step(self.steps.get(address).unwrap_or_else(|| {
            let step = Os::step(address, sp);
            self.steps.set(address, step.0);
            step.0
        }))
    }

    /// The return addresses from `from` outward, for as far as `buffer` goes. `route` gets the way to them.
    #[inline(never)]
    pub(crate) fn walk<'a>(
        &self,
        from: &Frame,
        buffer: &'a mut [usize],
        route: &mut Route,
    ) -> &'a [usize] {
        let len = self.walk_by_steps(from, buffer, route).unwrap_or_else(|| {
            route.spoil();
            unwind(from, buffer)
        });
        buffer.get(..len).unwrap_or(&[])
    }

    #[inline(always)]
    fn walk_by_steps(
        &self,
        from: &Frame,
        buffer: &mut [usize],
        route: &mut Route,
    ) -> Option<usize> {
        let mut walk = Walk {
            cursor: Cursor::whole(from)?,
            top: 0,
            link: Some(Link::REGISTER),
            route,
        };
        let (mut address, mut len) = (from.ip, 0);
        for _ in 0..FRAMES + OWN_FRAMES {
            let sp = walk.cursor.address_at(walk.top);
            let mut step = self.step(address, sp);
            if step.kind() == Step::TRACER {
                address = walk.make(Move::traced(walk.top)?);
                step = self.step(address, sp);
            }
            if step.kind() == Step::TRACER {
                break;
            }
            if !step.is_ours() {
                *buffer.get_mut(len)? = address;
                len = len.wrapping_add(1);
            }
            if len == buffer.len() || step.kind() == Step::LAST {
                break;
            }
            let next = walk.leave(step)?;
            address = walk.make(next);
            if address == 0 {
                break;
            }
        }
        Some(len)
    }
}
