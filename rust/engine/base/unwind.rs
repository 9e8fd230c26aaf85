// SPDX-License-Identifier: GPL-2.0

//! Walks the running stack at a small part of the unwinder's cost.
//!
//! A return address fixes the size of its frame. So the unwinder is asked once about each address,
//! and from then on a frame takes one lookup and one load.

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

/// The most frames that a stack keeps.
pub(crate) const FRAMES: usize = 14;

/// The most frames that we, and the kernel's probes, put on top of those.
const OWN_FRAMES: usize = 14;

const WORD: usize = size_of::<usize>();

/// What `check_walks` has found.
#[derive(Default)]
pub(crate) struct WalkCounts {
    pub(crate) checked: AtomicU64,
    /// Those that had no need of the unwinder.
    pub(crate) cached: AtomicU64,
    pub(crate) differed: AtomicU64,
}

pub(crate) struct Unwinder {
    steps: Cache,
    /// Whether each walk is compared with the unwinder's.
    pub(crate) checking: AtomicBool,
    pub(crate) counts: Boxed<WalkCounts>,
}

/// The unwinder's own answer. Returns how many addresses it found.
#[cold]
#[inline(never)]
fn unwind(from: &Frame, addresses: &mut [usize]) -> usize {
    let mut buffer = [0; FRAMES + OWN_FRAMES];
    let found = Os::stack(from, addresses.len(), &mut buffer).iter();
    let found = found.skip_while(|it| **it != from.ip);
    let copies = addresses.iter_mut().zip(found);
    copies.map(|(to, from)| *to = *from).count()
}

/// The frame that `step` leads to, unless that would be outside the stack, which ends at `end`.
#[inline(always)]
fn caller(frame: &Frame, step: Step, end: usize) -> Option<Frame> {
    let is_linked = step == Step::LINKED;
    let (lowest, sp) = match is_linked {
        true => (frame.fp, frame.fp.checked_add(2 * WORD)?),
        false => (frame.sp, frame.sp.wrapping_add(step.0 as usize)),
    };
    // The other steps are too small to be aligned, and so is an interrupt's frame pointer.
    if sp % WORD != 0 || lowest < frame.sp || sp <= lowest || sp > end {
        return None;
    }
    // SAFETY: Both words are aligned, and between a stack pointer and the end of its stack.
    let read = |address: usize| unsafe { (address as *const usize).read_volatile() };
    Some(Frame {
        ip: read(sp.wrapping_sub(WORD)),
        sp,
        fp: if is_linked { read(frame.fp) } else { 0 },
    })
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

    fn learn(&self, frame: &Frame) -> Step {
        self.steps.get(frame.ip).map(Step).unwrap_or_else(|| {
            let step = Os::step(frame);
            self.steps.set(frame.ip, step.0);
            step
        })
    }

    /// For an address that is new, or is a tracer's. Returns the true one, and its step.
    #[cold]
    #[inline(never)]
    fn resolve(&self, ip: usize, sp: usize) -> (usize, Step) {
        let mut frame = Frame { ip, sp, fp: 0 };
        if self.learn(&frame) == Step::TRACER {
            frame.ip = Os::true_caller(&frame);
        }
        (frame.ip, self.learn(&frame))
    }

    /// Returns how many addresses it found, and whether the cache was enough. `None` if only the
    /// unwinder can tell.
    #[inline(always)]
    fn follow(&self, from: &Frame, addresses: &mut [usize]) -> Option<(usize, bool)> {
        let end = Some(Os::stack_end(from.sp)).filter(|it| *it != 0)?;
        let (mut frame, mut len, mut cached) = (*from, 0usize, true);
        for place in addresses {
            let mut step = self.steps.get(frame.ip).map_or(Step::TRACER, Step);
            if step == Step::TRACER {
                (frame.ip, step) = self.resolve(frame.ip, frame.sp);
                cached = false;
                if step == Step::TRACER {
                    break;
                }
            }
            (*place, len) = (frame.ip, len.wrapping_add(1));
            frame = match caller(&frame, step, end) {
                Some(caller) => caller,
                None if step == Step::VARIES => return None,
                None => break,
            };
        }
        Some((len, cached))
    }

    /// The return addresses from `from` outward, for as far as `buffer` goes.
    #[inline(always)]
    pub(crate) fn walk<'a>(&self, from: &Frame, buffer: &'a mut [usize]) -> &'a [usize] {
        let (len, cached) = self
            .follow(from, buffer)
            .unwrap_or_else(|| (unwind(from, buffer), false));
        let addresses = buffer.get(..len).unwrap_or(&[]);
        if self.checking.load(Relaxed) {
            self.check(from, addresses, cached);
        }
        addresses
    }

    #[cold]
    #[inline(never)]
    fn check(&self, from: &Frame, addresses: &[usize], cached: bool) {
        let mut buffer = [0; FRAMES];
        let expected = buffer.get_mut(..addresses.len()).unwrap_or(&mut []);
        unwind(from, expected);
        let (counts, differs) = (&self.counts, expected != addresses);
        counts.checked.fetch_add(1, Relaxed);
        counts.cached.fetch_add(cached.into(), Relaxed);
        counts.differed.fetch_add(differs.into(), Relaxed);
    }
}
